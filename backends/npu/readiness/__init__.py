"""Whether an installation and a card can be used, what to warn of, and how to mend them."""
