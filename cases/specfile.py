"""Specs as JSON, laid out with one claim to a line so that a diff shows what changed."""

import json
from typing import Any

import msgspec

from aclnn_cts.cases.errors import InputError
from aclnn_cts.cases.spec import Documents

_CLAIM_DEPTH = 4


def _layout(value: Any, depth: int = 0) -> str:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    if not members or depth >= _CLAIM_DEPTH or (depth > 1 and not any(isinstance(m, dict | tuple) for m in members)):
        return json.dumps(value, ensure_ascii=False)
    labels = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    lines = (" " * (depth + 1) + label + _layout(m, depth + 1) for label, m in zip(labels, members, strict=True))
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return opening + "\n" + ",\n".join(lines) + "\n" + " " * depth + closing


def dump(documents: Documents) -> str:
    return _layout(msgspec.to_builtins(documents)) + "\n"


def load(text: str | bytes, name: str) -> Documents:
    try:
        return msgspec.json.decode(text, type=Documents)
    except msgspec.DecodeError as error:
        raise InputError(f"{name}: not a spec file: {error}") from None
