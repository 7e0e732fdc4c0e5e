"""The layers of a model: products, windows, gates, norms and losses."""
