"""One module for each group of commands; `cli.py` loads them on demand."""
