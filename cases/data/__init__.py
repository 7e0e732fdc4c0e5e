"""The values that a case's tensors hold."""
