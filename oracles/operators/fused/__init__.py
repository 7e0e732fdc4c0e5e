"""Several steps of a network in one operator."""
