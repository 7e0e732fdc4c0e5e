"""From a file to its records, each with its line."""
