"""CANN's documented promotion, casting and broadcasting, which are not numpy's."""

from collections.abc import Sequence
from functools import lru_cache

from aclnn_cts.cases.model.dtypes import KIND, NUMPY, REAL_PART, SMALL_DTYPES, WIDE_UNSIGNED

_KIND_ORDER = {"bool": 0, "int": 1, "float": 2, "complex": 3}
COMPLEX_OF = {"FLOAT16": "COMPLEX32", "BFLOAT16": "COMPLEX32", "FLOAT": "COMPLEX64", "DOUBLE": "COMPLEX128"}
# Broadcasting in these dtypes is documented to work only below `MERGED_AXES_LIMIT` merged axes.
LIMITED_BROADCAST = frozenset({"COMPLEX64", "COMPLEX128", "DOUBLE", "INT16", "UINT16", "UINT64"})
MERGED_AXES_LIMIT = 6


def kind_order(dtype: str) -> int:
    return _KIND_ORDER[KIND[dtype]]


@lru_cache(maxsize=1024)
def promote(a: str, b: str) -> str | None:
    """The dtype in which two tensors are combined; None where the table has a cross."""
    if a == b:
        return a
    if any(dtype in WIDE_UNSIGNED or dtype in SMALL_DTYPES for dtype in (a, b)):
        return None
    low, high = sorted((a, b), key=lambda dtype: (kind_order(dtype), NUMPY[dtype].itemsize))
    if KIND[low] == "float" and KIND[high] == "complex":
        return promote(COMPLEX_OF[low], high)
    if KIND[low] == KIND[high] and NUMPY[low].itemsize == NUMPY[high].itemsize:
        return "INT16" if KIND[low] == "int" else "FLOAT"
    return high


def promote_scalar(tensor: str, scalar: str) -> str | None:
    """The dtype in which a tensor and a scalar are combined; None where the table has a cross."""
    if KIND[tensor] == "complex":
        return "COMPLEX128" if scalar == "DOUBLE" else tensor
    if kind_order(scalar) <= kind_order(tensor):
        return tensor
    if KIND[scalar] == "complex":
        return next((pair for pair, part in REAL_PART.items() if part == tensor), "COMPLEX64")
    if tensor in WIDE_UNSIGNED or scalar in WIDE_UNSIGNED:
        return None
    return "FLOAT" if KIND[scalar] == "float" else scalar


@lru_cache(maxsize=1024)
def castable(source: str, target: str) -> bool:
    """Casts go upward or sideways in bool, integer, float, complex."""
    return kind_order(source) <= kind_order(target)


def broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    """The common shape, or None. Unlike numpy's, it has no limit on rank or size."""
    if len(set(shapes)) == 1:
        return shapes[0]
    return _stretched(*shapes)


@lru_cache(maxsize=1024)
def _stretched(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    rank = max(map(len, shapes), default=0)
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        stretched = set(extents) - {1}
        if len(stretched) > 1:
            return None
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def merged_axes(shapes: Sequence[tuple[int, ...]]) -> int:
    """The rank once neighbouring axes that stretch the same operands are merged."""
    rank = max(map(len, shapes), default=0)
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    patterns = [tuple(extent == 1 for extent in extents) for extents in axes if set(extents) != {1}]
    return sum(pattern != previous for previous, pattern in zip([None, *patterns], patterns, strict=False))
