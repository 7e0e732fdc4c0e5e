"""Read the vendor's operator pages into specs: markup, then sections and tables, then claims."""
