"""Make a call and say what happened."""
