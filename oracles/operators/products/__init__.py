"""Operators that are built on products: special convolutions, fused matrix products and LSTM."""
