"""Cards, and the supervised child process that uses one, for any runtime."""
