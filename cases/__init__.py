"""What the documents claim and which calls to make."""
