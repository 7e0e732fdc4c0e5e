"""Cases from users' files: call files, ATK JSON and TTK CSV."""
