"""The rotation of one tensor, in whole or in part, and its gradients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.answers import Sum, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import torch_gradients
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions
from aclnn_cts.oracles.operators.transformer.rotary.turns import (
    HALF,
    INTERLEAVE,
    INTERLEAVE_HALF,
    MODES,
    QUARTER,
    in_heads,
    pairing,
    rotated,
    set_into,
    torch_rotated,
    unrotated,
)

_WIDEST = {"950": 1024, "310p": 128, "a2": 895, "a3": 895}
_MOST_HEADS = 1000
_LAYOUTS = {"BNSD": (0, 1, 2), "BSND": (0, 2, 1), "SBND": (1, 2, 0)}  # the axes of batch, heads and positions


def _broadcasts(own: Shape, full: Shape) -> bool:
    return len(own) == len(full) and all(extent in (1, other) for extent, other in zip(own, full, strict=True))


def _layouts(c: Call) -> Iterator[tuple[str, int, int, int, bool]]:
    """Those in which the older products take this cos: with B, N and S, and whether it has only the heads in common."""
    x, cos = ((1,) * (4 - len(each.shape)) + each.shape for each in (c.x, c.cos))
    for name, axes in _LAYOUTS.items() if len(c.x.shape) == 4 else [("TND", _LAYOUTS["BSND"])]:
        (b, n, s), own = (x[axis] for axis in axes), tuple(cos[axis] for axis in axes)
        if own in ((1, 1, s), *([(b, 1, s), (b, n, s)] if c.mode == HALF else ())):
            yield name, b, n, s, own[:2] not in ((1, 1), (b, n))


def _within_limits(c: Call, layout: str, b: int, n: int, s: int, by_batch: bool) -> bool:
    width = c.x.shape[-1]
    if c.mode == INTERLEAVE or max(b, n) >= _MOST_HEADS:
        return b * n < _MOST_HEADS
    if c.api.endswith("Grad"):
        return (c.forward is None or b * n <= 1024) and (b < s or not by_batch or layout == "SBND")
    if c.product == "310p" and layout != "BNSD":
        return bool(((b * n if layout == "SBND" else n) - 1) * width * BITS[c.x.dtype] // 256 < 65535)
    aligned = width // 2 * BITS[c.x.dtype] % 256 == 0
    return layout != "BNSD" or (b * n <= 8 * s if aligned or c.product == "310p" else width >= 80)


def _check(c: Call) -> Answers:
    alike(c.x, c.cos, c.sin, c.rotate, c.out)
    need(c.mode in {"950": MODES, "310p": (HALF,)}.get(c.product, (HALF, INTERLEAVE)), "the product lacks this mode")
    width, multiple = c.x.shape[-1], 32 if c.product == "310p" else 4 if c.mode == QUARTER else 2
    need(c.cos.shape == c.sin.shape and c.cos.shape[-1] == width, "x, cos and sin differ in the last axis or in shape")
    need(width <= _WIDEST[c.product] and width % multiple == 0, "the last axis is too long or not aligned")
    need(_broadcasts(c.cos.shape, c.x.shape), "cos does not broadcast to x")
    need(len(c.x.shape) == 4 or c.cos.shape[0] == c.x.shape[0], "cos lacks a row for each token")
    need(c.rotate is None or (c.product != "950" and c.rotate.shape == (width, width)), "rotate does not fit")
    if c.product != "950":
        need(layouts := [*_layouts(c)], "no layout has this cos")
        stated(any(_within_limits(c, *each) for each in layouts))
    stated(c.x.size)
    return {"out": c.x.shape}


def _draft(x: Shape, cos: Shape, mode: int = HALF) -> Draft:
    return {"x": x, "cos": (*cos, x[-1]), "sin": (*cos, x[-1]), "mode": mode}


def _drafts(c: Call) -> Drafts:
    usual = [
        _draft((2, 5, 3, 64), (1, 5, 1)),
        _draft((2, 3, 7, 32), (1, 1, 7), INTERLEAVE),
        _draft((5, 3, 128), (5, 1)),
        *(_draft((2, 5, 3, 24), (1, 5, 1), mode) for mode in (*MODES, 4)),
        *(_draft((2, 3, 5, 64), cos) for cos in ((1, 1, 5), (2, 1, 5), (2, 3, 5), (2, 3, 1), (2, 1, 1), (1, 1, 1))),
        *(_draft((5, 2, 3, 32), (5, 1, 1), mode) for mode in MODES),
        *(_draft((1, 3, 2, width), (1, 3, 1)) for width in (2, 18, 80, 96, 192, 256, 894, 1024, 7, 1026)),
        *(_draft((3, 2, width), (3, 1), 1 + at % 3) for at, width in enumerate((2, 36, 66, 192, 100, 130))),
        _draft((5, 3, 32), (5, 3)),
        _draft((2, 5, 3, 32), (1, 4, 1)),
        *(
            {**_draft((2, 5, 3, width), (1, 5, 1), mode), "rotate": (width, width)}
            for width, mode in ((64, 0), (48, 1))
        ),
    ]
    large = [_draft((1, 131, 3, 128), (1, 131, 1)), _draft((1, 49, 11, 32), (1, 1, 11), INTERLEAVE)]
    return Drafts(usual, large, [_draft((2, 2051, 8, 128), (1, 2051, 1)), _draft((4099, 5, 64), (4099, 1), INTERLEAVE)])


def _rotation_matrix(filling: Any, c: Call) -> Array:
    """The page's block matrix, of two unequal blocks, so that a kernel which goes by the mode alone is wrong."""
    width = c.rotate.shape[0]
    matrix, cut = np.zeros((width, width)), width // 8 * 2
    for start, end in ((0, cut), (cut, width)):
        _, other, sign = pairing(end - start, HALF if c.mode == HALF else INTERLEAVE)
        matrix[start + other, np.arange(start, end)] = sign
    return matrix


