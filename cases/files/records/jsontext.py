"""The records of a JSON text, each with its line: one array, or an object a line."""

import json
import re
from collections.abc import Iterator
from math import isinf
from typing import Any

from aclnn_cts.cases.files.fields import shown
from aclnn_cts.cases.plumbing.errors import InputError

Record = tuple[int, Any]  # the line, and the value or the InputError that it earned
COMMENTS = ("#", "//")
_OPENS_A_CALL = re.compile(r'\{|\s*(?:#|//|\{\s*"api")')
_SPACE = re.compile(r"\s*")
PREAMBLE = r"(?:\s|(?:#|//).*\n)*"
_ARRAY_OF_OBJECTS = re.compile(PREAMBLE + r"\[\s*(?=[{\]])")


class _Parser:
    """Notes what plain JSON parsing would lose in silence: a repeated key, an overflow, the sign of -0."""

    def __init__(self) -> None:
        self._flaw = ""
        hooks: dict[str, Any] = {"object_pairs_hook": self._object, "parse_float": self._float}
        self.fast = json.JSONDecoder(**hooks)
        self.signed = json.JSONDecoder(**hooks, parse_int=lambda text: -0.0 if text == "-0" else int(text))

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            repeated = next(key for (key, _), kept in zip(pairs, [*members, None], strict=False) if key != kept)
            self._flaw = f"the key {shown(repeated)} is given twice"
        return members

    def _float(self, text: str) -> float:
        number = float(text)
        if isinf(number):
            self._flaw = f'no dtype holds {text[:40]}; infinity is written "inf"'
        return number

    def value_at(self, text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
        self._flaw = ""
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except (RecursionError, ValueError):
            raise json.JSONDecodeError("Nested too deeply, or a number too long", text, start) from None
        return InputError(self._flaw) if self._flaw else value, end


def _not_json(error: json.JSONDecodeError, then: str = "") -> InputError:
    return InputError(f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at').lower()}{then}")


def _array_records(text: str, at: int) -> Iterator[Record]:
    def after_space(index: int) -> int:
        space = _SPACE.match(text, index)
        return space.end() if space else index

    parser, line, counted = _Parser(), 1, 0
    try:
        while not text.startswith("]", at):
            line, counted = line + text.count("\n", counted, at), at
            value, end = parser.value_at(text, at, parser.signed)
            yield line, value
            at = after_space(end)
            if text.startswith(",", at):
                at = after_space(at + 1)
            elif not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
        if text[at + 1 :].strip():
            raise json.JSONDecodeError("More text after the array", text, after_space(at + 1))
    except json.JSONDecodeError as error:
        yield error.lineno, _not_json(error, "; the file is not read past this point")


def _line_records(text: str) -> Iterator[Record]:
    parser, lines, index = _Parser(), text.split("\n"), 0

    def parsed(call: str) -> Any:
        value, end = parser.value_at(call, 0, parser.signed if "-0" in call else parser.fast)
        if call[end:].strip() not in ("", ","):
            raise json.JSONDecodeError("More text after the call", call, end)
        return value

    while index < len(lines):
        line, first = lines[index].strip().lstrip("\ufeff"), index
        index += 1
        if not line or line.startswith(COMMENTS):
            continue
        try:
            try:
                yield first + 1, parsed(line)
            except json.JSONDecodeError as error:
                if error.pos < len(line):
                    raise
                # The call goes on, as jq or a person wraps it, up to the next that opens a line.
                while index < len(lines) and not _OPENS_A_CALL.match(lines[index]):
                    index += 1
                yield first + 1, parsed("\n".join([line, *lines[first + 1 : index]]).rstrip())
        except json.JSONDecodeError as error:
            yield first + error.lineno, _not_json(error)


def json_records(text: str) -> Iterator[Record]:
    opening = _ARRAY_OF_OBJECTS.match(text)
    return _array_records(text, opening.end()) if opening else _line_records(text)
