"""The generators of docs/reference/. `make docs` rewrites every page."""
