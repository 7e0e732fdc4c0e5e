"""The Upsample operators, their gradients, and Resize."""

from collections.abc import Callable, Sequence
from math import floor, isfinite
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, need, stated
from aclnn_cts.cases.families.family import InFormat
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator, Partial, arithmetic, coefficient
from aclnn_cts.oracles.operators.vision.families import (
    CHANNELS_LAST,
    CostlyInAnyFormat,
    InAnyFormat,
    first_format,
    spatial_axes,
    widened,
)
from aclnn_cts.oracles.operators.vision.resampling.scaling import Blend, Nearest, Stretch
from aclnn_cts.oracles.operators.vision.stencils import LINEAR, cubic

_FLOOR, _CENTRE, _LINEAR, _CUBIC = Nearest(0), Nearest(0.5), Blend(LINEAR), Blend(cubic(-0.75))
_SMOOTH_LINEAR, _SMOOTH_CUBIC = Blend(LINEAR, antialias=True), Blend(cubic(-0.5), antialias=True)

# Batch and channels, the old extents, the new ones and the scales, if given. An image has the last two of each.
_VOLUME, _LARGER, _NO_SCALES = (3, 5, 7), (4, 8, 12), None
_SIZES = Calls(
    [
        ((2, 3), _VOLUME, _LARGER, _NO_SCALES),
        ((1, 17), (1, 2, 9), (2, 4, 18), (2, 2, 2)),
        ((3, 2), (3, 5, 67), (2, 2, 20), (0.7, 0.5, 0.3)),
    ],
    [
        *(((2, 3), _VOLUME, target, _NO_SCALES) for target in (_VOLUME, (1, 1, 1), (3, 5, 14), (2, 11, 3))),
        ((2, 3), _VOLUME, (4, 7, 10), (1.5, 1.5, 1.5)),
        ((2, 2), (1, 1, 1), (2, 3, 50), _NO_SCALES),
        ((1, 2), (2, 9, 1), (6, 27, 3), (3, 3, 3)),
        ((1, 2), (2, 3, 200), (2, 2, 4), _NO_SCALES),
        ((1, 2), (2, 14, 26), (3, 46, 22), _NO_SCALES),  # in FLOAT some coordinates cross a pixel's edge
        ((1, 2), (2, 16, 32), (2, 20, 80), (1, 1.25, 2.5)),
        *(((1, 2), (1, 2, old), (2, 3, new), _NO_SCALES) for old, new in ((16, 17), (65, 64), (127, 257), (256, 129))),
        *(((1, channels), (2, 3, 4), (3, 5, 6), _NO_SCALES) for channels in (1, 16, 33)),
    ],
    [
        ((2, 4), (2, 20, 24), (3, 40, 48), _NO_SCALES),
        ((1, 1), (1, 2, 4099), (1, 3, 6148), (1, 1.5, 1.5)),
        ((515, 2), (1, 2, 3), (2, 3, 2), _NO_SCALES),
        ((1, 2), (2, 129, 67), (1, 33, 31), _NO_SCALES),
    ],
    [((4, 32), (2, 64, 64), (4, 128, 128), (2, 2, 2))],
    [((2, 3), _VOLUME, (4, 8, 0), _NO_SCALES)],
)


def _with_extents(x: Tensor, extents: Sequence[int]) -> Shape:
    axes = spatial_axes(len(x.shape), x.format)
    shape = (*x.shape[: axes.start], *extents, *x.shape[axes.stop :])
    return InFormat(shape, x.format) if axes.start == 1 else shape


def _scaled_extents(extent: int, scale: float) -> set[int]:
    """Some prototypes take the scale as a FLOAT."""
    stated(isfinite(scale))
    return {floor(extent * scale), floor(extent * float(np.float32(scale)))}


