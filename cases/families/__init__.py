"""How an operator's arguments fit together."""
