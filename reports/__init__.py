"""Stored runs and all that is made from them."""
