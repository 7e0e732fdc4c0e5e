"""What the reader has to tell about a page besides its claims."""

from typing import Literal, TypeAlias

from msgspec import Struct

FindingKind: TypeAlias = Literal[
    "broken",  # the page, or an entry point on it, was not read
    "one-phase",  # the page has no two-phase entry point, which is all that the suite tests
    "contradiction",  # the page disagrees with itself or with a header
    "unread-error",  # a row of the error list that did not become a rule
    "unread",  # another sentence that seems to claim something
    "prose",  # a sentence that only describes
]


class Finding(Struct, frozen=True, order=True):
    file: str
    line: int
    api: str
    kind: FindingKind
    text: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.kind}: {self.api + ': ' if self.api else ''}{self.text}"
