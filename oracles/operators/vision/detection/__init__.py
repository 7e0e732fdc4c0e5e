"""Boxes, and what an image holds within them."""
