"""A greedy covering array.

It is written here because the calls that are valid are known only by trying them, because each dtype covers only its
share of the pairs, and because case ids must not move with a library's version.
allpairspy and covertable can do neither of the first two, and took 0.6 s and 1.8 s for one binary operator's array.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar
from zlib import crc32

# The first factors leave their usual level only for a gain: they hold what is costly, or can hide other faults.
_STEADY = 2
_Level = TypeVar("_Level")
_Made = TypeVar("_Made")


class Covering(Generic[_Level]):
    """A factor's first level is its usual one, which a row need not name.

    Levels that are `apart` never meet. A row with a `costly` one holds nothing unusual but for a gain.
    """

    def __init__(
        self, factors: Sequence[Sequence[_Level]], apart: Iterable[tuple[_Level, _Level]], costly: Iterable[_Level] = ()
    ) -> None:
        self._levels = [level for factor in factors for level in factor]
        self._number = {level: at for at, level in enumerate(self._levels)}
        self._groups = [[self._number[level] for level in factor] for factor in factors]
        self._group_of = [index for index, group in enumerate(self._groups) for _ in group]
        self._usual = {group[0] for group in self._groups}
        self._apart = self._partners(apart)
        self._costly = sum(1 << self._number[level] for level in costly if level in self._number)

    def _partners(self, pairs: Iterable[tuple[_Level, _Level]]) -> list[int]:
        """For each level, a bit for each that it is paired with. Pairs with a foreign level are left out."""
        partners = [0] * len(self._levels)
        for a, b in pairs:
            if a in self._number and b in self._number:
                partners[self._number[a]] |= 1 << self._number[b]
                partners[self._number[b]] |= 1 << self._number[a]
        return partners

    def _row(self, seeds: list[int], due: list[int], salt: int) -> list[int]:
        row, taken = list(seeds), sum(1 << seed for seed in seeds)
        for index, whole in enumerate(self._groups):
            if all(self._group_of[seed] != index for seed in seeds):
                group = [level for level in whole if not self._apart[level] & taken] or whole[:1]
                gains = [(due[level] & (taken | 1 << level)).bit_count() for level in group]
                salt = crc32(b"+", salt)
                # With nothing to gain, half of the choices are the usual level.
                varied = salt & 1 and index >= _STEADY and not taken & self._costly
                free = group[(salt >> 1) % len(group) if varied else 0]
                row.append(group[gains.index(max(gains))] if max(gains) else free)
                taken |= 1 << row[-1]
        return row

    def _valid_part(
        self, row: list[int], seeds: int, make: Callable[[list[_Level]], _Made | None]
    ) -> tuple[list[int], _Made | None]:
        """The levels that go together, the earliest having their way."""

        def made_of(levels: list[int]) -> _Made | None:
            return make([self._levels[level] for level in levels])

        if (made := made_of(row)) is not None:
            return row, made
        kept = [level for at, level in enumerate(row) if at < seeds or level in self._usual]
        if (made := made_of(kept)) is None:
            return [], None
        for level in [level for level in row if level not in kept]:
            if (more := made_of([*kept, level])) is not None:
                kept, made = [*kept, level], more
        return kept, made

    def cover(
        self, pairs: Iterable[tuple[_Level, _Level]], make: Callable[[list[_Level]], _Made | None], salt: int
    ) -> Iterator[_Made]:
        """What `make` gives for rows that hold these pairs; a level paired with itself need only occur.

        `make` gives None for levels that do not go together. Rows are begun with the levels of the earliest factors.
        """
        due = [partners & ~apart for partners, apart in zip(self._partners(pairs), self._apart, strict=True)]
        for seed in range(len(self._levels)):
            while due[seed]:
                partner, salt = due[seed].bit_length() - 1, crc32(b"row", salt)
                seeds = [*dict.fromkeys((seed, partner))]
                kept, made = self._valid_part(self._row(seeds, due, salt), len(seeds), make)
                settled = kept or seeds
                for level in settled:
                    due[level] &= ~sum(1 << other for other in settled if kept or other != level or seed == partner)
                if made is not None:
                    yield made
