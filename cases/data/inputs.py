"""The input data of a case: a function of its id and the seed, the same on every host, product and numpy version."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from math import ceil, floor, frexp, inf, isfinite, prod
from zlib import crc32

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.data.edges import edge_values
from aclnn_cts.cases.data.recipes import SHAPED
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.call import through_storage
from aclnn_cts.cases.model.case import Alias, Arg, Case, Draw, Scalar, Shape, Tensor, leaves, parameter_of, tensors_in
from aclnn_cts.cases.model.convert import convert, float_limits, from_numbers, without_small
from aclnn_cts.cases.model.dtypes import BITS, INT_RANGE, KIND, NUMPY, REAL_PART, SMALL_FLOATS, Array, Number
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.sampling import PERIOD, SAMPLED, sampling_of, tall_tensors, with_rows
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.cases.specs.spec import Spec

# Large tensors repeat a pool. Its length is prime, so no tile or core boundary lines up with the repetition.
_POOL = 65521
_ORDINARY = 5.0
_MOST_REMEMBERED = 1024
_MOST_DRAWN = 1 << 20
_MAY_OVERLAP = ("custom", "overlapping")
# Ordinary shift counts and exponents, and the largest exponent that no page fears for a time-out.
_SMALL_COUNTS = {"shift": (0.0, 7.0), "exponent": (0.0, 7.0)}
_MOST_EXPONENT = 300


class _Slot(Struct, gc=False):
    """Which input tensor is being filled."""

    spec: Spec
    name: str  # of the leaf
    hint: Input
    operand: int  # counts the tensors before it


def _ordinary_range(domain: tuple[float, float], reach: float) -> tuple[float, float]:
    low = max(domain[0], min(-reach, domain[1] - reach))
    return low, min(domain[1], max(reach, low + reach))


def _whole_between(low: int, high: int, dtype: str, bits: Array) -> Array:
    steps = bits if high - low >= (1 << 64) - 1 else bits % np.uint64(high - low + 1)
    return convert(steps + np.uint64(low % (1 << 64)), dtype)


def _in_dtype(parts: Array, dtype: str) -> Array:
    return convert(parts + 1j * parts[::-1] if KIND[dtype] == "complex" else parts, dtype)


@lru_cache(maxsize=16)
def _pool_noise(seed: int) -> Array:
    return noise.unit(_POOL, seed)


@lru_cache(maxsize=128)
def _pool(dtype: str, domain: tuple[float, float], whole_range: bool, seed: int) -> Array:
    """Ordinary values twice over, so that any stretch of up to `_POOL` is a slice."""
    seed += crc32(dtype.encode()) << 32
    if KIND[dtype] == "bool":
        values = _pool_noise(seed) < 0.5
    elif KIND[dtype] == "int":
        bits, (least, most) = noise.random_bits(_POOL, seed), INT_RANGE[dtype]
        low, high = _ordinary_range(domain, 2 * _ORDINARY)
        first = max(ceil(low), least)  # a domain may hold no whole number
        values = _whole_between(first, min(max(floor(high), first), most), dtype, bits)
        if whole_range:
            values = np.where(_pool_noise(seed + 1) < 0.5, values, convert(bits, dtype))
    elif dtype == "FLOAT8_E8M0":
        values = convert(np.ldexp(1.0, (_pool_noise(seed) * 7).astype(np.int32) - 3), dtype)
    else:
        reach = min(_ORDINARY, float_limits(dtype)[3]) if dtype in SMALL_FLOATS else _ORDINARY
        values = _in_dtype(noise.between(*_ordinary_range(domain, reach), _pool_noise(seed)), dtype)
    pool = np.concatenate((values, values))
    pool.flags.writeable = False
    return pool


def _cycle(values: Array, count: int) -> Array:
    return values[:count] if count <= values.size else np.tile(values, -(-count // values.size))[:count]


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
    domain = _SMALL_COUNTS.get(hint.integers, hint.domain) if KIND[dtype] == "int" else hint.domain
    pool = _pool(dtype, domain, whole_range and domain == (-inf, inf), seed)
    return pool[start : start + count] if count <= _POOL else _cycle(pool[start : start + _POOL], count)


def _harmless(flat: Array, hint: Input, listed: bool) -> Array:
    """Integer data without what would leave the whole call open or let it time out: see `Input.integers`."""
    if flat.dtype.kind == "b":
        return np.ones_like(flat) if hint.integers == "divisor" or (hint.integers == "modulus" and not listed) else flat
    if hint.integers == "exponent" and listed and flat.itemsize > 1:
        return np.asarray(np.clip(flat, -_MOST_EXPONENT if flat.dtype.kind == "i" else 0, _MOST_EXPONENT))
    if hint.integers == "divisor" or (hint.integers == "modulus" and not listed):
        return np.where(flat == 0, flat.dtype.type(3), flat)
    return flat


def _without_overflow(values: dict[str, Array], dividend: str, divisor: str, divisor_is_given: bool) -> None:
    """Keeps the lowest 32- or 64-bit integer from meeting a divisor of -1."""
    a, b = values[dividend], values[divisor]
    if a.dtype.kind == b.dtype.kind == "i" and a.itemsize >= 4 and a.size and a.min() == np.iinfo(a.dtype).min:
        if not divisor_is_given:
            values[divisor] = np.where(b == -1, b.dtype.type(-2), b)
        elif (b == -1).any():
            values[dividend] = np.where(a == a.min(), a + a.dtype.type(1), a)


def _lone_edge(dtype: str, first: bool) -> Array:
    """For one element beside many: a value that the wrong promotion spoils."""
    if KIND[dtype] in ("int", "bool"):
        return convert(np.array([300]), dtype)
    return convert(np.array([1.0001 if first else 0.9999]), dtype)


def _listed(dtype: str, recipe: str, anchors: tuple[float, ...]) -> Array:
    width = NUMPY[dtype].itemsize
    if recipe == "patterns" and width <= 2 and dtype != "BOOL":
        return np.arange(1 << BITS[dtype]).astype(f"u{width}").view(NUMPY[dtype])
    return edge_values(dtype, anchors)


@lru_cache(maxsize=4096)
def _scalar(dtype: str, value: Number, spelling: str) -> Array:
    """`spelling` keeps 0.0 and -0.0 apart in the cache."""
    array = from_numbers((value,), dtype).reshape(())
    array.flags.writeable = False
    return array


def _paired(dtype: str, recipe: str, anchors: tuple[float, ...], count: int, operand: int) -> Array:
    choices = _listed(dtype, recipe, anchors)
    flat = _cycle(choices[_pairing(choices.size, count, operand)] if operand else choices, count)
    flat.flags.writeable = False
    return flat


_remembered_paired = lru_cache(maxsize=512)(_paired)


def _key(case: Case, slot: _Slot) -> int:
    return crc32(slot.name.encode(), crc32(case.id.encode()))


def _large_values(case: Case, traits: Traits, slot: _Slot) -> Sequence[float]:
    try:
        return traits.family.large_values(slot.spec, case.resolved(), parameter_of(slot.name))
    except NO_VALUE:  # as in `_fitted`
        return ()


def _generated(arg: Tensor, shape: Shape, case: Case, traits: Traits, slot: _Slot, seed: int) -> Array:
    count, listed = prod(shape), case.recipe in ("edges", "patterns") and arg.draw is None
    if case.recipe == LARGE and arg.draw is None and (few := _large_values(case, traits, slot)):
        at = (noise.unit(min(count, _POOL), _key(case, slot) + (seed << 32)) * len(few)).astype(np.int64)
        return _cycle(convert(np.array(few, np.float64), arg.dtype)[at], count).reshape(shape)
    if not listed:
        flat = _flat(arg, count, case.recipe, slot.hint, traits.exact, _key(case, slot), seed)
    elif count == 1 and any(isinstance(other, Tensor) and other.size > 1 for other in case.args.values()):
        flat = _lone_edge(arg.dtype, slot.operand == 0)
    else:
        paired = _remembered_paired if count <= _MOST_REMEMBERED else _paired
        flat = paired(arg.dtype, case.recipe, _anchors(traits, case), count, slot.operand)
    if slot.hint.integers != "any" and flat.dtype.kind in "iub" and arg.draw is None:
        flat = _harmless(flat, slot.hint, listed)
    if arg.draw is None and (case.recipe in SHAPED or not isinstance(traits.family, Pointwise)):
        return _fitted(flat.reshape(shape), arg.dtype, case, traits, slot, seed)
    return flat.reshape(shape)


def _fitted(ordinary: Array, dtype: str, case: Case, traits: Traits, slot: _Slot, seed: int) -> Array:
    """As the recipe shapes ordinary values, and then as the family needs them."""
    key = _key(case, slot) + (seed << 32)
    if case.recipe == LARGE and ordinary.size > _MOST_DRAWN:
        chance = other = noise.unit_view(ordinary.shape, key)
    else:
        layers = 2 if case.recipe in SHAPED else 1  # only shaping has a use for the other
        numbers = noise.unit(layers * ordinary.size, key).reshape(layers, *ordinary.shape)
        chance, other = numbers[0], numbers[-1]
    if case.recipe in SHAPED and ordinary.size:
        ordinary = SHAPED[case.recipe](ordinary, dtype, slot.hint, traits.exact, np.asarray(other))
    member = int(slot.name.partition("[")[2].removesuffix("]") or 0)
    filling = Filling(
        parameter_of(slot.name), slot.hint, case.recipe, without_small(ordinary), np.asarray(chance), member
    )
    try:
        fitted = convert(np.asarray(traits.family.data(slot.spec, case.resolved(), filling)), dtype)
        return fitted if fitted.shape == ordinary.shape else np.broadcast_to(fitted, ordinary.shape).copy()
    except NO_VALUE:  # the arguments do not fit together, so no values would suit them better
        return ordinary


def _tensor_values(arg: Tensor, case: Case, traits: Traits, slot: _Slot, seed: int) -> Array:
    if arg.values is not None:
        array = from_numbers(arg.values, arg.dtype).reshape(arg.shape)
    elif arg.strides is not None and 0 in arg.strides:
        # An expanded axis holds one value.
        shape = tuple(extent if step else min(extent, 1) for extent, step in zip(arg.shape, arg.strides, strict=True))
        array = np.broadcast_to(_generated(arg, shape, case, traits, slot, seed), arg.shape)
    else:
        array = _generated(arg, arg.shape, case, traits, slot, seed)
    return through_storage(arg, array) if arg.layout in _MAY_OVERLAP and arg.overlaps else array


def _is_given(arg: Arg) -> bool:
    return not isinstance(arg, Tensor) or arg.values is not None or arg.draw is not None


def _made_by_family(spec: Spec, traits: Traits, case: Case, seed: int) -> dict[str, Array]:
    made: dict[str, Array] = {}
    tensors = tensors_in(case.args)

    def keep(leaf: str, values: Array) -> Array:
        name = parameter_of(leaf)
        if isinstance(alias := case.args[name], Alias):
            leaf = alias.same_as + leaf.removeprefix(name)
        arg = tensors[leaf]
        if leaf not in made and _is_given(arg):
            made[leaf] = _tensor_values(arg, case, traits, _Slot(spec, leaf, _hints(spec, traits)[name], 0), seed)
        elif leaf not in made:
            own = convert(values.reshape(arg.shape), arg.dtype)
            if 0 in arg.view_strides:
                own = np.broadcast_to(own[tuple(slice(None if step else 1) for step in arg.view_strides)], arg.shape)
            made[leaf] = through_storage(arg, own) if arg.layout in _MAY_OVERLAP and arg.overlaps else own
        return made[leaf]

    with suppress(*NO_VALUE), np.errstate(all="ignore"):  # as in `_fitted`
        traits.family.make_data(spec, case.resolved(), crc32(case.id.encode()) + (seed << 32), keep)
    return made


@lru_cache(maxsize=64)
def _hints(spec: Spec, traits: Traits) -> dict[str, Input]:
    return {param.name: traits.input(position) for position, param in enumerate(spec.inputs)}


def period_values(spec: Spec, traits: Traits, case: Case, seed: int) -> dict[str, Array]:
    """The inputs of a sampled case, each tall one as the rows that repeat in it."""
    # A test for Inf or NaN has one answer for all ordinary values, wherever it reads them.
    recipe = "specials" if traits.result == "bool" and traits.family.in_pieces else "random"
    return input_values(spec, traits, replace(case, args=with_rows(case.args, PERIOD), recipe=recipe), seed)


def _sampled_values(spec: Spec, traits: Traits, case: Case, seed: int) -> dict[str, Array]:
    rows, tall = np.array(sampling_of(case, seed).chosen) % PERIOD, tall_tensors(case.resolved())
    period = period_values(spec, traits, case, seed)
    return {leaf: values[rows] if leaf in tall else values for leaf, values in period.items()}


def input_values(spec: Spec, traits: Traits, case: Case, seed: int = 0) -> dict[str, Array]:
    """By leaf, each input tensor in its logical shape, and each scalar as a rank-0 array. Treat them as read-only.

    A tall tensor of a sampled case has only its sampled rows.
    """
    if case.recipe == SAMPLED:
        return _sampled_values(spec, traits, case, seed)
    values = _made_by_family(spec, traits, case, seed) if traits.family.makes_data else {}
    hints, aliases = _hints(spec, traits), {}
    if Alias in map(type, case.args.values()):
        aliases = {name: arg.same_as for name in hints if isinstance(arg := case.args[name], Alias)}
        # A tensor that is passed twice must suit both parameters.
        hints = hints | {first: hints[name] for name, first in aliases.items() if hints[name].integers != "any"}
    operand = 0
    for name, hint in hints.items():
        arg = case.args[name]
        if isinstance(arg, Scalar):
            values[name] = _scalar(arg.dtype, arg.value, repr(arg.value))
        elif isinstance(arg, Tensor):
            if name not in values:
                values[name] = _tensor_values(arg, case, traits, _Slot(spec, name, hint, operand), seed)
            operand += 1
        elif isinstance(arg, tuple):
            for leaf, member in leaves(name, arg):
                if isinstance(member, Scalar):
                    values[leaf] = _scalar(member.dtype, member.value, repr(member.value))
                elif leaf not in values:
                    values[leaf] = _tensor_values(member, case, traits, _Slot(spec, leaf, hint, operand), seed)
            operand += 1
    for dividend, divisor in pairwise(hints) if traits.inputs and case.recipe != "lowest" else ():
        if hints[divisor].integers in ("divisor", "modulus") and dividend in values and divisor in values:
            given = _is_given(case.args[divisor])
            if not (given and _is_given(case.args[dividend])):
                _without_overflow(values, dividend, divisor, given)
    for name, first in aliases.items():
        values |= {name + leaf.removeprefix(first): values[leaf] for leaf, _ in leaves(first, case.args[first])}
    return values


def _anchors(traits: Traits, case: Case) -> tuple[float, ...]:
    # Adding 0 turns -0.0 into 0.0: the two are one key to the caches, so they must give the same data.
    anchors = [arg.value.real + 0 for arg in case.args.values() if type(arg) is Scalar and isfinite(arg.value.real)]
    for hint in traits.inputs:
        anchors += hint.points
    return tuple(anchors)
