"""QR and the singular value decomposition. Signs and bases are free, so the factors are judged by their properties."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import REAL_PART, Array
from aclnn_cts.oracles.operators.algebra.matrices import (
    adjoint,
    batches_of,
    finite,
    in_float,
    transposed,
    unit_roundoff,
)
from aclnn_cts.oracles.operators.answers import Refuted, Together, confirm
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic

_REDUCED, _COMPLETE, _ONLY_R = range(3)
_ROUNDINGS_PER_ROW = 30  # the threshold of LAPACK's own tests
_ROUNDINGS_OF_FACTORS = 4  # each is stored in the output's dtype


class _Bounds:
    """How far the factors of one call may be from their properties."""

    def __init__(self, x: Array, dtypes: Dtypes) -> None:
        finite(x)
        stored = [dtype for dtype in (dtypes.compute, *dtypes.outputs) if dtype]
        coarsest = max(stored, key=unit_roundoff)
        self.share = _ROUNDINGS_PER_ROW * max(x.shape[-2:]) * min(map(unit_roundoff, (dtypes.compute, "FLOAT")))
        self.share += _ROUNDINGS_OF_FACTORS * unit_roundoff(coarsest)
        self._flushed = max(float_limits(REAL_PART.get(dtype, dtype))[1] for dtype in stored)

    def confirm_near(self, found: Array, due: Array | float, size: Array | float, claim: str) -> None:
        error, allowed = np.abs(found - due), self.share * size + self._flushed
        if not (error <= allowed).all():
            raise Refuted(f"{claim}: it is off by {np.max(error / allowed):.3g} times the bound")

    def confirm_orthonormal(self, columns: Array, name: str) -> None:
        claim = f"the columns of {name} are not orthonormal"
        self.confirm_near(adjoint(columns) @ columns, np.eye(columns.shape[-1]), 1, claim)


def _wide(values: Array) -> Array:
    return values.astype(np.promote_types(values.dtype, np.float64))


def _qr(x: Array, mode: int, *, dtypes: Dtypes) -> Together:
    """Householder's error is small in each column, next to that column's own length."""
    bounds, lengths = _Bounds(x, dtypes), np.linalg.norm(x, axis=-2, keepdims=True)

    def given(q: Array | None, r: Array) -> None:
        r = _wide(r)
        confirm(np.tril(r, -1) == 0, "R is not upper triangular")
        if q is None:
            products = 2 * transposed(lengths) * lengths
            bounds.confirm_near(adjoint(r) @ r, adjoint(x) @ x, products, "no orthonormal Q gives self with this R")
        else:
            bounds.confirm_orthonormal(_wide(q), "Q")
            bounds.confirm_near(_wide(q) @ r, x, lengths, "Q R is not self")

    q, r = np.linalg.qr(x, "complete" if mode == _COMPLETE else "reduced")
    return Together((None if mode == _ONLY_R else q, r), given)


def _qr_shapes(x: Tensor, mode: int) -> tuple[Shape, Shape]:
    need(mode in (_REDUCED, _COMPLETE, _ONLY_R), "mode is not listed")
    *batch, rows, columns = x.shape
    inner = rows if mode == _COMPLETE else min(rows, columns)
    return (0,) if mode == _ONLY_R else (*batch, rows, inner), (*batch, inner, columns)


def _mode(some: bool) -> int:
    return _REDUCED if some else _COMPLETE


def _torch_qr(t: Any, x: Any, mode: int) -> Any:
    return t.linalg.qr(in_float(t, x), ("reduced", "complete", "r")[mode])


def _svd(x: Array, full: bool, vectors: bool, *, dtypes: Dtypes, conjugated: bool = False) -> Together:
    """The page gives the singular values no order."""
    bounds, (u, sigma, adjoint_of_v) = _Bounds(x, dtypes), np.linalg.svd(x, full)
    turned, count = adjoint if conjugated else transposed, sigma.shape[-1]

    def given(found: Array, left: Array | None, right: Array | None) -> None:
        confirm((found.imag == 0) & (found.real >= 0), "a singular value is negative or not real")
        found = _wide(found.real)
        bounds.confirm_near(np.sort(found), sigma[..., ::-1], sigma[..., :1], "a singular value is wrong")
        if left is not None and right is not None:
            bounds.confirm_orthonormal(_wide(left), "u")
            bounds.confirm_orthonormal(_wide(right), "v")
            product = left[..., :count] * found[..., None, :] @ turned(_wide(right[..., :count]))
            bounds.confirm_near(product, x, sigma[..., :1, None], "the product of the factors is not input")

    return Together((sigma, u, turned(adjoint_of_v)) if vectors else (sigma, None, None), given)


def _svd_shapes(x: Tensor, full: bool, vectors: bool) -> tuple[Shape, Shape, Shape]:
    *batch, rows, columns = x.shape
    count = min(rows, columns)
    return (*batch, count), (*batch, rows, rows if full else count), (*batch, columns, columns if full else count)


def _torch_svd(t: Any, x: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    if not vectors:
        return t.linalg.svdvals(x), None, None
    u, sigma, adjoint_of_v = t.linalg.svd(x, full)
    return sigma, u, adjoint_of_v.mH


_MATRICES = batches_of(
    [(2, 5, 3), (17, 17), (2, 3, 4, 7)],
    [(1, 1), (1, 9), (9, 1), (16, 16), (33, 8), (8, 33), (49, 2, 2), (2, 1, 3, 1, 2, 1, 3, 2)],
    (129, 33),
    (2, 513, 257),
)._replace(wrong=[((5,),)])
_DATA = ("scaled", "ties")  # the latter gives small matrices of lower rank

OPERATORS = (
    Operator(
        ("LinalgQr",),
        _qr,
        _torch_qr,
        Traits((Input(), Input(values=(_REDUCED, _COMPLETE, _ONLY_R, 3, -1))), "converted", exact=False),
        family=Fitted("algebra", _qr_shapes, _MATRICES, heeded=_DATA),
        depth="properties",
    ),
    Operator(
        ("Qr",),
        lambda x, some, *, dtypes: _qr(x, _mode(some), dtypes=dtypes),
        lambda t, x, some: _torch_qr(t, x, _mode(some)),
        Traits(result="converted", exact=False),
        family=Fitted("algebra", lambda x, some: _qr_shapes(x, _mode(some)), _MATRICES, heeded=_DATA),
        depth="properties",
    ),
    Operator(
        ("Svd",),
        _svd,
        _torch_svd,
        arithmetic(Input(), Input(), Input(values=(True, False))),
        # The formula only transposes V, but the decomposition that the page names conjugates it too.
        variants={"conjugated": lambda *inputs, dtypes: _svd(*inputs, dtypes=dtypes, conjugated=True)},
        readings=("conjugated",),
        family=Fitted("algebra", _svd_shapes, _MATRICES, heeded=_DATA, wanted={1: "computeUV", 2: "computeUV"}),
        depth="properties",
    ),
)
