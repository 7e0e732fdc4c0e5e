"""Failures grouped by likely cause."""

from typing import NamedTuple


class Group(NamedTuple):
    line: str
