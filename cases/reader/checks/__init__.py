"""Facts become conditions in the language of `conditions.py`, each with a few words of our own."""
