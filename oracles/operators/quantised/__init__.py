"""Operators that turn floats into narrow numbers with scales, and back."""
