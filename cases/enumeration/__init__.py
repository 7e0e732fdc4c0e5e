"""Which calls to make: dtype x shape x layout x values, from a spec and an operator's traits."""
