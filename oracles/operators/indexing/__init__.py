"""Operators that read or write at the places that a tensor gives."""
