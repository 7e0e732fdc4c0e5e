"""Read the vendor's operator pages into specs: markup, then sections and tables, then claims.

A new wording needs a synonym in `vocabulary.py` or a pattern in `wordings.py`, and a new relation a method of its name
in `checks/`. Where the pages leave room:

- A product note that names no parameter is about the main data. It leaves the dtypes of indices and masks alone.
- "Supports X" replaces the list, unless the list has none of X: then it adds to it.
- Lists that each hold under a condition add up. A product's table of dtype combinations narrows its lists.
- A scalar is promoted by the table that the page names. An in-place form that names none has its sibling's, and
  otherwise the tensor-scalar table holds.
- A row that only says that a value or a shape is unsupported stands for what the parameter's text requires.
- An entry point that is not deterministic on one product counts as not deterministic.
"""
