"""Operators that combine, accumulate, order or normalise the elements along axes."""
