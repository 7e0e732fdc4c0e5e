"""The operators of ops-transformer, whose pages are later than every bundled release."""
