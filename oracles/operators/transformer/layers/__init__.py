"""Several steps of a layer in one call."""
