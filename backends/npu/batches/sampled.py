"""A call with tall tensors. Its image is sparse: only the guards, the chosen rows and one tile of each input exist."""

from collections.abc import Iterable, Iterator

import numpy as np

from aclnn_cts.backends.npu.batches.arguments import Place
from aclnn_cts.backends.npu.batches.footprint import Footprint, Unpassable
from aclnn_cts.backends.npu.wire import FRONT_GUARD, Fill, Span
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.sampling import Sampling

_TILE_BYTES = 4 << 20  # about so much goes to the device in one copy


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for start, end in spans:
        merged.append((merged.pop()[0] if merged and merged[-1][1] == start else start, end))
    return tuple(merged)


def _near_rows(leaf: str, tensor: Footprint, sampling: Sampling) -> Footprint:
    if tensor.has_gaps or tensor.strides:
        raise Unpassable(f"{leaf} is not dense, so the adapter cannot take samples of it")
    step = tensor.size // sampling.rows
    rows = ((FRONT_GUARD + row * step, FRONT_GUARD + (row + 1) * step) for row in sampling.chosen)
    return tensor._replace(sparse=_merged([(0, FRONT_GUARD), *rows, (FRONT_GUARD + tensor.size, tensor.extent)]))


def with_sampled_windows(places: dict[str, Place], sampling: Sampling) -> dict[str, Place]:
    return {
        leaf: (start, _near_rows(leaf, tensor, sampling) if sampling.is_tall(tensor.shape) else tensor)
        for leaf, (start, tensor) in places.items()
    }


def _tile_rows(period: Array, rows: int) -> int:
    return min(max(_TILE_BYTES // max(period.nbytes, 1), 1) * len(period), rows)


def draw_rows(view: Array, period: Array, sampling: Sampling) -> None:
    for rows in (np.arange(_tile_rows(period, sampling.rows)), np.array(sampling.chosen)):
        view[rows] = period[rows % len(period)]


def fills(places: dict[str, Place], values: dict[str, Array], sampling: Sampling, image: int) -> Iterator[Fill]:
    for leaf, (start, tensor) in places.items():
        if sampling.is_tall(tensor.shape):
            rows = _tile_rows(values[leaf], sampling.rows) if leaf in values else 0
            yield start - image, tensor.size, rows * (tensor.size // sampling.rows)
