"""Softmax attention, dense and sparse, with its gradients."""
