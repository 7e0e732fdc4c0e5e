"""Pools: the mean or the greatest element of each window, their gradients, and their inverses."""
