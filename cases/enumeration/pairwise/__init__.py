"""Calls in which two things meet: every pair of a dtype, shape, layout, attribute, format, alias and recipe."""