class _Prototype(NamedTuple):
    """self or its gradient, outputSize, inputSize for a gradient, alignCorners for a blend, then the scales."""

    method: Nearest | Blend
    axes: int
    back: bool = False
    channels_last: bool = False  # the page lists that format
    size_in_format: bool = False  # inputSize is ordered as the format is; otherwise its channels come second
    takes_scales: bool = True
    no_scale: float = 0  # what the samples pass for a scale that is not given
    empty: bool = False  # the page allows an empty batch

    def _named(self, rest: Sequence[Any]) -> tuple[Shape, bool, Sequence[float]]:
        """inputSize, alignCorners and the scales, from the inputs after outputSize."""
        corners = isinstance(self.method, Blend) and rest[self.back]
        return rest[0] if self.back else (), corners, rest[-self.axes :] if self.takes_scales else (0,) * self.axes

    def _old_extents(self, shape: Shape, format: str, size: Shape) -> Shape:
        axes = spatial_axes(len(shape), format if self.size_in_format or not self.back else "ND")
        return (size if self.back else shape)[axes.start : axes.stop]

    def shape(self, x: Tensor, target: Shape, *rest: Any) -> Shape:
        size, _, scales = self._named(rest)
        need(len(x.shape) == self.axes + 2, "the input has the wrong rank")
        need(len(target) == self.axes and min(target) > 0, "outputSize is not a positive extent for each axis")
        source = self._old_extents(x.shape, x.format, size)
        if self.back:
            need(len(size) == len(x.shape) and min(source) > 0, "inputSize is no shape of an image")
            need(x.shape == _with_extents(x, target), "the gradient lacks the extents in outputSize")
            due = _with_extents(x, source)
            if x.format in CHANNELS_LAST.values() and not self.size_in_format:
                due = (due[0], due[-1], *source)
            need(size == due, "the gradient and inputSize differ in batch or channels")
        stated(all(source))
        for old, new, scale in zip(source, target, scales, strict=True):
            need(scale <= 0 or new in _scaled_extents(old, scale), "outputSize does not follow from the scales")
        return _with_extents(x, source if self.back else target)

    def formula(self, reread: Callable[[Stretch], Stretch] = lambda stretch: stretch) -> Formula:
        def reference(format: str, x: Array, target: Shape, *rest: Any, dtypes: Dtypes) -> Any:
            size, corners, scales = self._named(rest)
            axes = zip(
                spatial_axes(x.ndim, format), self._old_extents(x.shape, format, size), target, scales, strict=True
            )
            stretches = {axis: reread(Stretch(old, new, scale, corners)) for axis, old, new, scale in axes}
            return (self.method.backward if self.back else self.method.forward)(x, stretches, dtypes.compute)

        return reference

    def in_torch(self, name: str) -> Formula:
        def second_opinion(t: Any, x: Any, target: Shape, *rest: Any, call: Call) -> Any:
            (size, corners, scales), last = self._named(rest), first_format(call) in CHANNELS_LAST.values()
            if size and last and self.size_in_format:
                size = (size[0], size[-1], *size[1:-1])
            answer = getattr(t.ops.aten, name + "_backward" * self.back).default(
                widened(t, x.movedim(-1, 1) if last else x).contiguous(),
                target,
                *[size] * self.back,
                *[corners] * isinstance(self.method, Blend),
                *(scale if scale > 0 else None for scale in scales),
            )
            answer = answer.movedim(1, -1) if last else answer
            return answer if x.is_floating_point() else answer.to(x.dtype)

        return second_opinion

    def call(
        self, batch: Shape, source: Shape, target: Shape, scales: Sequence[float] | None, *, last: bool = False
    ) -> Inputs:
        def shape(extents: Shape, last: bool) -> Shape:
            own = extents[-self.axes :]
            return InFormat((batch[0], *own, batch[1]), CHANNELS_LAST[self.axes + 2]) if last else (*batch, *own)

        return (
            shape(target if self.back else source, last),
            target[-self.axes :],
            *[tuple(shape(source, last and self.size_in_format))] * self.back,
            *[...] * isinstance(self.method, Blend),
            *[float(scale) for scale in (scales or (self.no_scale,) * 3)[-self.axes :]] * self.takes_scales,
        )

    def calls(self) -> Calls:
        calls = _SIZES.each(self.call)
        x, target, *rest = calls.smoke[0]
        standard = [self.call(*sizes, last=True) for sizes in _SIZES.smoke[1:] if self.channels_last]
        standard += [self.call((0, 3), _VOLUME, _LARGER, _NO_SCALES)] * self.empty
        wrong = [(x, (*target, 2), *rest)] + [self.call((2, 3), _VOLUME, _LARGER, (3, 3, 3))] * self.takes_scales
        if self.back:
            wrong += [(x, target, size, *rest[1:]) for size in (rest[0][1:], (*rest[0][:-1], 0))]
        return calls._replace(
            smoke=[*calls.smoke, *[self.call(*_SIZES.smoke[0], last=True) for _ in range(self.channels_last)]],
            standard=[*calls.standard, *standard],
            wrong=[*calls.wrong, *wrong],
        )


def _by_extents(stretch: Stretch) -> Stretch:
    return stretch._replace(scale=0)


