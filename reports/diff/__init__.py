"""What changed between two runs, and whether to adopt the newer."""
