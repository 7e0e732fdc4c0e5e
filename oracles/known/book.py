"""The deviations in force for one backend, and what they predict for a call."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from aclnn_cts.cases.call import State
from aclnn_cts.cases.case import Case
from aclnn_cts.cases.conditions import expression
from aclnn_cts.cases.environment import Environment
from aclnn_cts.cases.spec import holds_on
from aclnn_cts.oracles.expectation import Expectation, Oracle
from aclnn_cts.oracles.reference import Reading


class Deviation(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    reason: str
    apis: str = "*"  # globs between spaces
    products: str = ""
    releases: str = ""
    evidence: str = ""
    ticket: str = ""
    when: str = "True"
    # The other behaviour:
    state: State = "returned"
    status: int | None = None
    compute: str = ""  # a dtype expression
    variant: str = ""


class _File(msgspec.Struct):
    deviation: list[Deviation] = []


class Entry(NamedTuple):
    deviation: Deviation
    origin: Literal["cann", "torch", "user"]
    file: str


class Prediction(NamedTuple):
    """One whole other behaviour, from one deviation or several together."""

    ids: tuple[str, ...]
    state: State = "returned"
    status: int | None = None  # None for a backend without statuses
    reading: Reading | None = None  # for a success with other values


class Book:
    def __init__(self, entries: list[Entry], notices: tuple[str, ...] = ()) -> None:
        self.entries, self.notices = entries, notices
        # Whether passing cases are checked too, to tell when a deviation is fixed.
        self.tracks_fixes = any(entry.origin != "torch" for entry in entries)

    def allowed_kinds(self, product: str) -> frozenset[str]:
        """The kinds of mismatch that the product's profile allows."""
        return frozenset()

    def predictions(self, oracle: Oracle, case: Case, expectation: Expectation) -> tuple[Prediction, ...]:
        """Only those that differ from the expectation."""
        scope = oracle.rules.scope(case.resolved(), expectation.compute)
        return tuple(
            Prediction(
                (deviation.id,),
                deviation.state,
                deviation.status,
                Reading(expression(deviation.compute or "compute").value(scope), deviation.variant)
                if deviation.compute or deviation.variant
                else None,
            )
            for deviation, _, _ in self.entries
            if any(fnmatchcase(case.api, glob) for glob in deviation.apis.split())
            and holds_on(deviation.products, oracle.product)
            and expression(deviation.when).holds(scope)
        )


def book_for(environment: Environment, user_files: Mapping[str, str], enabled: bool = True) -> Book:
    """`user_files` maps names to texts, because remote workers share no disk. Not `enabled` is `--no-known`."""
    path = Path(__file__).with_name("torch.toml")
    if environment.backend != "torch" or not enabled:
        return Book([])
    return Book(
        [Entry(each, "torch", path.name) for each in msgspec.toml.decode(path.read_bytes(), type=_File).deviation]
    )
