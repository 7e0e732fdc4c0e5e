"""Explain failures by what sets them apart from passing cases.

A set of cases is an integer with a bit for each case, and so is the set of features of one case.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aclnn_cts.reports.analysis.features import Feature
from aclnn_cts.reports.text import Words, joined, some, verbatim

_MOST_CONDITIONS, _MOST_DTYPES = 4, 5
_LEAST_CUT = 0.15  # a condition must rule out this share of the passing cases that are left
_LEAST_SURPRISE = 5.0  # and holding for every failure must be this unlikely by chance, in nats
_CANDIDATE_SPLITS = 32
_NEGATIVE = 8  # added to the rank of what failures lack


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def byte_rows(masks: Iterable[int], width: int) -> NDArray[np.uint8]:
    """A row for each mask of `width` bits, the lowest first."""
    size = width // 8 + 1
    return np.frombuffer(b"".join([mask.to_bytes(size, "little") for mask in masks]), np.uint8).reshape(-1, size)


def _columns(masks: Sequence[int], width: int) -> list[int]:
    """For each feature, the cases that have it. A case has few of a run's features."""
    rows = byte_rows(masks, width)
    cases, places = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
    filled, columns = rows[cases, places], np.zeros((width, len(masks) // 8 + 1), np.uint8)
    for bit in range(8):
        has = (filled >> bit & 1).view(bool)
        np.add.at(columns, (8 * places[has] + bit, cases[has] // 8), (1 << cases[has] % 8).astype(np.uint8))
    return [int.from_bytes(column.data, "little") for column in columns]


def _confusion(failing: int, passing: int) -> float:
    """How much is left unexplained where so many cases look alike, in nats."""
    total = failing + passing
    return sum(count * log(total / count) for count in (failing, passing) if count)


class Distinction(NamedTuple):
    scope: str  # "dtype" or "product" for a list of names
    words: Words
    passing: int  # the passing cases that meet it too
    rank: int


class Explanation(NamedTuple):
    names: dict[str, list[str]]  # by scope
    conditions: list[Distinction]
    candidates: frozenset[Words]  # all that holds for every one of the failures
    failing: int
    passing: int  # the passing cases that it describes as well

    @property
    def confusion(self) -> float:
        return _confusion(self.failing, self.passing.bit_count())

    @property
    def sharpness(self) -> float:
        return self.failing / (self.failing + self.passing.bit_count())

    @property
    def words(self) -> Words:
        lists = {condition.scope: condition.words for condition in self.conditions if condition.scope}
        if len(self.names["dtype"]) == 1:
            lists["dtype"] = some(self.names["dtype"])
        phrases = [some(self.names["api"], 3), *[lists[scope] for scope in ("dtype", "product") if scope in lists]]
        if facts := [condition.words for condition in self.conditions if not condition.scope]:
            when = joined(facts, " and ", "且")
            phrases.append(Words(f"only when {when.en}", f"仅当{when.zh}时"))
        return joined(phrases)


class Split(NamedTuple):
    feature: int
    gain: float
    whole: Explanation
    parts: tuple[Explanation, Explanation]

    @property
    def share(self) -> float:
        """Of the confusion that it removes."""
        return self.gain / self.whole.confusion

    @property
    def unrelated(self) -> bool:
        """The parts are on different pages, and what explains one says nothing of the other."""
        first, second = self.parts
        if set(first.names["page"]) & set(second.names["page"]):
            return False
        return not any(
            condition.rank < _NEGATIVE and condition.words in other.candidates
            for part, other in ((first, second), (second, first))
            for condition in part.conditions
        )


def _meeting(conditions: list[Distinction], cases: int) -> int:
    for condition in conditions:
        cases &= condition.passing
    return cases


def _simplified(chosen: list[Distinction], spare: list[Distinction], alike: int) -> list[Distinction]:
    """An early choice may be needless beside the later ones, or a plainer one may now do as well."""
    for condition in chosen[:-1]:
        at, left = chosen.index(condition), _meeting(chosen, alike).bit_count()
        others = _meeting(chosen[:at] + chosen[at + 1 :], alike)
        if left >= others.bit_count() * (1 - _LEAST_CUT):
            del chosen[at]
        else:
            equals = [each for each in spare if each not in chosen and (others & each.passing).bit_count() <= left]
            chosen[at] = min([condition, *equals], key=lambda each: each.rank)
    return chosen


class Contrast:
    def __init__(self, features: Sequence[Feature], passing: Sequence[int]) -> None:
        self._features = features
        self._passing = _columns(passing, len(features))

    def _candidates(self, every: int, any_: int) -> tuple[dict[str, list[str]], int, list[Distinction]]:
        names: dict[str, list[str]] = {}
        within: dict[str, int] = {}
        conditions = []
        present, common = set(bits_of(any_)), set(bits_of(every))
        params = {"", *(self._features[bit].name for bit in common if self._features[bit].scope == "param")}
        for bit, (feature, passing) in enumerate(zip(self._features, self._passing, strict=True)):
            if bit not in present:
                if feature.absent and passing and feature.param in params:
                    conditions.append(Distinction("", feature.absent, ~passing, feature.rank + _NEGATIVE))
            elif feature.scope:
                names.setdefault(feature.scope, []).append(feature.name)
                within[feature.scope] = within.get(feature.scope, 0) | passing
            elif feature.present and bit in common:
                conditions.append(Distinction("", feature.present, passing, feature.rank))
        for listed in names.values():
            listed.sort()
        products = some(names["product"], 6)
        if len(dtypes := names["dtype"]) <= _MOST_DTYPES:
            conditions.append(Distinction("dtype", verbatim("/".join(dtypes)), within["dtype"], len(dtypes) - 2))
        conditions.append(Distinction("product", Words(f"on {products.en}", products.zh), within["product"], 0))
        # A call that never ran has no expectation, and is like any other.
        alike = within["api"] if "None" in names["expect"] else within["api"] & within["expect"]
        return names, alike, conditions

    def explain(self, every: int, any_: int, failing: int) -> Explanation:
        """For failures that all have the features `every`, and have `any_` between them."""
        names, alike, candidates = self._candidates(every, any_)
        holding = frozenset(candidate.words for candidate in candidates)
        independent = failing / len(names["product"])
        chosen: list[Distinction] = []
        left, open_ = alike, candidates
        while left and len(chosen) < _MOST_CONDITIONS:
            before = left.bit_count()
            counted = [((left & each.passing).bit_count(), each) for each in open_]
            counted = [(after, each) for after, each in counted if after <= before * (1 - _LEAST_CUT)]
            # Only a clearly better cut is worth a less plain word.
            counted.sort(key=lambda pair: (pair[0] + 0.5) * (1 + 0.02 * pair[1].rank))
            if not counted or independent * log((before + 1) / (counted[0][0] + 1)) < _LEAST_SURPRISE:
                break
            best, *open_ = [each for _, each in counted]
            chosen.append(best)
            left &= best.passing
        chosen = _simplified(chosen, candidates, alike)
        return Explanation(names, chosen, holding, failing, _meeting(chosen, alike))

    def splits(self, failures: Sequence[int]) -> list[Split]:
        """Promising ways to part these failures, by one feature, into two groups with sharper explanations."""
        columns, everyone = _columns(failures, len(self._features)), (1 << len(failures)) - 1
        used = [(1 << bit, column) for bit, column in enumerate(columns) if column]

        def explained(cases: int) -> Explanation:
            shared = [(flag, common) for flag, column in used if (common := column & cases)]
            every = sum(flag for flag, common in shared if common == cases)
            return self.explain(every, sum(flag for flag, _ in shared), cases.bit_count())

        whole = explained(everyone)
        if not whole.passing:
            return []

        def promise(bit: int) -> float:
            failing, passing = columns[bit].bit_count(), (whole.passing & self._passing[bit]).bit_count()
            rest = whole.failing - failing, whole.passing.bit_count() - passing
            return _confusion(failing, passing) + _confusion(*rest)

        dividing = {min(column, everyone ^ column): bit for bit, column in enumerate(columns) if 0 < column < everyone}
        pages = [bit for bit, feature in enumerate(self._features) if feature.scope == "page"]
        pages = sorted((bit for bit in pages if 0 < columns[bit] < everyone), key=promise)[: _CANDIDATE_SPLITS // 2]
        splits = []
        for bit in dict.fromkeys([*pages, *sorted(dividing.values(), key=promise)[:_CANDIDATE_SPLITS]]):
            parts = explained(columns[bit]), explained(everyone ^ columns[bit])
            splits.append(Split(bit, whole.confusion - sum(part.confusion for part in parts), whole, parts))
        return splits
