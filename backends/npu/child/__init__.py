"""What runs in the child process. It imports the standard library and `acl` alone, so that it starts quickly."""
