"""What the documents claim, the language of their rules, and the bundled releases."""
