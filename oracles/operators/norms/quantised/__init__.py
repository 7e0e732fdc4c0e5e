"""Norms whose result is quantised."""