def _rotate(v: Call, c: Call) -> Answers:
    if v.rotate is None:
        return {"out": rotated(exactly(v.x), v.cos, v.sin, v.mode, c.x.dtype).answer()}
    terms = np.count_nonzero(v.rotate, 0)
    turned = Inexact(v.x @ v.rotate, terms * 2.0**-24 * (np.abs(v.x) @ np.abs(v.rotate))).perhaps_in(c.x.dtype)
    return {"out": ((exactly(v.x) * v.cos).perhaps_in(c.x.dtype) + (turned * v.sin).perhaps_in(c.x.dtype)).answer()}


def _torch_rotate(t: Any, v: Call, c: Call) -> Answers:
    if v.rotate is None:
        return {"out": torch_rotated(t, v.x, v.cos, v.sin, v.mode)}
    return {"out": v.x.float() * v.cos + v.x.float() @ v.rotate.float() * v.sin}


def _check_gradient(c: Call) -> Answers:
    """The role x is the gradient of the result; `forward` is what was rotated."""
    alike(c.x, c.forward, c.dcos, c.dsin)
    need(c.forward is None or c.forward.shape == c.x.shape, "x and dy differ in shape")
    return {**_check(c), **dict.fromkeys(("dcos", "dsin"), c.cos.shape if c.forward else Unused(c.cos.shape))}


def _gradient_drafts(c: Call) -> Drafts:
    def with_forward(drafts: Any) -> list[Draft]:
        return [{**draft, "forward": None if at % 4 == 2 else draft["x"]} for at, draft in enumerate(drafts)]

    return Drafts(*map(with_forward, _drafts(c)))


def _table_gradients(v: Call, grad: Array, forward: Array | None, dtype: str) -> dict[str, Sum]:
    if forward is None:
        return {}
    own, other, sign = pairing(grad.shape[-1], v.mode)
    axes = tuple(axis for axis, extent in enumerate(v.cos.shape) if extent != grad.shape[axis])

    def total(terms: Array) -> Sum:
        answer = summed(terms, axes)
        return with_narrow_steps(answer, answer.length, np.abs(terms).max(axes, keepdims=True), dtype)

    return {"dcos": total(grad * forward[..., own]), "dsin": total(grad * forward[..., other] * sign)}


def _gradients(v: Call, c: Call) -> Answers:
    return {
        "out": unrotated(v.x, v.cos, v.sin, v.mode, c.x.dtype).answer(),
        **_table_gradients(v, v.x, v.forward, c.x.dtype),
    }


def _torch_gradients(t: Any, v: Call, c: Call) -> Answers:
    forward = t.zeros_like(v.x) if v.forward is None else v.forward
    found = torch_gradients(t, partial(torch_rotated, t, mode=v.mode), v.x, forward, v.cos, v.sin)
    return dict(zip(("out", "dcos", "dsin"), found[: 1 if v.forward is None else 3], strict=False))


def _check_interleaved(c: Call) -> Answers:
    alike(c.x, c.cos, c.sin, c.out)
    need(len(c.x.shape) == 4 and c.x.shape[3] == c.cos.shape[-1] == 64, "the last axis is not 64")
    need(c.cos.shape == c.sin.shape and _broadcasts(c.cos.shape, c.x.shape), "cos and sin do not broadcast to x")
    need(c.cos.shape[1] == 1, "cos has more than one head")
    stated(c.x.size)
    return {"out": c.x.shape}


def _interleaved_drafts(c: Call) -> Drafts:
    def drafts(*calls: tuple[Shape, Shape]) -> list[Draft]:
        return [_draft((*x, 64), cos, INTERLEAVE_HALF) for x, cos in calls]

    return Drafts(
        drafts(*(((2, 3, 5), cos) for cos in ((2, 1, 5), (2, 1, 1), (1, 1, 5), (2, 3, 5))), ((32, 4, 1), (32, 1, 1))),
        drafts(((3, 2, 131), (3, 1, 131))),
        drafts(((32, 128, 4), (32, 1, 4))),
    )


def _part(c: Call) -> slice:
    return slice(*(c.part or (0, c.x.shape[-1])))


