"""A stored run: its records, its gate, and joining several."""
