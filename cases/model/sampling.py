"""Cases that are too large for the host: their data repeats down the rows, and only some rows are looked at."""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import groupby
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from aclnn_cts.cases.model.case import Arg, Case, Shape, Tensor, tensors_in, with_leaves
from aclnn_cts.cases.model.dtypes import NUMPY

SAMPLED = "sampled"  # the recipe of such a case
MARKS = (1 << 31, 1 << 32)  # where a signed and an unsigned 32-bit count wrap
# Elements in a row, and rows until the data repeats. Both are prime, so no power of two leads to the same data.
WIDTH, PERIOD = 1021, 251
# A row may give one bit, as a reduction's does, so many must lie past a mark for a wrap there to show.
ROWS_PAST_A_MARK = 32
_ROWS_AT_AN_EDGE, _SEEDED_ROWS = 4, 16


class Sampling(Struct, frozen=True):
    """A tensor whose first extent is `rows` is tall, and dense. The others are given and reported whole.

    `Call.values` holds the first rows of a tall input, which repeat to its end. Of a tall output, report `chosen`.
    """

    rows: int
    chosen: tuple[int, ...]  # ascending

    def is_tall(self, shape: Shape) -> bool:
        return shape[:1] == (self.rows,)

    def __str__(self) -> str:
        runs = ([row for _, row in run] for _, run in groupby(enumerate(self.chosen), lambda pair: pair[1] - pair[0]))
        listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return f"judged on samples, {len(self.chosen)} of {self.rows} rows: {listed}"


def row_count(args: Mapping[str, Arg]) -> int:
    return max((tensor.shape[0] for tensor in tensors_in(args).values() if tensor.shape), default=0)


def tall_tensors(args: Mapping[str, Arg]) -> dict[str, Tensor]:
    rows = row_count(args)
    return {leaf: tensor for leaf, tensor in tensors_in(args).items() if tensor.shape[:1] == (rows,)}


def with_rows(args: Mapping[str, Arg], count: int) -> dict[str, Arg]:
    """The same call on so many rows."""
    tall = tall_tensors(args)
    return with_leaves(args, {leaf: replace(each, shape=(count, *each.shape[1:])) for leaf, each in tall.items()})


def sampling_of(case: Case, seed: int) -> Sampling:
    """The first and last rows, those in which a tensor passes a mark in elements or in bytes, and seeded others."""
    rows = row_count(case.args)
    chosen = {*range(_ROWS_AT_AN_EDGE), *range(rows - _ROWS_AT_AN_EDGE, rows)}
    for tensor in tall_tensors(case.args).values():
        elements = max(prod(tensor.shape[1:]), 1)
        for row in (mark // step for mark in MARKS for step in (elements, elements * NUMPY[tensor.dtype].itemsize)):
            chosen.update(range(row - _ROWS_AT_AN_EDGE, row + ROWS_PAST_A_MARK) if row < rows else ())
    for turn in range(_SEEDED_ROWS):
        chosen.add(int(blake2b(f"{case.id} {seed} {turn}".encode(), digest_size=8).hexdigest(), 16) % rows)
    return Sampling(rows, tuple(sorted(chosen)))
