"""What the operators that read or write at given places share: fitting indices, and the writing itself."""

from math import isfinite

import numpy as np

from aclnn_cts.cases.data.noise import between
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.convert import computable, convert, float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, REAL_PART, Array, Number
from aclnn_cts.cases.specs.conditions import fits
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, is_whole, magnitudes, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Partial

INDEX = Input("index")


def within(index: Array, length: int | Array, negative: bool = False) -> Array:
    """Counted from 0."""
    index = index.astype(np.int64)
    if ((index < -length * negative) | (index >= length)).any():
        raise Hazard("an index is out of range")
    return np.asarray(index + (index < 0) * length)


def any_indices(filling: Filling, length: int | Array, negative: bool = False) -> Array:
    """They repeat, and the first two are the ends of the range."""
    if filling.ordinary.dtype.kind in "iu" and filling.ordinary.itemsize < 4:
        length = np.minimum(length, np.iinfo(filling.ordinary.dtype).max)
    low = -length * negative
    chance = np.array(filling.chance)
    chance.flat[:1], chance.flat[1:2] = 1 - 2.0**-40, 0
    return np.asarray(np.floor(low + chance * (length - low))).astype(np.int64)


def distinct_indices(filling: Filling, length: int, axis: int | None = None) -> Array:
    """None repeats along `axis`, or at all, while the range has room."""
    order = np.argsort(filling.chance, axis, kind="stable").reshape(filling.chance.shape)
    count = order.size if axis is None else order.shape[axis]
    return np.asarray(length - 1 - order * max((length - 1) // max(count - 1, 1), 1) % max(length, 1))


def in_domain(filling: Filling, *_: object) -> Array:
    """All over the domain of the `Input`, whatever the recipe: for an argument that takes no special values."""
    return between(*filling.hint.domain, filling.chance)


def filler(value: Number, dtype: str) -> Array:
    """A scalar that is stored as it is."""
    real, own = complex(value).real, REAL_PART.get(dtype, dtype)
    if isinstance(value, complex) and KIND[dtype] != "complex":
        raise LeftOpen("a complex scalar goes into a real tensor")
    if KIND[own] == "float":
        held = not isfinite(real) or abs(real) <= float_limits(own)[3]
    else:
        held = isfinite(real) and real == int(real) and (real in (0, 1) if dtype == "BOOL" else fits(value, dtype))
    if not held:
        raise LeftOpen("the tensor's dtype cannot hold the scalar")
    return computable(convert(np.array(value), dtype))


def numbered(x: Array) -> Array:
    """Each element's place. Indexing this tells where an operator reads or writes."""
    return np.arange(x.size).reshape(x.shape)


def replaced(x: Array, places: Array, values: Array) -> Partial | AnyOf:
    """Where several values go to one place, any of them may stay."""
    places, values = (each.ravel() for each in np.broadcast_arrays(places, values))
    result = x.copy()
    result.flat[places] = values
    shared = np.bincount(places, minlength=x.size)[places] > 1
    if not shared.any():
        return Partial(result, exact=True)

    def allows(given: Array) -> Array:
        found, wanted = computable(given).ravel()[places[shared]], values[shared]
        right = np.zeros(x.shape, bool)
        right.flat[places[shared][(found == wanted) | ((found != found) & (wanted != wanted))]] = True
        return right

    return AnyOf(result, allows)


def _totals(start: Array, places: Array, terms: Array) -> Array:
    totals = np.array(start, order="C")
    np.add.at(totals.reshape(-1), places, terms)
    return totals


def added(x: Array, places: Array, terms: Array, compute: str) -> Sum:
    """Such kernels add into the output itself, so every step may be rounded to its dtype."""
    places, terms = (each.ravel() for each in np.broadcast_arrays(places, terms))
    size, count = _totals(magnitudes(x), places, magnitudes(terms)), np.bincount(places, minlength=x.size)
    count = count.reshape(x.shape)
    answer = Sum(_totals(x, places, terms), size, count + 1, is_whole(x, terms), open=(count > 1) & ~np.isfinite(size))
    return with_narrow_steps(answer, 2 * count, size, compute)


def multiplied(x: Array, places: Array, factors: Array, compute: str) -> Sum:
    places, factors = (each.ravel() for each in np.broadcast_arrays(places, factors))
    values, size, reach = x.copy(), magnitudes(x).copy(), np.abs(np.log2(magnitudes(x) + (x == 0)))
    np.multiply.at(values.reshape(-1), places, factors)
    np.multiply.at(size.reshape(-1), places, magnitudes(factors))
    np.add.at(reach.reshape(-1), places, np.abs(np.log2(magnitudes(factors) + (factors == 0))))
    count = np.bincount(places, minlength=x.size).reshape(x.shape)
    # In some order a partial product could leave the range of the narrowest float.
    doubtful = None if compute in INT_RANGE else (count > 1) & ~(reach < 14)
    return with_narrow_steps(Sum(values, size, 3 * count, open=doubtful), count, size, compute)
