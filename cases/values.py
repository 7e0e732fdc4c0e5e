"""The input data of a case: a function of its id and the seed, the same on every host, product and numpy version."""

from functools import lru_cache
from math import ceil, floor, frexp, inf, isfinite, prod
from zlib import crc32

import numpy as np

from aclnn_cts.cases import noise
from aclnn_cts.cases.call import through_storage
from aclnn_cts.cases.case import Alias, Case, Draw, Scalar, Tensor
from aclnn_cts.cases.convert import convert, float_limits, from_numbers
from aclnn_cts.cases.dtypes import INT_RANGE, KIND, NUMPY, REAL_PART, Array, Number
from aclnn_cts.cases.edges import edge_values
from aclnn_cts.cases.spec import Spec
from aclnn_cts.cases.traits import Input, Traits

# Large tensors repeat a pool. Its length is prime, so no tile or core boundary lines up with the repetition.
_POOL = 65521
_ORDINARY = 5.0
_MAY_OVERLAP = ("custom", "overlapping")


def _ordinary_range(domain: tuple[float, float], reach: float) -> tuple[float, float]:
    low = max(domain[0], min(-reach, domain[1] - reach))
    return low, min(domain[1], max(reach, low + reach))


def _whole_between(low: int, high: int, dtype: str, bits: Array) -> Array:
    steps = bits if high - low >= (1 << 64) - 1 else bits % np.uint64(high - low + 1)
    return (steps + np.uint64(low % (1 << 64))).astype(NUMPY[dtype])


def _in_dtype(parts: Array, dtype: str) -> Array:
    return convert(parts + 1j * parts[::-1] if KIND[dtype] == "complex" else parts, dtype)


@lru_cache(maxsize=128)
def _pool(dtype: str, domain: tuple[float, float], whole_range: bool, seed: int) -> Array:
    """Ordinary values twice over, so that any stretch of up to `_POOL` is a slice."""
    seed += crc32(dtype.encode()) << 32
    if KIND[dtype] == "bool":
        values = noise.unit(_POOL, seed) < 0.5
    elif KIND[dtype] == "int":
        bits, (least, most) = noise.random_bits(_POOL, seed), INT_RANGE[dtype]
        low, high = _ordinary_range(domain, 2 * _ORDINARY)
        values = _whole_between(max(ceil(low), least), min(max(floor(high), least), most), dtype, bits)
        if whole_range:
            values = np.where(noise.unit(_POOL, seed + 1) < 0.5, values, bits.astype(NUMPY[dtype]))
    else:
        values = _in_dtype(noise.between(*_ordinary_range(domain, _ORDINARY), noise.unit(_POOL, seed)), dtype)
    pool = np.concatenate((values, values))
    pool.flags.writeable = False
    return pool


