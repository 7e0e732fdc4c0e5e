"""Operators with many optional arguments, whose versions name and order the same things differently."""
