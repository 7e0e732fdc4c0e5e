"""Optimisers, and what keeps the state of a training or decoding loop."""