def _cycle(values: Array, count: int) -> Array:
    return values[:count] if count <= values.size else np.tile(values, -(-count // values.size))[:count]


@lru_cache(maxsize=256)
def _pairing(length: int, count: int, operand: int) -> Array:
    """Indices into a list of `length`: operands first meet on equal positions, then on neighbours, then on all."""
    lap, position = np.divmod(np.arange(min(count, length**2)), length)
    shift = (lap + 1) // 2 * (1 - 2 * (lap & 1))
    return np.asarray((position + operand * shift) % length)


def _sweep(dtype: str, count: int, domain: tuple[float, float], seed: int) -> Array:
    """Every other value climbs through all binades in both signs; the rest fill the ordinary range."""
    least, _, _, largest = float_limits(REAL_PART.get(dtype, dtype))
    lowest, highest = frexp(least)[1], frexp(largest)[1]
    index, fraction = np.arange(count), noise.unit(count, seed)
    spread = np.ldexp(0.5 + fraction / 2, (lowest + index * (highest - lowest + 1) // count).astype(np.int32))
    spread = np.minimum(spread, largest) * (1 - (index & 2))
    ordinary = noise.between(*_ordinary_range(domain, 2 * _ORDINARY), (index + fraction) / count)
    return _in_dtype(
        np.where((index % 2 == 0) & (spread >= domain[0]) & (spread <= domain[1]), spread, ordinary), dtype
    )


def drawn(draw: Draw, dtype: str, count: int, seed: int) -> Array:
    """Values outside the dtype's range are clipped to it."""
    size, kind = min(count, _POOL), KIND[dtype]
    largest = float_limits(REAL_PART.get(dtype, dtype))[3] if kind in ("float", "complex") else inf
    least, most = INT_RANGE.get(dtype, (0, 1) if kind == "bool" else (-largest, largest))
    if draw.kind == "normal":
        top = float(most) if float(most) <= most else np.nextafter(float(most), 0)  # 2^63 - 1 rounds out of range
        values = _in_dtype(np.clip(draw.a + draw.b * noise.normal(size, seed), float(least), top), dtype)
    elif largest == inf:
        low, high = (min(max(end if end == end else 0, least), most) for end in (draw.a, draw.b))
        values = _whole_between(ceil(low), max(floor(high), ceil(low)), dtype, noise.random_bits(size, seed))
    elif draw.a == draw.b or draw.a != draw.a:
        values = convert(np.full(size, float(draw.a)), dtype)
    else:
        low, high = (min(max(end, least), most) for end in (draw.a, draw.b))
        values = _in_dtype(noise.between(low, high, noise.unit(size, seed)), dtype)
    values[: len(draw.extras)] = from_numbers(draw.extras[:size], dtype)
    return _cycle(values, count)


def _flat(tensor: Tensor, count: int, recipe: str, hint: Input, whole_range: bool, key: int, seed: int) -> Array:
    dtype = tensor.dtype
    if tensor.draw is not None:
        return drawn(tensor.draw, dtype, count, key + (seed << 32))
    if recipe == "sweep" and KIND[dtype] in ("float", "complex"):
        return _sweep(dtype, count, hint.domain, key + (seed << 32))
    start = key % _POOL
    return _cycle(_pool(dtype, hint.domain, whole_range, seed)[start : start + _POOL], count)


def _listed(dtype: str, recipe: str, anchors: tuple[float, ...]) -> Array:
    width = NUMPY[dtype].itemsize
    if recipe == "patterns" and width <= 2 and dtype != "BOOL":
        return np.arange(1 << 8 * width).astype(f"u{width}").view(NUMPY[dtype])
    return edge_values(dtype, anchors)


@lru_cache(maxsize=4096)
def _scalar(dtype: str, value: Number, spelling: str) -> Array:
    """`spelling` keeps 0.0 and -0.0 apart in the cache."""
    array = from_numbers((value,), dtype).reshape(())
    array.flags.writeable = False
    return array


def input_values(spec: Spec, traits: Traits, case: Case, seed: int = 0) -> dict[str, Array]:
    """Each input tensor in its logical shape, and each scalar as a rank-0 array. Treat them as read-only."""
    values: dict[str, Array] = {}
    listed = case.recipe in ("edges", "patterns")
    anchors = _anchors(traits, case) if listed else ()
    key = crc32(case.id.encode())
    operand = 0
    for position, param in enumerate(spec.inputs):
        arg = case.args[param.name]
        if isinstance(arg, Scalar):
            values[param.name] = _scalar(arg.dtype, arg.value, repr(arg.value))
        if not isinstance(arg, Tensor):
            continue
        # An expanded axis holds one value.
        shape = arg.shape
        if arg.strides is not None and arg.values is None and 0 in arg.strides:
            shape = tuple(extent if step else min(extent, 1) for extent, step in zip(shape, arg.strides, strict=True))
        count, hint = prod(shape), traits.input(position)
        if arg.values is not None:
            flat = from_numbers(arg.values, arg.dtype)
        elif listed and arg.draw is None:
            choices = _listed(arg.dtype, case.recipe, anchors)
            flat = _cycle(choices[_pairing(choices.size, count, operand)] if operand else choices, count)
        else:
            whole_range = traits.exact and hint.domain == (-inf, inf)
            flat = _flat(arg, count, case.recipe, hint, whole_range, crc32(param.name.encode(), key), seed)
        array = flat.reshape(shape) if shape == arg.shape else np.broadcast_to(flat.reshape(shape), arg.shape)
        values[param.name] = through_storage(arg, array) if arg.layout in _MAY_OVERLAP and arg.overlaps else array
        operand += 1
    for param in spec.inputs:
        arg = case.args[param.name]
        if isinstance(arg, Alias):
            values[param.name] = values[arg.same_as]
    return values


def _anchors(traits: Traits, case: Case) -> tuple[float, ...]:
    bounds = [arg.value.real for arg in case.args.values() if isinstance(arg, Scalar)]
    return (*(bound for bound in bounds if isfinite(bound)), *(p for hint in traits.inputs for p in hint.points))
