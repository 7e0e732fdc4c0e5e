"""The reference of a product whose operands come with scales."""

from collections.abc import Iterable
from math import prod
from typing import cast

import numpy as np

from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.storage import from_words
from aclnn_cts.oracles.operators.answers import Between, Sum, is_whole
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.packing import bits_of, floats_in, offset_of, packed, scale_of

_FLOAT16_STEP = 2.0**-10


def in_rows(operand: Array, dtype: str, k_last: object) -> Array:
    """The elements as numbers, with k as the last axis."""
    unpacked = from_words(operand) if dtype == "INT32" else floats_in(operand) if dtype == "FLOAT" else operand
    elements = unpacked.astype(np.float64, copy=False)
    return elements if k_last else elements.swapaxes(-1, -2)


def spread(scale: Array, k_last: object, sizes: tuple[int, int], like: Array, paired: bool = False) -> Array:
    """A scale for each of some rows and of some of k, for each element of `like`. MX scales come in pairs along k."""
    scale = scale if k_last else scale.swapaxes(-2 - paired, -1 - paired)
    scale = scale.reshape(*scale.shape[:-2], -1) if paired else scale
    rows, columns = like.shape[-2:]
    return np.repeat(np.repeat(scale, sizes[0], -2)[..., :rows, :], sizes[1], -1)[..., :columns]


def product_of(a: Array, b: Array, roundings: float) -> Inexact:
    """Of the rows of `a` with those of `b`, where each term may be off by so many roundings of FLOAT."""
    right = b.swapaxes(-1, -2)
    return Inexact(a @ right, roundings * FLOAT_UNIT * (np.abs(a) @ np.abs(right)) if roundings else np.zeros(()))


def _in_groups(a: Array, b: Array, v: Call, c: Call) -> tuple[Array, Array]:
    """With the scales that change along k."""
    (of_m, of_n, of_k), paired = c.form.group, c.scale2.dtype == "FLOAT8_E8M0"
    if of_m:
        a = a * spread(v.scale1, not c.transpose1, (of_m, of_k), a, paired)
    k_last, sizes = c.transpose2 and v.offset2 is None, (of_n or 1, of_k)
    b = b if v.offset2 is None else b - spread(v.offset2, k_last, sizes, b)
    b = b * spread(scale_of(v.scale2), k_last, sizes, b, paired)
    if v.y_scale is not None and (convert(convert(b, c.x1.dtype), "DOUBLE") != b).any():
        raise LeftOpen("the scaled weights do not fit the dtype in which they are multiplied")
    return a, b


def scaled_product(v: Call, c: Call) -> Inexact:
    """All formulas of QuantMatmulV5, before the result is rounded to the output's dtype."""
    a, b = in_rows(v.x1, c.x1.dtype, not c.transpose1), in_rows(v.x2, c.x2.dtype, c.transpose2)
    by_column, by_row, offset = scale_of(v.scale2), scale_of(v.scale1), None
    if c.form.group:
        (a, b), by_column, by_row = _in_groups(a, b, v, c), None, None if c.form.group[0] else by_row
    elif c.out.dtype == "INT32":
        by_column = None
    else:
        offset = offset_of(v.scale2, v.offset2, c.out.dtype)
    roundings = 0.0 if "INT" in c.x1.dtype and not c.form.group else c.k + 3
    if v.y_offset is not None:
        _check_offset(v.y_offset, b if by_column is None else b * by_column[:, None])
        # The cube unit applies a packed scale as it writes FLOAT16, which it does here before the sum is complete.
        roundings += 2 * _FLOAT16_STEP / FLOAT_UNIT
    # A bias is added first where the cube unit can do so: in its accumulator's dtype, and before a packed scale.
    early = v.bias is not None and (c.bias.dtype == "INT32" or (c.scale2 is not None and "INT" in c.scale2.dtype))
    total = (product_of(a, b, roundings) + (v.bias if early else None)) * by_column + v.y_offset
    total = total * (None if by_row is None else by_row.reshape(-1, 1)) * scale_of(v.y_scale)
    return cast(Inexact, total + offset + (None if early else v.bias))


def _check_offset(offset: Array, weights: Array) -> None:
    if (np.abs(offset - 8 * weights.sum(-1)) > _FLOAT16_STEP * np.abs(weights).sum(-1)).any():
        raise LeftOpen("yOffset is not 8 times the sum of the scaled weights")


def is_exact(length: int, factors: Iterable[Array], scales: Iterable[Array | None], *addends: Array | None) -> bool:
    """Whole numbers and powers of two, with which no step of a sum of `length` products rounds in FLOAT."""
    powers, added = [each for each in scales if each is not None], [each for each in addends if each is not None]
    if not is_whole(*factors, *added) or any((np.frexp(each)[0] != 0.5).any() for each in powers):
        return False
    size = length * prod(float(np.abs(each).max()) for each in factors) + sum(np.abs(each).max() for each in added)
    return bool(size * prod(max(each.max(), 1) / min(each.min(), 1) for each in powers) <= 1 / FLOAT_UNIT)


def finished(total: Inexact, output: str, exact: bool = False) -> Array | Between | Sum:
    if output == "INT32":
        return total.values
    if output in ("INT8", "HIFLOAT8", "FLOAT8_E4M3FN"):
        return rounded(exactly(total.values) if exact else total, output)
    return Sum(total.values, np.zeros(()), 0, whole=True) if exact else total.answer()


def has_exact_result(v: Call, c: Call) -> bool:
    factors = in_rows(v.x1, c.x1.dtype, True), in_rows(v.x2, c.x2.dtype, True)
    scales = map(scale_of, (v.scale1, v.scale2, v.y_scale))
    plain = v.y_offset is None and (v.offset2 is None or not c.form.group)
    return plain and is_exact(c.k, factors, scales, v.bias, v.offset2)


def quantised_matmul(v: Call, c: Call) -> Array | Between | Sum:
    return finished(scaled_product(v, c), c.out.dtype, has_exact_result(v, c))


def scales_as_one(v: Call) -> Call:
    """Two single scales are multiplied and packed, which drops the last bits."""
    joint = scale_of(packed(bits_of(v.scale1.astype(np.float32) * v.scale2.astype(np.float32))))
    return Call(**{**vars(v), "scale1": None, "scale2": joint})
