"""The line of a key in a TOML text, for messages. The parser that gives the values keeps no positions."""

from collections.abc import Iterator
from functools import lru_cache

import tree_sitter_toml
from tree_sitter import Language, Node, Parser

_TABLES = ("table", "table_array_element")


def _key(node: Node) -> str:
    """Of a pair or a table: the first part of its name."""
    name = node.named_children[0]
    while name.type == "dotted_key":
        name = name.named_children[0]
    return (name.text or b"").decode().strip("\"'")


def _members(parent: Node, key: str) -> list[Node]:
    return [node for node in parent.named_children if node.type in ("pair", *_TABLES) and _key(node) == key]


def _tables(root: Node, name: str) -> Iterator[Node]:
    """Under headers of their own, or inline."""
    for node in _members(root, name):
        value = node if node.type in _TABLES else node.named_children[1]
        yield from (
            (each for each in value.named_children if each.type != "comment") if value.type == "array" else [value]
        )


@lru_cache(maxsize=1)
def _homes(text: str, table: str) -> list[Node]:
    root = Parser(Language(tree_sitter_toml.language())).parse(text.encode(errors="replace")).root_node
    return list(_tables(root, table)) if table else [root]


def line_of(text: str, table: str, index: int, key: str = "") -> int:
    """Of a key in the `index`-th table of that name, else of that table. An empty name is the top level."""
    for home in _homes(text, table)[index : index + 1]:
        return next(iter(_members(home, key)), home).start_point[0] + 1
    return 1
