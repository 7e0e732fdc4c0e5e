"""Calls on their way to the child, and observations on their way back."""
