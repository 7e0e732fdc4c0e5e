"""Hold an observation against its expectation."""
