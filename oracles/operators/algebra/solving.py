"""Linear algebra with one right answer: inverses, determinants, triangular systems, Cholesky and the cross product."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.algebra.matrices import (
    SQUARES,
    WORST_CONDITION,
    finite,
    in_float,
    invertible,
    norm_and_condition,
    positive_definite,
    roundings,
    solved,
    square_shape,
    transposed,
    triangle,
    unit_roundoff,
)
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, is_whole, magnitudes, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, Operator, Partial, arithmetic, either

_LARGEST_CHOLESKY = 8192


def _conditioned(x: Array) -> tuple[Array, Array]:
    """A kernel may answer a singular matrix with a device error."""
    finite(x)
    norm, condition = norm_and_condition(x)
    if not (condition <= WORST_CONDITION).all():
        raise Hazard("a matrix is singular, or nearly so")
    return norm, condition


def _inverse(x: Array, *, dtypes: Dtypes) -> Sum:
    norm, condition = _conditioned(x)
    return solved(np.linalg.inv(x), condition / norm, condition, x.shape[-1], dtypes.compute)


def _cholesky(x: Array, upper: bool, *, dtypes: Dtypes) -> Sum:
    norm, condition = _conditioned(x)
    if (x != transposed(x)).any() or (np.linalg.eigvalsh(x) <= 0).any():
        raise Hazard("self is not symmetric and positive definite")
    lower, inside = np.linalg.cholesky(x), np.tri(x.shape[-1])
    factor, inside = (transposed(lower), inside.T) if upper else (lower, inside)
    return solved(factor, np.sqrt(norm) * inside, condition, x.shape[-1], dtypes.compute)


def _cholesky_shape(x: Tensor, upper: bool) -> Shape:
    need(square_shape(x)[-1] <= _LARGEST_CHOLESKY, "the matrix has over 8,192 rows")
    return x.shape


def _sign_and_logarithm(x: Array, *, dtypes: Dtypes) -> tuple[Sum | Partial, Sum]:
    """Only a row or column of zeros gives a determinant of 0 in every order of elimination."""
    finite(x)
    order, condition = x.shape[-1], norm_and_condition(x)[1][..., 0, 0]
    empty = np.asarray((x == 0).all(-1).any(-1) | (x == 0).all(-2).any(-1))
    doubtful = np.asarray(~empty & ~(condition <= WORST_CONDITION))
    sign, logarithm = map(np.asarray, np.linalg.slogdet(x))
    # A backward error moves each of the n singular values, and then n logarithms are added up.
    moved = np.where(empty | doubtful, 0, order * condition)
    size = moved + np.abs(np.nan_to_num(logarithm, neginf=0))
    signs = (
        Sum(sign, moved, roundings(order), open=doubtful)
        if x.dtype.kind == "c"
        else Partial(sign, doubtful, empty, True)
    )
    return signs, Sum(logarithm, size, roundings(order), open=doubtful)


def _logarithm(x: Array, *, dtypes: Dtypes) -> Sum:
    sign, answer = _sign_and_logarithm(x, dtypes=dtypes)
    if x.dtype.kind != "c":
        return answer._replace(values=np.where(sign.values < 0, np.nan, answer.values))
    angle = np.angle(sign.values)
    at_the_cut = np.pi - np.abs(angle) <= answer.size * (answer.length + 1) * unit_roundoff(dtypes.compute)
    return answer._replace(values=np.asarray(answer.values + 1j * angle), open=either(answer.open, at_the_cut))


def _with_any_determinant(filling: Filling, *inputs: object) -> Array:
    """Scaled, it is far outside the range of FLOAT. With ties, every third matrix has a column of zeros."""
    matrices = invertible(filling)
    if filling.recipe == "ties":
        matrices.reshape(-1, *matrices.shape[-2:])[::3, :, -1:] = 0
    return matrices * (2.0**-12 if filling.recipe == "scaled" else 1)


def _mostly_positive(filling: Filling, *inputs: object) -> Array:
    """Logdet says only NaN of a negative determinant, so its usual matrices have a positive one."""
    if filling.recipe != "random":
        return _with_any_determinant(filling)
    return np.asarray(positive_definite(filling) + np.triu(triangle(filling), 1) / 2)


def _triangular(b: Array, a: Array, upper: bool, transpose: bool, unit: bool, *, dtypes: Dtypes) -> tuple[Sum, AnyOf]:
    order, batch = a.shape[-1], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    diagonal = np.eye(order, dtype=bool)
    half = np.where(diagonal & unit, 1, np.triu(a) if upper else np.tril(a))
    finite(b)
    _, condition = _conditioned(half)
    x = np.linalg.solve(transposed(half) if transpose else half, np.broadcast_to(b, (*batch, *b.shape[-2:])))
    # The page calls the second output a copy of the upper half, whichever half is used.
    copy, certain = np.broadcast_to(a, (*batch, order, order)), diagonal | (upper & ~np.tri(order, dtype=bool))
    return (
        solved(x, np.linalg.norm(x, axis=-2, keepdims=True), condition, order, dtypes.compute),
        AnyOf(copy, lambda given: ~certain & (computable(given) == 0)),
    )


def _triangular_shapes(b: Tensor, a: Tensor, *flags: bool) -> tuple[Shape, Shape]:
    need(len(b.shape) > 1 and b.shape[-2] == square_shape(a)[-1], "self lacks the rows of A")
    batch = broadcast((a.shape[:-2], b.shape[:-2]))
    need(batch is not None, "the batches do not broadcast")
    return (*(batch or ()), *b.shape[-2:]), (*(batch or ()), *a.shape[-2:])


def _torch_triangular(t: Any, b: Any, a: Any, upper: bool, transpose: bool, unit: bool) -> tuple[Any, Any]:
    """torch's form with a second output is deprecated."""
    x = t.linalg.solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unit)
    return x, a.expand(*x.shape[:-2], -1, -1)