def _by_extents_if_kept(stretch: Stretch) -> Stretch:
    return _by_extents(stretch) if stretch.target == stretch.source else stretch


def _by_extents_if_kept_or_doubled(stretch: Stretch) -> Stretch:
    return _by_extents(stretch) if stretch.target == 2 * stretch.source else _by_extents_if_kept(stretch)


def _upsample(name: str, torch: str, prototype: _Prototype, calls: Calls | None = None, **fields: Any) -> Operator:
    method, readings = prototype.method, dict[str, Formula]()
    if isinstance(method, Nearest) and prototype.takes_scales:
        # These pages call both the argument and the ratio of the extents the scale.
        readings = {
            "scale-from-extents": prototype.formula(_by_extents),
            "simple-scales-from-extents": prototype.formula(_by_extents_if_kept_or_doubled),
        }
    elif isinstance(method, Blend) and method.antialias:
        # These give the step for aligned corners, and not the first pixel's place.
        readings = {"first-pixel-from-edge": prototype._replace(method=method._replace(from_edge=True)).formula()}
    fields.setdefault("readings", tuple(readings))
    kind = CostlyInAnyFormat if prototype.back and prototype.axes == 3 else InAnyFormat
    before_scales = 2 + prototype.back + isinstance(method, Blend)
    hints = (*[Input()] * before_scales, *[coefficient(prototype.no_scale)] * prototype.axes * prototype.takes_scales)
    return Operator(
        (f"Upsample{name}",),
        prototype.formula(),
        prototype.in_torch(torch),
        Traits(hints, exact=isinstance(method, Nearest) and not prototype.back),
        variants={"scale-from-extents": prototype.formula(_by_extents)} | readings,
        family=kind("resample", prototype.shape, calls or prototype.calls()),
        **fields,
    )


def _resized_shape(x: Tensor, scales: Sequence[float], mode: str) -> Shape:
    need(mode in ("nearest", "bilinear"), "mode is neither nearest nor bilinear")
    need(len(x.shape) == len(scales) == 4, "self or scales does not have 4 axes")
    axes = spatial_axes(4, x.format)
    need(all(scale == 1 for axis, scale in enumerate(scales) if axis not in axes), "batch or channels are scaled")
    extents = [_scaled_extents(x.shape[axis], scales[axis]) for axis in axes]
    stated(all(len(each) == 1 and min(each) > 0 for each in extents))
    return _with_extents(x, [min(each) for each in extents])


def _resized(by_scales: bool, nearest: Nearest, corners: bool) -> Formula:
    def reference(format: str, x: Array, scales: Sequence[float], mode: str, *, dtypes: Dtypes) -> Any:
        stretches = {
            axis: Stretch(old, floor(old * scales[axis]), scales[axis] * by_scales, corners and mode == "bilinear")
            for axis, old in enumerate(x.shape)
            if axis in spatial_axes(4, format)
        }
        answer = (nearest if mode == "nearest" else _LINEAR).forward(x, stretches, dtypes.compute)
        return Partial(answer, exact=True) if isinstance(answer, np.ndarray) else answer

    return reference


def _torch_resized(t: Any, x: Any, scales: Sequence[float], mode: str, *, call: Call) -> Any:
    order, back = ((0, 3, 1, 2), (0, 2, 3, 1)) if first_format(call) == "NHWC" else ((0, 1, 2, 3),) * 2
    factors = [scales[axis] for axis in order[2:]]
    image = widened(t, x.permute(order))
    return t.nn.functional.interpolate(image, None, factors, mode, recompute_scale_factor=True).permute(back)


_IMAGE = (2, 3, 5, 7)
_RESIZES = Calls(
    [(_IMAGE, (1, 1, 2, 3)), ((1, 17, 8, 12), (1, 1, 0.5, 1.25)), ((3, 2, 9, 67), (1, 1, 1.5, 0.375))],
    [
        *((_IMAGE, (1, 1, *scales)) for scales in ((1, 1), (0.25, 0.25), (1, 2))),
        *(((1, 2, 2, width), (1, 1, 1.5, 2)) for width in (1, 16, 65, 129)),
        (InFormat((2, 5, 7, 3), "NHWC"), (1, 2, 3, 1)),
    ],
    [((2, 8, 20, 24), (1, 1, 2, 2)), ((1, 1, 3, 4099), (1, 1, 2, 1.5))],
    [((4, 32, 64, 64), (1, 1, 2, 2))],
    [(_IMAGE, (1, 1, 2)), (_IMAGE, (1, 1, 2, 2), "cubic")],
).each(lambda x, scales, *mode: (x, tuple(map(float, scales)), *mode))
# The page names the modes, and does not say where their samples lie.
_RESIZE_READINGS = {
    "scale-as-given": _resized(True, _FLOOR, False),
    "centres-or-corners": _resized(False, _CENTRE, True),
    "centres-or-corners-as-given": _resized(True, _CENTRE, True),
}


