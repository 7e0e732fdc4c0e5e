"""Operators that measure tensors: distances, equality, counts and sums over stretches."""
