"""Products in which each group of tokens meets the weights of its own expert."""
