"""Self-contained pages. Python packs the data; the scripts beside it draw the views."""
