"""What a run's results add up to: likely causes, coverage and the summary."""
