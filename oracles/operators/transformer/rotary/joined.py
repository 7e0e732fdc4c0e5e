"""An image's and a text's heads, each normalised, then joined and rotated; and the gradients of that."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Partial, torch_gradients
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import between
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, inverse_rms, mean, part, reshaped, total
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions
from aclnn_cts.oracles.operators.transformer.rotary.turns import HALF, INTERLEAVE, rotated, torch_rotated, unrotated

_NONE, _LAYER, _AFFINE_LAYER, _RMS, _AFFINE_RMS = range(5)
_MODES = {1: INTERLEAVE, 2: HALF}
_NORMED = ("q", "k", "text_q", "text_k")
_LENGTHS = {"q": "Sq", "k": "Sk", "v": "Sk", "text_q": "Tq", "text_k": "Tk", "text_v": "Tk"}
_AXES = Axes(
    {
        **{role: f"B {length} N D" for role, length in _LENGTHS.items()},
        **{f"{role}_{each}": "D" for role in _NORMED for each in ("weight", "bias")},
        **{f"{role}_{each}": f"B {_LENGTHS[role]} N 1" for role in _NORMED for each in ("mean", "rstd")},
        **dict.fromkeys(("sin", "cos"), "R D"),
    }
)


def _norm(c: Call, role: str) -> int:
    return int(c.text_norm if role.startswith("text") else c.norm)


def _sources(c: Call, role: str) -> list[str]:
    """Those that are joined, in their order."""
    both = [role, f"text_{role}"][: 1 + (getattr(c, "text_q" if role == "q" else "text_k") is not None)]
    return both[:: -1 if c.order else 1]


def _joined_shape(e: Call, role: str) -> Shape:
    return e.B, e.N, getattr(e, _LENGTHS[role]) + (getattr(e, _LENGTHS[f"text_{role}"]) or 0), e.D


def _extents(c: Call, norms: int) -> Call:
    e = _AXES.read(c)
    alike(*(getattr(c, role) for role in _LENGTHS))
    need(c.norm in range(norms) and c.text_norm in range(norms), "no norm has this number")
    stated(c.rope in range(3) and c.order in (0, 1))  # their status is that of no other fault
    need(e.D <= 1024 and e.D % 2 == 0, "a head is too long or odd")
    stated(bool(c.text_q) == bool(c.text_k) and (c.text_q or not c.text_norm))
    lengths = {_joined_shape(e, role)[2] for role in "qk"}
    need(not c.rope or (c.sin and c.cos and min(lengths) >= e.R), "sin or cos is missing or too long")
    stated(lengths == {e.R} if c.rope else not (c.sin or c.cos))  # no page says which tokens a shorter table turns
    for role in _NORMED:
        stated(bool(getattr(c, f"{role}_weight")) == (_norm(c, role) in (_AFFINE_LAYER, _AFFINE_RMS)))
    others = (c.sin, c.cos, *(getattr(c, f"{role}_{each}") for role in _NORMED for each in ("weight", "bias")))
    stated(all(each.dtype == c.q.dtype for each in others if each))
    return e


def _check(c: Call) -> Answers:
    e = _extents(c, 5)
    alike(c.q, c.q_out, c.k_out, c.v_out)
    stated(bool(c.text_v) == bool(c.text_k))
    stated(all(bool(getattr(c, f"{role}_bias")) == (_norm(c, role) == _AFFINE_LAYER) for role in _NORMED))
    kept = (f"{role}_{each}" for role in _NORMED if c.training and _norm(c, role) for each in ("mean", "rstd"))
    return {f"{role}_out": _joined_shape(e, role) for role in "qkv"} | _AXES.shapes(" ".join(kept), **vars(e))


def _drafts(c: Call) -> Drafts:
    def draft(
        shape: Shape, text: int, norms: tuple[int, int], rope: int, order: int = 0, training: bool = True
    ) -> Draft:
        (b, s, n, d), backward = shape, c.api.endswith("Backward")
        extents = {"B": b, "Sq": s, "Sk": s, "Tq": text, "Tk": text, "N": n, "D": d, "R": s + text}
        settings = {"norm": norms[0], "text_norm": norms[1], "rope": rope, "order": order}
        roles = [role for role in _LENGTHS if (text or "text" not in role) and not (backward and "v" in role)]
        for role in _NORMED:
            norm = norms["text" in role]
            has = {"weight": norm in (_AFFINE_LAYER, _AFFINE_RMS), "bias": norm == _AFFINE_LAYER and not backward}
            has |= dict.fromkeys(("mean", "rstd"), backward and norm > 0)
            roles += [f"{role}_{each}" for each in has if has[each]]
        grads = {f"{role}_grad": (b, n, s + text, d) for role in "qkv"}
        own = grads if backward else {"eps": 1e-5 if order else 0.25, "training": training}
        return {**_AXES.shapes(" ".join(roles) + " sin cos" * bool(rope), **extents), **settings, **own}

    usual = [
        draft((2, 5, 3, 32), 2, (2, 1), 1),
        draft((1, 3, 2, 64), 4, (4, 3), 2, 1),
        draft((2, 3, 1, 18), 0, (1, 0), 0),
    ]
    usual += [draft((1, 4, 2, 128), 3, (0, 2), 1, 1), draft((1, 2, 1, 1024), 1, (1, 1), 1, 0, False)]
    usual += [
        draft((3, 1, 5, 6), 1, (0, 0), 1),
        draft((1, 2, 1, 1026), 1, (0, 0), 0),
        draft((1, 2, 1, 8), 0, (5, 0), 0),
    ]
    return Drafts(usual, [draft((1, 131, 2, 64), 17, (2, 2), 1)], [draft((2, 1027, 4, 128), 77, (2, 2), 1, 1)])


def _normed(v: Call, role: str, dtype: str) -> tuple[Inexact, Answers]:
    x, norm = exactly(getattr(v, role)), _norm(v, role)
    if norm == _NONE:
        return x, {}
    centre = mean(x) if norm in (_LAYER, _AFFINE_LAYER) else None
    x = x if centre is None else x - centre
    rstd = inverse_rms(x, v.eps)
    y = (x * rstd).perhaps_in(dtype) * getattr(v, f"{role}_weight") + getattr(v, f"{role}_bias")
    return y.perhaps_in(dtype), {f"{role}_mean": centre and centre.answer(), f"{role}_rstd": rstd.answer()}


def _joined(v: Call, c: Call) -> Answers:
    found: dict[str, Any] = {}
    for role in "qk":
        parts = [_normed(v, source, c.q.dtype) for source in _sources(v, role)]
        y = end_to_end([each for each, _ in parts], 1).moved(lambda each: each.swapaxes(1, 2))
        found[f"{role}_out"] = (rotated(y, v.cos, v.sin, _MODES[v.rope], "FLOAT") if v.rope else y).answer()
        found |= {name: answer for _, statistics in parts for name, answer in statistics.items()}
    values = np.concatenate([getattr(v, source) for source in _sources(v, "v")], 1)
    return found | {"v_out": Partial(values.swapaxes(1, 2), exact=True)}


def _torch_turned(t: Any, v: Call, role: str, image: Any, text: Any) -> Any:
    y = (image if text is None else t.cat((text, image) if v.order else (image, text), 1)).transpose(1, 2)
    return torch_rotated(t, y, v.cos, v.sin, {1: INTERLEAVE, 2: HALF}[v.rope]) if v.rope and role != "v" else y


def _torch_joined(t: Any, v: Call, c: Call) -> Answers:
    found = {role: getattr(v, role) for role in _LENGTHS}
    for role in (role for role in _NORMED if _norm(v, role)):
        x, weight, bias = found[role].float(), getattr(v, f"{role}_weight"), getattr(v, f"{role}_bias")
        y, found[f"{role}_mean"], found[f"{role}_rstd"] = t.native_layer_norm(x, x.shape[-1:], None, None, v.eps)
        if _norm(v, role) > 2:
            found[f"{role}_rstd"] = (x.square().mean(-1, keepdim=True) + v.eps).rsqrt()
            y = x * found[f"{role}_rstd"]
        found[role] = y * (1 if weight is None else weight) + (0 if bias is None else bias)
    return found | {f"{role}_out": _torch_turned(t, v, role, found[role], found[f"text_{role}"]) for role in "qkv"}


def _check_gradients(c: Call) -> Answers:
    e = _extents(c, 3)
    alike(c.q, c.q_grad, c.k_grad, c.v_grad, *(getattr(c, f"d_{role}") for role in _AXES))
    need(all(getattr(c, f"{role}_grad").shape == _joined_shape(e, role) for role in "qkv"), "a gradient does not fit")
    stated(c.rope != 2)  # the page's formula is not the gradient of the rotation by halves
    for role in _NORMED:
        stated(bool(getattr(c, f"{role}_mean")) == bool(getattr(c, f"{role}_rstd")) == bool(_norm(c, role)))
    roles = [source for role in "qkv" for source in _sources(c, role)]
    roles += [f"{role}_{each}" for role in _NORMED if _norm(c, role) == _AFFINE_LAYER for each in ("weight", "bias")]
    return {f"d_{role}": _AXES.shape(role, e) for role in roles}


def _norm_gradients(v: Call, role: str, grad: Inexact) -> Iterator[tuple[str, Inexact]]:
    if role not in _NORMED or not _norm(v, role):
        yield role, grad
        return
    rstd: Array = getattr(v, f"{role}_rstd")
    normed, scaled = (
        (exactly(getattr(v, role)) - getattr(v, f"{role}_mean")) * rstd,
        grad * getattr(v, f"{role}_weight"),
    )
    yield role, (scaled - mean(scaled) - normed * mean(scaled * normed)) * rstd
    for name, terms in (("weight", grad * normed), ("bias", grad)):
        yield f"{role}_{name}", total(reshaped(terms, -1, v.q.shape[-1]), 0)


def _gradients(v: Call, c: Call) -> Answers:
    found: dict[str, Any] = {}
    for role in "qkv":
        given, start = getattr(v, f"{role}_grad"), 0
        grad = unrotated(given, v.cos, v.sin, INTERLEAVE, c.q.dtype) if v.rope and role != "v" else exactly(given)
        for source in _sources(v, role):
            end = start + getattr(c, f"d_{source}").shape[1]
            own = part(grad.moved(lambda each: each.swapaxes(1, 2)), slice(None), slice(start, end))
            found |= {f"d_{name}": each.answer() for name, each in _norm_gradients(v, source, own)}
            start = end
    return found


def _torch_gradients(t: Any, v: Call, c: Call) -> Answers:
    found: dict[str, Any] = {}
    for role in "qkv":
        names = [name for name in (role, f"text_{role}") if getattr(c, f"d_{name}")]

        def forward(image: Any, text: Any = None, role: str = role) -> Any:
            return _torch_turned(t, v, role, image, text)

        blanks = (t.zeros(getattr(c, f"d_{name}").shape) for name in names)
        found |= zip(names, torch_gradients(t, forward, getattr(v, f"{role}_grad"), *blanks), strict=True)
    for role in (role for role in _NORMED if _norm(v, role)):
        x, weight = getattr(v, role).float().contiguous(), getattr(v, f"{role}_weight")
        weight = t.ones(x.shape[-1]) if weight is None else weight.float().reshape(x.shape[-1:]).contiguous()
        # torch reads these without checking their sizes.
        statistics = (
            getattr(v, f"{role}_{each}").float().reshape(*x.shape[:-1], 1).contiguous() for each in ("mean", "rstd")
        )
        backward = t.ops.aten.native_layer_norm_backward
        grads = backward(
            found[role].reshape(x.shape).contiguous(), x, x.shape[-1:], *statistics, weight, weight, [True] * 3
        )
        found |= zip((role, f"{role}_weight", f"{role}_bias"), grads, strict=True)
    return {f"d_{name}": each for name, each in found.items()}


def _each(*names: str, prefix: str = "") -> str:
    return " ".join(f"{prefix}{role}_{name}" for role in _NORMED for name in names)


_SETTINGS = "sin cos norm text_norm rope order"
_DEVIATIONS = {f"{role}_rstd": between(0.25, 1) for role in _NORMED}
OPERATORS = (
    *versions(
        ByRole("rotary", _check, _drafts, lead="q", exact_sums=False),
        _joined,
        _torch_joined,
        {
            "NormRopeConcat": (
                f"q k v text_q text_k text_v {_each('weight', 'bias')} {_SETTINGS} eps training "
                f"q_out k_out v_out {_each('mean', 'rstd')}"
            )
        },
    ),
    *versions(
        ByRole("rotary", _check_gradients, _drafts, _DEVIATIONS, lead="q_grad", exact_sums=False),
        _gradients,
        _torch_gradients,
        {
            "NormRopeConcatBackward": (
                f"q_grad k_grad v_grad q k text_q text_k {_each('weight', 'mean', 'rstd')} {_SETTINGS} "
                f"d_q d_k d_v d_text_q d_text_k d_text_v {_each('weight', 'bias', prefix='d_')}"
            )
        },
    ),
)