def _check_partial(c: Call) -> Answers:
    alike(c.cos, c.sin)
    if c.api.endswith("Grad"):  # its page says less of these
        stated(c.cos.dtype in ("FLOAT", c.x.dtype) and c.mode not in (HALF, QUARTER, INTERLEAVE_HALF) and c.part)
    goes(c.cos.dtype in ("FLOAT", c.x.dtype))
    need(c.mode == INTERLEAVE, "the mode is not interleave")
    need(c.part is None or len(c.part) == 2, "partialSlice does not have two numbers")
    (b, s, n, width), part = c.x.shape, _part(c)
    need(0 <= part.start <= part.stop <= width <= 1024, "the slice is out of range, or the last axis too long")
    need(width % 2 == 0 == (part.stop - part.start) % 2, "the last axis or the slice is odd")
    stated(c.x.size and part.start < part.stop)
    need(c.cos.shape == c.sin.shape and c.cos.shape[3] == part.stop - part.start, "cos and sin do not fit the slice")
    taken = ((b, s, n), (b, 1, n), (1, 1, 1)) if c.product == "950" else ((b, s, 1),)
    fits = _broadcasts(c.cos.shape[:3], (b, s, n)) if c.api.endswith("Grad") else c.cos.shape[:3] in ((b, 1, 1), *taken)
    need(fits, "the product does not take this cos")
    return {}


def _partial_drafts(c: Call) -> Drafts:
    def draft(
        x: Shape, cos: Shape, part: tuple[int, int] | None, dtype: str = c.dtype, mode: int = INTERLEAVE
    ) -> Draft:
        table = Tensor(dtype, (*cos, part[1] - part[0] if part else x[-1]))
        return {"x": x, "cos": table, "sin": table, "mode": mode, "part": part}

    tables = ((2, 1, 1), (2, 3, 1), (2, 3, 4), (2, 1, 4), (1, 1, 1))
    usual = [
        *(draft((2, 3, 4, 48), cos, (16, 48)) for cos in tables),
        *(draft((2, 3, 4, 64), cos, (6, 26), "FLOAT") for cos in tables),
        *(draft((3, 1, 2, width), (3, 1, 1), None) for width in (2, 64, 130, 1024, 1026)),
        *(draft((3, 1, 2, 512), (3, 1, 1), part) for part in ((448, 512), (0, 64), (0, 63), (500, 514))),
        draft((3, 1, 2, 64), (3, 1, 1), None, mode=HALF),
    ]
    return Drafts(
        usual, [draft((131, 1, 3, 128), (131, 1, 1), (64, 128))], [draft((2051, 1, 8, 512), (2051, 1, 1), (448, 512))]
    )


def _partial(v: Call, c: Call) -> Answers:
    where = ..., _part(c)
    return {"x": set_into(v.x, rotated(exactly(v.x[where]), v.cos, v.sin, v.mode, c.x.dtype), where).answer()}


def _torch_partial(t: Any, v: Call, c: Call) -> Answers:
    start, end = v.part or (0, v.x.shape[-1])
    before, part, after = v.x.float().tensor_split((start, end), -1)
    return {"x": t.cat((before, torch_rotated(t, part, v.cos, v.sin, v.mode), after), -1)}


def _partial_gradient(v: Call, c: Call) -> Answers:
    where = ..., _part(c)
    return {"x": set_into(v.x, unrotated(v.x[where], v.cos, v.sin, v.mode, c.x.dtype), where).answer()}


def _torch_partial_gradient(t: Any, v: Call, c: Call) -> Answers:
    return {"x": torch_gradients(t, lambda x: _torch_partial(t, changed(v, x=x), c)["x"], v.x, v.x)[0]}


OPERATORS = (
    *versions(
        ByRole("rotary", _check, _drafts, {"rotate": _rotation_matrix}),
        _rotate,
        _torch_rotate,
        {"RotaryPositionEmbedding": "x cos sin mode out", "RotaryPositionEmbeddingV2": "x cos sin mode rotate out"},
        large=in_heads(_rotate, ("out", "x")),
    ),
    *versions(
        ByRole("rotary", _check_gradient, _gradient_drafts),
        _gradients,
        _torch_gradients,
        {"RotaryPositionEmbeddingGrad": "x cos sin forward mode out dcos dsin"},
    ),
    *versions(
        ByRole("rotary", _check_interleaved, _interleaved_drafts, implied={"mode": INTERLEAVE_HALF}),
        _rotate,
        _torch_rotate,
        {"InterleaveRope": "x cos sin out"},
        large=in_heads(_rotate, ("out", "x")),
    ),
    *versions(
        ByRole("rotary", _check_partial, _partial_drafts),
        _partial,
        _torch_partial,
        {"InplacePartialRotaryMul": "x cos sin mode part"},
    ),
    *versions(
        ByRole("rotary", _check_partial, _partial_drafts),
        _partial_gradient,
        _torch_partial_gradient,
        {"InplacePartialRotaryMulGrad": "x cos sin mode part"},
    ),
)
