"""Norms over rows, batches and groups of channels, their gradients, and their quantised forms."""
