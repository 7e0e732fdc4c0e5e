"""How a call of attention is read: its roles, its layouts and its sequences."""
