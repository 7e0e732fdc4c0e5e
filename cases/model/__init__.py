"""What a call is made of: dtypes, products, arguments, cases and their ids."""
