"""Operators that take or make tensors in a private format."""
