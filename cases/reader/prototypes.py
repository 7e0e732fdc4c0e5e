"""First-phase prototypes, from a page or from a header."""

import re
from typing import NamedTuple

_FIRST_PHASE = re.compile(r"\b(aclnn\w+?)GetWork[sS]paceSize\s*[(（]([^()（）]{0,8000})")
_COMMENT = re.compile(r"//[^\n]*|/\*.{0,4000}?\*/|#[^\n]*", re.S)
_DECLARATION = re.compile(r"([\w\s*]+?[\s*])(\w+)\s*(\[\d*\])?\s*(?:=[^,]*)?", re.A)
# Pages drop commas; a name followed by a type is the start of the next parameter.
_MISSING_COMMA = re.compile(r"(?<=[\s*])(?!const\b|unsigned\b)(\w+)\s+(?=(?:const\s+)?(?:acl[A-Z]\w+|u?int\d+_t)\b)")


class Argument(NamedTuple):
    name: str
    ctype: str


class Prototype(NamedTuple):
    api: str
    arguments: tuple[Argument, ...]  # without workspaceSize and executor
    line: int  # counted from 0 in the text that was searched


def _argument(declaration: str) -> Argument | None:
    match = _DECLARATION.fullmatch(" ".join(declaration.split())[:200])
    if not match:
        return None
    ctype = re.sub(r"\s*\*\s*", "*", match[1].strip()).replace("*const", "* const")
    # Pages repeat a type, or lose its first letter.
    ctype = re.sub(r"\b(?:aclTensor\*a)?clTensor\b", "aclTensor", ctype)
    return Argument(match[2], ctype + ("*" if match[3] else ""))


def find(text: str) -> list[Prototype]:
    """Declarations only: a call in a sample program has no types, and so is passed over."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    found = []
    for match in _FIRST_PHASE.finditer(text):
        declared = [part for part in re.split(r"[,，]", _MISSING_COMMA.sub(r"\1, ", match[2])) if part.strip()]
        own = [part for part in declared if not re.search(r"OpExecutor|\b(work[sS]pace_?[sS]ize|executor)\b", part)]
        arguments = [argument for part in own if (argument := _argument(part))]
        if len(arguments) == len(own) < len(declared):
            found.append(Prototype(match[1], tuple(arguments), text.count("\n", 0, match.start())))
    return found
