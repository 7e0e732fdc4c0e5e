"""What the quantised products share."""
