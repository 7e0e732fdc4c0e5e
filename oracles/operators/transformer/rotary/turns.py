"""The ways to pair the elements of a head, and the rotation of each pair."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Reference, changed, in_rows

HALF, INTERLEAVE, QUARTER, INTERLEAVE_HALF = MODES = range(4)


def pairing(width: int, mode: int) -> tuple[Array, Array, Array]:
    """For each output: the element that meets the cosine, that which meets the sine, and the sign of the latter."""
    at = np.arange(width)
    reach = {INTERLEAVE: 1, QUARTER: width // 4}.get(mode, width // 2) or 1
    sign = np.where(at // reach % 2, 1, -1)
    source = np.concatenate([at[::2], at[1::2]]) if mode == INTERLEAVE_HALF else at
    return source, source[at - sign * reach], sign


def rotated(x: Inexact, cos: Array, sin: Array, mode: int, dtype: str) -> Inexact:
    """No page says whether the two products are rounded to `dtype` before they are added."""
    own, other, sign = pairing(x.values.shape[-1], mode)
    first, second = x.moved(lambda each: each[..., own]) * cos, x.moved(lambda each: each[..., other]) * (sign * sin)
    return first.perhaps_in(dtype) + second.perhaps_in(dtype)


def unrotated(grad: Array, cos: Array, sin: Array, mode: int, dtype: str) -> Inexact:
    """The gradient of what was rotated."""
    own, other, sign = pairing(grad.shape[-1], mode)
    first = (exactly(grad) * cos).perhaps_in(dtype).moved(lambda each: each[..., np.argsort(own)])
    return first + (exactly(grad) * (sign * sin)).perhaps_in(dtype).moved(lambda each: each[..., np.argsort(other)])


def set_into(whole: Array, part: Inexact, where: Any) -> Inexact:
    """All else stays as it is."""
    values, error = whole.astype(np.float64), np.zeros(whole.shape)
    values[where], error[where] = part.values, part.error
    return Inexact(values, error)


def in_heads(reference: Reference, *roles: tuple[str, str]) -> Reference:
    """For large calls: each head of an output follows from that of its input, which `roles` names after it."""

    def large(v: Call, c: Call) -> Answers:
        def cut(role: str, rows: Array) -> Call:
            shape = getattr(v, role).shape
            at = np.unravel_index(rows, shape[:-1])
            x, cos, sin = (np.broadcast_to(each, shape)[at] for each in (getattr(v, role), v.cos, v.sin))
            return changed(v, x=x, key=x, cos=cos, sin=sin)

        counts = {role: prod(getattr(v, role).shape[:-1]) for _, role in roles}
        return {out: in_rows(reference, c, out, counts[role], partial(cut, role)) for out, role in roles}

    return large


def torch_rotated(t: Any, x: Any, cos: Any, sin: Any, mode: int) -> Any:
    x = x.float()
    if mode == INTERLEAVE_HALF:
        x = t.cat((x[..., ::2], x[..., 1::2]), -1)
    if mode == INTERLEAVE:
        turned = t.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    elif mode == QUARTER:
        x1, x2, x3, x4 = x.chunk(4, -1)
        turned = t.cat((-x2, x1, -x4, x3), -1)
    else:
        x1, x2 = x.chunk(2, -1)
        turned = t.cat((-x2, x1), -1)
    return x * cos + turned * sin
