"""Words for people, and how untrusted text stays text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Control characters, the marks that reorder a line, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Words(NamedTuple):
    """One phrase in both languages of the pages. The terminal speaks English."""

    en: str
    zh: str


class Uncut(str):
    """A line for the user to copy, which `indented` leaves whole."""


def verbatim(text: str) -> Words:
    return Words(text, text)


def joined(phrases: Iterable[Words], en: str = ", ", zh: str = "，") -> Words:
    phrases = list(phrases)
    return Words(en.join(phrase.en for phrase in phrases), zh.join(phrase.zh for phrase in phrases))


def printable(text: str) -> str:
    """Tabs and line feeds stay; any other control character is spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 400) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def whole_line(text: str) -> str:
    """For a line with a path in it, which must be neither cut nor respaced."""
    return printable(text).replace("\n", "\\n")


def json_safe(text: str) -> str:
    """As `printable`, in a spelling that leaves JSON valid and its strings the same."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def indented(lines: Iterable[str]) -> list[str]:
    """Each as one safe line that keeps its indent."""
    return [
        whole_line(line) if isinstance(line, Uncut) else "  " * line.startswith("  ") + one_line(line) for line in lines
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 4) -> Words:
    names = list(names)
    if len(names) <= most:
        return Words(", ".join(names), "、".join(names))
    shown = names[: most - 1]
    return Words(f"{', '.join(shown)} and {len(names) - len(shown)} more", f"{'、'.join(shown)} 等 {len(names)} 个")
