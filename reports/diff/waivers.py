"""Written decisions that a change does not hold a release. The format is in docs/reports.md."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timezone
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.oracles.known.lines import line_of
from aclnn_cts.reports.diff.change import HOLDS, ChangedCase
from aclnn_cts.reports.text import Words, counted, some

_LISTS = ("apis", "cases", "products", "backends")


class Waiver(msgspec.Struct, frozen=True):
    change: str  # a key of `HOLDS`
    reason: str
    until: date  # its last day, in UTC
    apis: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    ticket: str = ""

    def covers(self, case: ChangedCase) -> bool:
        return (
            case.category == self.change
            and case.product in (self.products or (case.product,))
            and (not self.backends or case.backend.lower() in map(str.lower, self.backends))
            and matches_op(case.api, self.apis)
            and (not self.cases or any(_matches_id(case.id, glob) for glob in self.cases))
        )

    def globs_meeting(self, case: ChangedCase) -> list[str]:
        apis = [glob for glob in self.apis if matches_op(case.api, [glob])]
        return apis + [glob for glob in self.cases if _matches_id(case.id, glob)]


def _matches_id(case_id: str, glob: str) -> bool:
    return case_id == glob or fnmatchcase(case_id, glob)


class Standing(NamedTuple):
    """What became of one waiver in one diff."""

    place: str  # file and line
    waiver: Waiver
    cases: int  # that it covers
    expired: bool
    idle: list[str]  # its globs that met nothing

    @property
    def stale(self) -> bool:
        return self.expired or not self.cases

    @property
    def words(self) -> Words:
        waiver, cases = self.waiver, counted(self.cases, "case")
        if self.expired:
            state = Words(f"expired after {waiver.until}", f"已于 {waiver.until} 后过期")
        elif self.cases:
            state = Words(f"{cases} until {waiver.until}", f"{self.cases:,} 个用例，至 {waiver.until}")
            if self.idle:
                en, zh = some(self.idle)
                state = Words(f"{state.en}, but nothing matches {en}", f"{state.zh}，但 {zh} 未匹配任何变化")
        else:
            state = Words("matches nothing that would hold", "未匹配任何导致暂缓的变化")
        what, change = some(waiver.apis + waiver.cases, 3), HOLDS[waiver.change]
        why = " ".join(filter(None, (waiver.reason, waiver.ticket)))
        return Words(
            f"{self.place}: {what.en} {change.en}: {state.en} ({why})",
            f"{self.place}：{what.zh} {change.zh}：{state.zh}（{why}）",
        )


def _refuse_unknown(table: dict[str, Any], keys: tuple[str, ...]) -> None:
    if key := next((key for key in table if key not in keys), None):
        raise InputError(f"unknown key `{key[:60]}`.{did_you_mean(key, keys)}")


def _waiver(table: dict[str, Any]) -> Waiver:
    _refuse_unknown(table, Waiver.__struct_fields__)
    fields = table | {key: table[key].replace(",", " ").split() for key in _LISTS if isinstance(table.get(key), str)}
    if isinstance(table.get("cases"), str):
        fields["cases"] = table["cases"].split()  # an id may hold commas
    if isinstance(fields.get("products"), int | list):
        fields["products"] = [str(name) for name in _listed(fields["products"])]
    if isinstance(fields.get("ticket"), int):
        fields["ticket"] = str(fields["ticket"])
    waiver = msgspec.convert(fields, Waiver)
    change = "-".join(waiver.change.lower().split())
    if change not in HOLDS:
        raise InputError(f"`change` is one of {', '.join(HOLDS)}")
    if not waiver.reason.strip():
        raise InputError("`reason` is empty")
    if not waiver.apis and not waiver.cases:
        raise InputError("say what is waived, with `apis` or `cases`")
    return msgspec.structs.replace(waiver, change=change, products=tuple(map(parse_product, waiver.products)))


def _listed(value: int | list[object]) -> list[object]:
    return value if isinstance(value, list) else [value]


def _read(path: Path) -> Iterator[tuple[str, Waiver]]:
    text, place = read_text(path, MEBIBYTE), str(path)
    try:
        tables = msgspec.toml.decode(text)
        _refuse_unknown(tables, ("waiver",))
        if not isinstance(tables.get("waiver", []), list):
            raise InputError("write each waiver under its own [[waiver]], with two brackets")
        for index, table in enumerate(tables.get("waiver", [])):
            place = f"{path}:{line_of(text, 'waiver', index)}"
            yield place, _waiver(msgspec.convert(table, dict[str, Any]))
    except (InputError, msgspec.DecodeError, ValueError, RecursionError) as error:
        hint = ": write it as 2027-03-31" * ("$.until" in str(error))
        raise InputError(f"{place}: {str(error).replace('`$.', '`')}{hint}") from None


def read_waivers(paths: Iterable[Path]) -> list[tuple[str, Waiver]]:
    """Each with its file and line."""
    return [placed for path in dict.fromkeys(paths) for placed in _read(path)]


class Waiving:
    """The waivers of one diff, and what each has met."""

    def __init__(self, waivers: Iterable[tuple[str, Waiver]]) -> None:
        self._waivers, self._today = list(waivers), datetime.now(timezone.utc).date()
        self._met: Counter[int] = Counter()
        self._idle = [dict.fromkeys(waiver.apis + waiver.cases) for _, waiver in self._waivers]

    def applied(self, case: ChangedCase) -> ChangedCase:
        for number, (place, waiver) in enumerate(self._waivers if case.regression else ()):
            if waiver.covers(case):
                self._met[number] += 1
                for glob in waiver.globs_meeting(case) if self._idle[number] else ():
                    self._idle[number].pop(glob, None)
                if self._today <= waiver.until:
                    case = case._replace(regression=False, waiver=case.waiver or place)
        return case

    def standings(self) -> list[Standing]:
        return [
            Standing(place, waiver, self._met[number], waiver.until < self._today, list(self._idle[number]))
            for number, (place, waiver) in enumerate(self._waivers)
        ]
