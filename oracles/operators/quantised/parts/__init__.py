"""What all quantising operators share, fused ones too. docs/accuracy.md gives the reasoning."""
