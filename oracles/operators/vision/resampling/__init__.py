"""Images at another size, or at given points."""
