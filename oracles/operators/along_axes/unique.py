"""The distinct elements or slices of a tensor, with where each went and how often it came."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, axis_of, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.rules import open_rule
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.answers import Together, confirm
from aclnn_cts.oracles.operators.definition import Depth, LeftOpen, Operator, Partial

_NO_DIM = 1000  # torch_npu passes this for no axis; the page speaks of an absent dim, but not of how to give one


def _rows(x: Array, axis: int) -> Array:
    """A row for each slice."""
    slices = np.moveaxis(x, axis, 0)
    return slices.reshape(len(slices), prod(slices.shape[1:]))


def _settled(x: Array) -> Array:
    parts = (x.real, x.imag) if x.dtype.kind == "c" else (x,) * (x.dtype.kind == "f")
    if any((np.isnan(part) | ((part == 0) & np.signbit(part))).any() for part in parts):
        raise LeftOpen("an element is NaN or -0, which may or may not equal its like")
    return x


def _runs(rows: Array) -> tuple[Array, Array]:
    """Where each run of equal rows starts, and the run of each row."""
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(1)
    return np.flatnonzero(starts), np.cumsum(starts) - 1


def _ascending(rows: Array) -> Array:
    return np.asarray(np.lexsort(rows.T[::-1]))


def _counts(groups: Array) -> Partial:
    """In an output with room for the worst case. No page says that it gets a new shape, as the values do."""
    counts = np.bincount(groups, minlength=groups.size)
    return Partial(counts, counts == 0)


def _distinct(x: Array, axis: int, in_order: bool, inverse: Shape | None, counted: bool) -> Any:
    """`inverse` is the shape of that output, if it is asked for."""
    rows = _rows(_settled(x), axis)
    order = _ascending(rows)
    starts, runs = _runs(rows[order])
    values, groups = x.take(order[starts], axis), runs[np.argsort(order)]

    def others(groups: Array) -> tuple[Array | None, Partial | None]:
        return None if inverse is None else groups.reshape(inverse), _counts(groups) if counted else None

    def given(found: Array, *seen: Array | None) -> tuple[object, ...]:
        confirm(found.shape == values.shape, f"the values have the shape {list(found.shape)}, not {list(values.shape)}")
        places = _ascending(_rows(found, axis))
        confirm(found.take(places, axis) == values, "the values are not the distinct ones of self")
        return None, *others(places[groups])

    where, counts = others(groups)
    return (values, where, counts) if in_order else Together((values, where, counts and counts.values), given)


def _unique2(x: Array, in_order: bool, inverse: bool, counted: bool) -> Any:
    """The page also gives the inverse a meaning where only counts are asked for, but not on every product."""
    return _distinct(x.ravel(), 0, in_order, x.shape if inverse else None, counted)


def _unique(x: Array, in_order: bool, inverse: bool) -> Any:
    answer = _unique2(x, in_order, inverse, False)
    if isinstance(answer, Together):
        return Together(answer.values[:2], lambda *seen: (answer.given(*seen) or ())[:2])
    return answer[:2]


def _consecutive(x: Array, inverse: bool, counted: bool, dim: int) -> tuple[Array, Array | None, Partial | None]:
    starts, runs = _runs(_rows(_settled(x), dim))
    return x.take(starts, dim), runs if inverse else None, _counts(runs) if counted else None


def _in_torch(t: Any, x: Any, unique: Callable[[Any], Any], inverse: bool, counted: bool) -> tuple[Any, Any, Any]:
    values, where, counts = unique(x.contiguous())
    padded = t.nn.functional.pad(counts, (0, where.numel() - len(counts)))
    return values, where if inverse else None, padded if counted else None


def _torch_unique2(t: Any, x: Any, in_order: bool, inverse: bool, counted: bool) -> tuple[Any, Any, Any]:
    return _in_torch(t, x, lambda each: t.unique(each, in_order, True, True), inverse, counted)


def _torch_consecutive(t: Any, x: Any, inverse: bool, counted: bool, dim: int) -> tuple[Any, Any, Any]:
    """torch compares no complex numbers here, so they go as pairs."""
    pairs, axis = t.view_as_real(x) if x.is_complex() else x, range(x.dim())[dim]
    values, *others = _in_torch(t, pairs, lambda each: t.unique_consecutive(each, True, True, axis), inverse, counted)
    return t.view_as_complex(values.contiguous()) if x.is_complex() else values, *others


def _shapes_along(x: Tensor, flag: bool, other_flag: bool, dim: int) -> tuple[Shape, Shape, Shape]:
    stated(x.size and dim != _NO_DIM)
    length = x.shape[axis_of(dim, len(x.shape))]
    return x.shape, (length,), (length,)


def _repeating(filling: Filling, x: Tensor, *modes: int) -> Array:
    """Few values, or slices that repeat, in runs and far apart. No float is 0, of which some products keep two."""
    values = computable(filling.ordinary)
    values = np.where(values == 0, 1, values) if values.dtype.kind in "fc" else values
    along = len(modes) == 3 and type(modes[2]) is int
    lined, axis = (values, modes[2]) if along else (values.ravel(), 0)
    length = lined.shape[axis]
    chance = filling.chance.ravel()[:length]
    choices = (chance * (3 if filling.recipe == "ties" else length / 2)).astype(np.int64) % max(length, 1)
    picked = lined.take(choices[np.cumsum(chance * 64 % 1 < 0.6) - 1], axis)
    if picked.ndim > 1:  # some slices differ from another in their last element alone
        last = tuple(slice(None, None, 5) if at == axis % picked.ndim else -1 for at in range(picked.ndim))
        picked[last] = lined[last]
    return np.asarray(picked.reshape(values.shape))


_FLAT = Calls(
    [((5, 13),), ((257,),), ((2, 3, 17),)],
    [*(((length,),) for length in LENGTHS), ((1,),), ((0,),), ((4099,),), ((2, 1, 3, 1, 2, 1, 2, 3),)],
    [((32771,),)],
    [((1048583,),)],
)
_ALONG = Calls(
    [((17, 3), ..., ..., 0), ((67,), ..., ..., 0), ((2, 33, 3), ..., ..., 1), ((3, 19), ..., ..., -1)],
    [
        *(((length, 2), ..., ..., 0) for length in LENGTHS[::2]),
        *((shape, ..., ..., 0) for shape in ((1,), (1, 5), (9, 257), (4099,))),
        ((2, 1, 3, 1, 9, 1, 2, 3), ..., ..., -4),
    ],
    [((16411,), ..., ..., -1)],
    [((1048583,), ..., ..., 0), ((4099, 129), ..., ..., 0)],
    [((3, 5), ..., ..., 2), ((3, 5), ..., ..., -3)],
)
_ASKED = Input(values=(True, False))


class _Unique(Fitted):
    def output_dtype(self, param: Param, result: str) -> str:
        return result if param.name == "valueOut" else "INT64"

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        """valueOut gets a new shape, so only its room counts."""
        _, *others = super().output_rules(spec)
        yield open_rule("shape", "valueOut.size < self.size", "valueOut lacks room for the worst case")
        yield from others


def _operator(name: str, reference: Any, torch: Any, shapes: Any, wanted: dict[int, str]) -> Operator:
    """Room for the worst case is always enough. The pages' examples give less, so that is open."""
    family = _Unique(
        "unique",
        shapes,
        _ALONG if shapes is _shapes_along else _FLAT,
        fills={0: _repeating},
        checks_output=False,
        data_decides_shape=True,
        heeded=("ties",),
        wanted=wanted,
    )
    depth: Depth = "values" if reference is _consecutive else "properties"
    traits = Traits((Input(), *[_ASKED] * 3), "same" if reference is _consecutive else "converted")
    return Operator((name,), reference, torch, traits, family=family, depth=depth)


OPERATORS = (
    _operator(
        "Unique",
        _unique,
        lambda t, x, in_order, inverse: _torch_unique2(t, x, in_order, inverse, False)[:2],
        lambda x, *flags: ((x.size,), x.shape),
        {1: "returnInverse"},
    ),
    _operator(
        "Unique2",
        _unique2,
        _torch_unique2,
        lambda x, *flags: ((x.size,), x.shape, (x.size,)),
        {1: "returnInverse", 2: "returnCounts"},
    ),
    _operator(
        "UniqueDim",
        lambda x, in_order, inverse, dim: _distinct(x, dim, in_order, (x.shape[dim],) if inverse else None, True),
        lambda t, x, in_order, inverse, dim: _in_torch(
            t, x, lambda each: t.unique(each, in_order, True, True, dim), inverse, True
        ),
        _shapes_along,
        {1: "returnInverse"},
    ),
    _operator(
        "UniqueConsecutive",
        _consecutive,
        _torch_consecutive,
        _shapes_along,
        {1: "returnInverse", 2: "returnCounts"},
    ),
)
