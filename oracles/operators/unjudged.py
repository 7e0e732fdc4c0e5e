"""Why the outputs of an entry point are not judged."""

from functools import cache
from pathlib import Path

import msgspec


class _Reason(msgspec.Struct, forbid_unknown_fields=True):
    apis: str
    why: str


@cache
def reasons() -> dict[str, str]:
    """By entry point."""
    tables = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, list[_Reason]])
    return {f"aclnn{name}": each.why for each in tables["reason"] for name in each.apis.split()}
