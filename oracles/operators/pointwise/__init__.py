"""Operators whose every output element depends on the matching input elements alone."""
