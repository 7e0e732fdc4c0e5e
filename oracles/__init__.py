"""What must happen: expectations, reference values, known deviations and the verdict."""
