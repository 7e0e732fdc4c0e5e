"""What the operators of attention share: the family, its data, the formula and the second opinion."""
