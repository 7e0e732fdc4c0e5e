"""Losses between a prediction and its target, and their gradients."""
