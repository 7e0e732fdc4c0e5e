"""Operators that draw random numbers, or apply what was drawn."""
