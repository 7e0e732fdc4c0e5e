"""Errors, text files and the cache folder: nothing here is about CANN."""