def _cross(a: Array, b: Array, dim: int, *, dtypes: Dtypes) -> Sum:
    axis = dim - a.ndim * (dim >= 0)
    a, b = np.broadcast_arrays(a, b)
    first, second = (np.roll(a, -turn, axis) * np.roll(b, turn, axis) for turn in (1, -1))
    size = magnitudes(first) + magnitudes(second)
    answer = Sum(first - second, size, 4, is_whole(a.real, a.imag, b.real, b.imag), open=~np.isfinite(size))
    return with_narrow_steps(answer, 2, size, dtypes.compute)


def _cross_shape(a: Tensor, b: Tensor, dim: int) -> Shape:
    """The page asks for 3 on the axis of self in one place, and of the broadcast shape in another."""
    shape, axis = np.broadcast_shapes(a.shape, b.shape), axis_of(dim, len(a.shape))
    stated(dim < 0 or len(a.shape) == len(shape))
    need(shape[axis - len(a.shape)] == 3, "the axis lacks 3 elements")
    stated(a.shape[axis] == 3)
    return shape


_SYSTEMS = Calls(
    [((2, 5, 3), (2, 5, 5)), ((17, 1), (17, 17)), ((2, 1, 4, 7), (3, 4, 4))],
    [((1, 1), (1, 1)), ((16, 16), (16, 16)), ((33, 129), (33, 33)), ((9, 8, 2), (8, 8)), ((3, 2), (49, 3, 3))],
    [((129, 17), (129, 129))],
    [((513, 257), (513, 513))],
    [((4, 3), (5, 5)), ((5, 3), (5, 4)), ((2, 5, 3), (3, 5, 5))],
)
_CROSSES = Calls(
    [((5, 3), (5, 3), -1), ((3, 17), (3, 17), 0), ((2, 3, 9), (1, 3, 9), 1)],
    [
        *(((3,), (3,), 0), ((3, 3), (3, 3), 0), ((3, 3), (3, 3), 1), ((0, 3), (0, 3), 1), ((129, 3), (3,), -1)),
        *(((4, 1, 3), (1, 5, 3), 2), ((3, 257), (3, 1), -2), ((2, 1, 3, 1, 2, 1, 2, 3), (2, 1, 3, 1, 2, 1, 2, 3), 2)),
    ],
    [((4099, 3), (4099, 3), 1), ((3, 4099), (3, 4099), 0)],
    [((349529, 3), (349529, 3), 1)],
    [((5, 4), (5, 4), 1), ((5, 3), (5, 3), 2), ((5, 3), (5, 3), -3), ((5, 3), (4, 3), 1)],
)
_DETERMINANTS = ("scaled", "ties")

OPERATORS = (
    Operator(
        ("Inverse",),
        _inverse,
        lambda t, x: t.linalg.inv(in_float(t, x)),
        arithmetic(),
        family=Fitted("algebra", square_shape, SQUARES, fills={0: invertible}),
    ),
    Operator(
        ("LinalgCholesky",),
        _cholesky,
        lambda t, x, upper: t.linalg.cholesky(in_float(t, x), upper=upper),
        arithmetic(),
        family=Fitted("algebra", _cholesky_shape, SQUARES, fills={0: positive_definite}),
    ),
    Operator(
        ("Logdet",),
        _logarithm,
        lambda t, x: t.logdet(x),
        arithmetic(),
        family=Fitted(
            "algebra", lambda x: square_shape(x)[:-2], SQUARES, fills={0: _mostly_positive}, heeded=_DETERMINANTS
        ),
    ),
    Operator(
        ("Slogdet",),
        _sign_and_logarithm,
        lambda t, x: t.linalg.slogdet(x),
        arithmetic(),
        family=Fitted(
            "algebra",
            lambda x: (square_shape(x)[:-2],) * 2,
            SQUARES,
            fills={0: _with_any_determinant},
            heeded=_DETERMINANTS,
        ),
    ),
    Operator(
        ("TriangularSolve",),
        _triangular,
        _torch_triangular,
        arithmetic(Input(), Input(), Input(values=(True, False))),
        family=Fitted("algebra", _triangular_shapes, _SYSTEMS, fills={1: triangle}, heeded=("scaled",)),
    ),
    Operator(
        ("LinalgCross",),
        _cross,
        lambda t, a, b, dim: t.linalg.cross(*t.broadcast_tensors(a, b), dim=dim),
        arithmetic(),
        family=Described("algebra", _cross_shape, _CROSSES, (0, 1)),
    ),
)
