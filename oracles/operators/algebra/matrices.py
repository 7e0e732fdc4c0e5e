"""Well-conditioned matrices, made element by element so that no BLAS has a say in them, and the bounds they share."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import REAL_PART, Array
from aclnn_cts.oracles.operators.answers import Sum, with_narrow_steps
from aclnn_cts.oracles.operators.definition import LeftOpen

# Beyond this the bounds below would pass a result with hardly a right digit.
WORST_CONDITION = 1000


def square_shape(x: Tensor, *others: object) -> Shape:
    need(len(x.shape) > 1 and x.shape[-1] == x.shape[-2], "the last two axes are no square")
    return x.shape


def transposed(x: Array) -> Array:
    return np.swapaxes(x, -1, -2)


def adjoint(x: Array) -> Array:
    return np.asarray(transposed(x).conj())


def finite(*matrices: Array) -> None:
    if not all(np.isfinite(each).all() for each in matrices):
        raise LeftOpen("an element is not finite")


def norm_and_condition(x: Array) -> tuple[Array, Array]:
    """In the 2-norm, with two axes of extent 1."""
    singular = np.linalg.svd(x, compute_uv=False)[..., None] if x.size else np.ones((*x.shape[:-2], 1, 1))
    return singular[..., :1, :], singular[..., :1, :] / singular[..., -1:, :]


def roundings(order: int) -> int:
    """The backward error of an elimination is about 3 n roundings of the matrix. The reference has its own as well."""
    return 6 * order + 8


def solved(values: Array, norm: Array, condition: Array, order: int, compute: str) -> Sum:
    """A result whose norm is `norm`: a backward error grows in it by the condition number."""
    size = np.broadcast_to(norm * condition, values.shape)
    return with_narrow_steps(Sum(values, size, roundings(order)), 1, np.broadcast_to(norm, values.shape), compute)


def unit_roundoff(dtype: str) -> float:
    return float_limits(REAL_PART.get(dtype, dtype))[2] / 2


def in_float(t: Any, x: Any) -> Any:
    """For torch, whose LAPACK has no 16-bit floats."""
    return x.to(t.promote_types(x.dtype, t.float32))


def _spread(filling: Filling) -> tuple[Array, Array]:
    """Elements whose matrix has a norm near 0.6, or 0.8 if complex; and a diagonal from 1.5 to 2.5."""
    chance = filling.chance
    parts = chance - 0.5 + (1j * (chance * 1024 % 1 - 0.5) if filling.ordinary.dtype.kind == "c" else 0)
    diagonal = np.eye(*chance.shape[-2:]) * (1.5 + chance * 2**20 % 1)
    return parts / sqrt(max(chance.shape[-1], 1)), diagonal


def _signs(filling: Filling) -> Array:
    return np.where(filling.chance * 2**30 % 1 < 0.5, -1, 1)


def triangle(filling: Filling, *inputs: object) -> Array:
    """Either half, with the diagonal or with ones. The other half is filled too, and must not be read."""
    rest, diagonal = _spread(filling)
    return np.asarray(rest + diagonal * _signs(filling))


def invertible(filling: Filling, *inputs: object) -> Array:
    """Its rows are shuffled, so that an elimination has to pivot."""
    return np.take_along_axis(triangle(filling), np.argsort(filling.chance[..., :1], -2, kind="stable"), -2)


def positive_definite(filling: Filling, *inputs: object) -> Array:
    rest, diagonal = _spread(filling)
    return np.asarray(np.tril(rest) + transposed(np.tril(rest, -1)) + diagonal)


def batches_of(smoke: Sequence[Shape], standard: Sequence[Shape], large: Shape, nightly: Shape) -> Calls:
    return Calls(*([(shape,) for shape in shapes] for shapes in (smoke, standard, [large], [nightly])))


SQUARES = batches_of(
    [(3, 5, 5), (17, 17), (2, 3, 4, 4)],
    [(1, 1), (2, 2), (9, 3, 3), (8, 8), (16, 16), (2, 33, 33), (49, 2, 2), (2, 1, 3, 1, 2, 1, 3, 3)],
    (129, 129),
    (2, 513, 513),
)._replace(wrong=[((3, 5),), ((5,),)])
