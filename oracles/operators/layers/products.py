"""Products of matrices and vectors, alone or added to another tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.matmul import AROUND_TILES, Matmul, OnCubes, product_operations, product_shape
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import KIND, Array, Number
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Sum, is_whole, magnitudes, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.large import checked_product

_X, CUBE_MODES = Input(), coefficient(0, 1, 2, 3, 4, 5)
_BETA, _ALPHA = coefficient(2, 0, 0.5), coefficient(-3, 1, 0.25)
_TAKE_HF32 = (1, 3)  # values of cubeMathType
# HF32 keeps 10 or 11 bits of each factor's fraction. This is what a product then loses, in roundings of FLOAT.
_HF32_ROUNDINGS = 2**14 + 2**3
_HF32_WHOLE = 2**11
_SLOW_IN_16_BITS = 1 << 27  # products, which torch takes minutes over on a CPU without such instructions


def bilinear(
    multiply: Callable[[Array, Array], Array], a: Array, b: Array, length: int, mode: int, compute: str
) -> Sum:
    """Sums of `length` products of an element of `a` and one of `b`, on the cube unit in that mode."""
    lowered = compute == "FLOAT" and mode in _TAKE_HF32
    whole = is_whole(a, b) and not (lowered and max(np.abs(x).max(initial=0) for x in (a, b)) > _HF32_WHOLE)
    size = np.asarray(multiply(magnitudes(a), magnitudes(b)))
    reach = 0 if np.isfinite(size).all() else multiply(*(np.where(np.isfinite(x), np.abs(x), 0) for x in (a, b)))
    return Sum(np.asarray(multiply(a, b)), size, length + lowered * _HF32_ROUNDINGS, whole, reach=reach)


def multiplied(a: Array, b: Array, mode: int = 0, *, dtypes: Dtypes) -> Sum:
    return bilinear(np.matmul, a, b, a.shape[-1], mode, dtypes.compute)


def plus(product: Sum, x: Array, compute: str, alpha: Number = 1, beta: Number = 1, parts: Array | None = None) -> Sum:
    """`alpha * product + beta * x`. The product, or the `parts` that it adds up, may be rounded on the way."""
    if KIND[compute] in ("int", "bool") and (compute == "BOOL" or not isinstance(alpha + beta, int)):
        raise LeftOpen("integers are scaled by a float, or truth values at all")
    factors = np.array([alpha, beta]).astype(x.dtype)
    values = factors[0] * product.values + factors[1] * x
    size = abs(alpha) * product.size + abs(beta) * magnitudes(x)
    peak = max(abs(alpha), 1) * (magnitudes(product.values) if parts is None else parts) + abs(beta) * magnitudes(x)
    whole = product.whole and is_whole(x, factors)
    return with_narrow_steps(Sum(values, size, product.length + 3, whole, open=~np.isfinite(size)), 3, peak, compute)


def _ignored_at_0(x: Array, factor: Number) -> Array:
    return x if factor else np.zeros_like(x)


def add_product(x: Array, a: Array, b: Array, beta: Number, alpha: Number, mode: int, *, dtypes: Dtypes) -> Sum:
    """Only the pages for batches say that a factor of 0 makes its tensor count for nothing, even a NaN."""
    x = _ignored_at_0(x, beta) if a.ndim == 3 else x
    return plus(multiplied(a, b, mode, dtypes=dtypes), x, dtypes.compute, alpha, beta)


def large_product(a: Array, b: Array, mode: int = 0) -> Any:
    return checked_product(a, b)


def large_sum(x: Array, a: Array, b: Array, beta: Number, alpha: Number, mode: int) -> Any:
    return checked_product(a, b, x) if alpha == beta == 1 else NotImplemented


def _add_products(x: Array, a: Array, b: Array, beta: Number, alpha: Number, mode: int, *, dtypes: Dtypes) -> Sum:
    each = multiplied(a, b, mode, dtypes=dtypes)
    total = Sum(each.values.sum(0), each.size.sum(0), each.length + len(each.values), each.whole)
    return plus(total, _ignored_at_0(x, beta), dtypes.compute, alpha, beta, np.abs(each.values).sum(0))


def _add_outer(x: Array, a: Array, b: Array, beta: Number | None, alpha: Number | None, *, dtypes: Dtypes) -> Sum:
    if beta is None or alpha is None:
        raise LeftOpen("a factor is a null pointer")
    return plus(multiplied(a[:, None], b[None], dtypes=dtypes), x, dtypes.compute, alpha, beta)


def _gemm(a: Array, b: Array, c: Array, alpha: float, beta: float, *flags: int, dtypes: Dtypes) -> Sum:
    return add_product(c, a.T if flags[0] else a, b.T if flags[1] else b, beta, alpha, flags[2], dtypes=dtypes)


def _factors_shape(a: Tensor, b: Tensor, *_: object) -> Shape:
    return product_shape(a.shape, b.shape)


def taking(x: Tensor, shape: Shape) -> Shape:
    need(broadcast((x.shape, shape)) == shape, "the addend does not broadcast to the product")
    return shape


def _sum_shape(x: Tensor, a: Tensor, b: Tensor, *_: object) -> Shape:
    return taking(x, product_shape(a.shape, b.shape))


def _outer_shape(a: Tensor, b: Tensor) -> Shape:
    return a.size, b.size


def _gemm_shape(a: Tensor, b: Tensor, c: Tensor, alpha: float, beta: float, *flags: int) -> Shape:
    return taking(c, product_shape(a.shape[:: -1 if flags[0] else 1], b.shape[:: -1 if flags[1] else 1]))


def promoted_in_torch(t: Any, *tensors: Any) -> list[Any]:
    """torch promotes no operands of a matrix product, and has no modes on a CPU."""
    dtype = tensors[0].dtype
    for each in tensors:
        dtype = t.promote_types(dtype, each.dtype)
    return [each.to(dtype) for each in tensors]


def torch_product(name: str) -> Callable[..., Any]:
    def torch(t: Any, a: Any, b: Any, mode: int = 0) -> Any:
        a, b = promoted_in_torch(t, a, b)
        if a.dtype in (t.half, t.bfloat16) and a.numel() * b.shape[-1:].numel() > _SLOW_IN_16_BITS:
            return getattr(t, name)(a.float(), b.float()).to(a.dtype)
        return getattr(t, name)(a, b)

    return torch


def torch_sum(name: str) -> Callable[..., Any]:
    def torch(t: Any, x: Any, a: Any, b: Any, beta: Any, alpha: Any, mode: int = 0) -> Any:
        if a.dim() == b.dim() == 3:
            a, b = (each.expand(*t.broadcast_shapes(a.shape[:1], b.shape[:1]), -1, -1) for each in (a, b))
        tensors = [each.float() if each.dtype in (t.half, t.bfloat16) else each for each in (x, a, b)]
        return getattr(t, name)(*promoted_in_torch(t, *tensors), beta=beta, alpha=alpha)

    return torch


# M, K and N.
_EXTENTS = Calls(
    [(3, 7, 5), (17, 67, 33), (16, 32, 48)],
    [
        *(each for at in AROUND_TILES for each in ((at, 19, 5), (3, at, 5), (3, 19, at))),
        *((0, 7, 5), (3, 7, 0), (3, 0, 5), (1, 7, 5), (3, 7, 1), (3, 1, 5), (1, 1, 1)),
    ],
    [(3, 2049, 5), (2, 16385, 3), (1, 1024, 257), (4099, 3, 2), (129, 257, 131)],
    [(1, 65537, 2), (513, 513, 513), (70001, 2, 3), (12, 2048, 1280)],
)
_MATRICES = _EXTENTS.each(lambda m, k, n: ((m, k), (k, n)))._replace(wrong=[((3, 7), (6, 5))])
_STACKED = _EXTENTS.each(lambda m, k, n: ((2, m, k), (2, k, n)))
_BATCHES = _STACKED._replace(
    standard=[*_STACKED.standard, *(((a, 3, 7), (b, 7, 5)) for a, b in ((1, 1), (1, 4), (4, 1), (49, 49), (0, 0)))],
    wrong=[((2, 3, 7), (2, 6, 5)), ((2, 3, 7), (3, 7, 5))],
)
_COLUMNS = _EXTENTS.each(lambda m, k, n: ((m, k), (k,)))._replace(wrong=[((3, 7), (6,))])
_ROWS_AND_COLUMNS = _EXTENTS.each(lambda m, k, n: ((m,), (n,)))


def _with_addend(calls: Calls, shape: Callable[[Shape, Shape], Shape]) -> Calls:
    """Mostly in the shape of the result. Some are a row, a column or one number."""
    whole = calls._replace(wrong=()).each(lambda a, b: (shape(a, b), a, b))
    due, *factors = whole.smoke[1]
    smaller = dict.fromkeys((due[-1:], (*due[:-1], 1), (1,) * len(due), (1, *due[1:])))
    return whole._replace(
        standard=[*whole.standard, *((addend, *factors) for addend in smaller)],
        wrong=[*((whole.smoke[0][0], *each) for each in calls.wrong), ((*due[:-1], 2), *factors)],
    )


def _products(shapes: Callable[..., Shape], calls: Calls, operands: int = 2, counted: Any = None) -> OnCubes:
    """Unless `counted` says otherwise, the last two operands are multiplied."""
    counted = counted or (lambda *inputs: product_operations(*inputs[operands - 2 : operands]))
    return OnCubes("matmul", shapes, calls, tuple(range(operands)), counted=counted)


def _gemm_operations(a: Tensor, b: Tensor, c: Tensor, alpha: float, beta: float, left: int, right: int, *_: int) -> int:
    return 2 * a.size * b.shape[0 if right else 1]


_TWO, SCALED = arithmetic(_X, _X, CUBE_MODES), arithmetic(_X, _X, _X, _BETA, _ALPHA, CUBE_MODES)
_ADDED = _with_addend(_MATRICES, product_shape)
_FLAGS = [(0, 0), (0, 1), (1, 0), (2, 1)]
_GEMMS = Calls(
    *(
        [
            (a[:: -1 if left else 1], b[:: -1 if right else 1], (1, *c)[-2:], ..., ..., left, right)
            for (c, a, b), (left, right) in zip(calls, _FLAGS * len(calls), strict=False)
        ]
        for calls in _ADDED
    )
)
OPERATORS = (
    Operator(("Matmul",), multiplied, torch_product("matmul"), _TWO, family=Matmul(), large=large_product),
    Operator(
        ("Mm",), multiplied, torch_product("mm"), _TWO, family=_products(_factors_shape, _MATRICES), large=large_product
    ),
    Operator(
        ("BatchMatMul",),
        multiplied,
        torch_product("matmul"),
        _TWO,
        family=_products(_factors_shape, _BATCHES),
        large=large_product,
    ),
    Operator(("Mv",), multiplied, torch_product("mv"), _TWO, family=_products(_factors_shape, _COLUMNS)),
    Operator(
        ("Dot",),
        multiplied,
        "dot",
        arithmetic(),
        family=_products(_factors_shape, _COLUMNS.each(lambda matrix, column: (matrix[1:], column))),
    ),
    Operator(
        ("Ger",), np.outer, "outer", arithmetic(), family=_products(_outer_shape, _ROWS_AND_COLUMNS, 2, lambda *_: 0)
    ),
    Operator(
        ("Addmm",), add_product, torch_sum("addmm"), SCALED, family=_products(_sum_shape, _ADDED, 3), large=large_sum
    ),
    Operator(
        ("Baddbmm",),
        add_product,
        torch_sum("baddbmm"),
        SCALED,
        family=_products(_sum_shape, _with_addend(_BATCHES, product_shape), 3),
        large=large_sum,
    ),
    Operator(
        ("Addbmm",),
        _add_products,
        torch_sum("addbmm"),
        SCALED,
        family=_products(
            lambda x, a, b, *_: taking(x, product_shape(a.shape, b.shape)[1:]),
            _with_addend(_BATCHES, lambda a, b: product_shape(a, b)[1:]),
            3,
        ),
    ),
    Operator(
        ("Addmv",),
        lambda x, a, b, alpha, beta, mode, *, dtypes: add_product(x, a, b, beta, alpha, mode, dtypes=dtypes),
        lambda t, x, a, b, alpha, beta, mode: torch_sum("addmv")(t, x, a, b, beta, alpha),
        arithmetic(_X, _X, _X, _ALPHA, _BETA, CUBE_MODES),
        family=_products(_sum_shape, _with_addend(_COLUMNS, product_shape), 3),
    ),
    Operator(
        ("Addr",),
        _add_outer,
        torch_sum("addr"),
        arithmetic(_X, _X, _X, _BETA, _ALPHA),
        family=_products(
            lambda x, a, b, *_: taking(x, _outer_shape(a, b)),
            _with_addend(_ROWS_AND_COLUMNS, tuple.__add__),
            3,
            lambda *_: 0,
        ),
    ),
    Operator(
        ("Gemm",),
        _gemm,
        composed(
            lambda t, a, b, c, alpha, beta, left, right, mode: torch_sum("addmm")(
                t, c, a.t() if left else a, b.t() if right else b, beta, alpha
            )
        ),
        arithmetic(_X, _X, _X, _ALPHA, _BETA, _X, _X, CUBE_MODES),
        family=_products(_gemm_shape, _GEMMS, 3, _gemm_operations),
    ),
)
