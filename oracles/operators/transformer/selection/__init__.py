"""What chooses the keys of sparse attention: indexers, their losses, and compressed keys."""