def _pair(name: str, torch: str, forward: _Prototype, gradient: str = "Backward", **changes: Any) -> list[Operator]:
    backward = forward._replace(back=True, **changes)
    return [_upsample(name, torch, forward), _upsample(name + gradient, torch, backward)]


_BILINEAR = _Prototype(_LINEAR, 2, channels_last=True)
# The first call settles the dtypes, and DOUBLE is documented only with channels last.
_BILINEAR_CALLS = _BILINEAR.calls()._replace(smoke=_BILINEAR.calls().smoke[::-1])
_LINEAR_GRADIENT = _Prototype(_LINEAR, 1, back=True)
# Its output is documented only as NCL, and the gradient must have the same format.
_LINEAR_GRADIENT_CALLS = _LINEAR_GRADIENT.calls().each(lambda x, *rest: (InFormat(x, "NCL"), *rest))
_NEAREST_2D = _Prototype(_FLOOR, 2, channels_last=True, empty=True)
_FROM_EXTENTS = ("scale-from-extents",)

OPERATORS = (
    _upsample("Nearest1d", "upsample_nearest1d", _Prototype(_FLOOR, 1, takes_scales=False)),
    _upsample("Nearest1dV2", "upsample_nearest1d", _Prototype(_FLOOR, 1)),
    _upsample("Nearest1dBackward", "upsample_nearest1d", _Prototype(_FLOOR, 1, back=True, empty=True)),
    _upsample("Nearest2d", "upsample_nearest2d", _NEAREST_2D._replace(takes_scales=False, empty=False)),
    _upsample("Nearest2dV2", "upsample_nearest2d", _NEAREST_2D),
    _upsample("Nearest2dBackward", "upsample_nearest2d", _NEAREST_2D._replace(back=True, size_in_format=True)),
    # The gradient's table orders inputSize as the format. Its formula and its error list put the channels second.
    *_pair("Nearest3d", "upsample_nearest3d", _Prototype(_FLOOR, 3, channels_last=True)),
    *_pair("NearestExact1d", "_upsample_nearest_exact1d", _Prototype(_CENTRE, 1)),
    *_pair(
        "NearestExact2d",
        "_upsample_nearest_exact2d",
        _NEAREST_2D._replace(method=_CENTRE),
        channels_last=False,
        empty=False,
    ),
    *_pair("NearestExact3d", "_upsample_nearest_exact3d", _Prototype(_CENTRE, 3, channels_last=True)),
    _upsample("Linear1d", "upsample_linear1d", _Prototype(_LINEAR, 1, no_scale=-1)),
    _upsample("Linear1dBackward", "upsample_linear1d", _LINEAR_GRADIENT, _LINEAR_GRADIENT_CALLS),
    _upsample("Bilinear2d", "upsample_bilinear2d", _BILINEAR, _BILINEAR_CALLS),
    # The page of V2 says that this version does not use the scales.
    _upsample("Bilinear2dBackward", "upsample_bilinear2d", _BILINEAR._replace(back=True), readings=_FROM_EXTENTS),
    _upsample("Bilinear2dBackwardV2", "upsample_bilinear2d", _BILINEAR._replace(back=True)),
    *_pair("Trilinear3d", "upsample_trilinear3d", _Prototype(_LINEAR, 3, channels_last=True)),
    *_pair("Bicubic2d", "upsample_bicubic2d", _Prototype(_CUBIC, 2, channels_last=True), size_in_format=True),
    *_pair("Bilinear2dAA", "_upsample_bilinear2d_aa", _Prototype(_SMOOTH_LINEAR, 2)),
    *_pair("Bicubic2dAA", "_upsample_bicubic2d_aa", _Prototype(_SMOOTH_CUBIC, 2, empty=True), "Grad", empty=False),
    Operator(
        ("Resize",),
        _resized(False, _FLOOR, False),
        _torch_resized,
        arithmetic(Input(), Input(), Input(texts=("nearest", "bilinear"))),
        variants=_RESIZE_READINGS,
        readings=tuple(_RESIZE_READINGS),
        family=InAnyFormat("resample", _resized_shape, _RESIZES),
    ),
)
