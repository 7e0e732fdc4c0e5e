"""torch as a second opinion."""
