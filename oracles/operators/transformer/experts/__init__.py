"""Mixtures of experts: which experts a token goes to, and its way there and back."""
