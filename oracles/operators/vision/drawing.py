"""Images that are put together: from layers, from windows and from triangles."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Between, Sum, is_whole, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    Hazard,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    composed,
)
from aclnn_cts.oracles.operators.layers.windows import Window
from aclnn_cts.oracles.operators.vision.families import (
    WithPositions,
    as_held,
)
from aclnn_cts.oracles.operators.vision.stencils import chosen, roundoff, weighed

_X = Input()


def _blended(front: Array, share: Array, back: Array | int, compute: str) -> Sum | Between:
    """The share, two products and two sums may be rounded to FLOAT16. No page says how the result becomes whole."""
    values, size = front * share + back * (1 - share), np.abs(front * share) + np.abs(back) * (1 + np.abs(share))
    if compute == "FLOAT16":
        return with_narrow_steps(Sum(values, size, 3, open=~np.isfinite(size)), 3, size, compute)
    error = 3 * roundoff("FLOAT16") * size * (share != 0)  # a full alpha is still multiplied and divided
    unsettled = ~((values >= 0) & (values <= 255))
    low, high = np.floor(values - error), np.ceil(values + error)
    nearest, low, high = (np.clip(np.nan_to_num(each), 0, 255) for each in (np.rint(values), low, high))
    return Between(nearest, low, high, unsettled)


def _torch_blended(t: Any, front: Any, share: Any, back: Any) -> Any:
    blend = t.lerp(back.double(), front.double(), share.double())
    return (blend if front.is_floating_point() else blend.round()).to(front.dtype)


def _layers_shape(front: Tensor, share: Tensor, back: Tensor, channels: Shape = (3,)) -> Shape:
    stated(len(front.shape) == len(share.shape) == len(back.shape) == 3)
    need(front.shape[2] in channels and share.shape[2] == 1, "an image or its mask has the wrong number of channels")
    stated(front.shape == back.shape and front.size)
    need(all(own in (1, extent) for own, extent in zip(share.shape, front.shape, strict=True)), "the mask does not fit")
    return front.shape


def _intensities(filling: Filling, *_: Any) -> Array:
    """Bytes from the whole range, its ends above all."""
    return (
        np.clip(np.floor(filling.chance * 288) - 16, 0, 255) if filling.ordinary.dtype == np.uint8 else filling.ordinary
    )


_PICTURES = Calls(
    [(5, 7), (3, 67), (16, 16)], [(1, 1), *((2, width) for width in (15, 32, 129, 257))], [(121, 163)], [(1080, 1920)]
).each(lambda *extents: ((*extents, 3), (*extents, 1)))
_COLOURS = _PICTURES._replace(wrong=[((5, 7, 4), (5, 7, 1)), ((5, 7, 3), (5, 7, 2))])
_BACKGROUNDS = _PICTURES._replace(
    standard=[*_PICTURES.standard, *[((*extents, 1),) * 2 for extents in ((5, 7), (33, 67))]]
)


def _folded_shape(
    columns: Tensor, extents: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Shape:
    window = Window(kernel, stride, padding, padding, dilation)
    window.check(2)
    need(len(extents) == 2 and min(*extents, *kernel) > 0, "inputSize or kernelSize is not two positive numbers")
    need(len(columns.shape) in (2, 3), "gradOutput does not have 2 or 3 axes")
    stated(min(window.positions(extents)) > 0)
    channels, rest = divmod(columns.shape[-2], prod(kernel))
    need(not rest and columns.shape[-1] == prod(window.positions(extents)), "gradOutput does not hold these windows")
    return (*columns.shape[:-2], channels, *extents)


def _folded(columns: Array, extents: Shape, kernel: Shape, *rest: Shape, dtypes: Dtypes) -> Sum:
    (dilation, padding, stride), planes = rest, (*columns.shape[:-2], columns.shape[-2] // prod(kernel))
    window = Window(kernel, stride, padding, padding, dilation)
    positions = window.positions(extents)
    # Each window's rows and columns in the image.
    rows, across = (
        np.arange(size)[:, None] * gap + np.arange(count) * step - side
        for size, gap, count, step, side in zip(kernel, dilation, positions, stride, padding, strict=True)
    )
    rows, across = rows[:, None, :, None], across[None, :, None, :]
    inside = (rows >= 0) & (rows < extents[0]) & (across >= 0) & (across < extents[1])
    stencil = chosen(np.where(inside, rows * extents[1] + across, -1)).stencil(prod(extents)).transposed
    total = weighed(columns.reshape(prod(planes), inside.size), {1: stencil}, adds_only=True)
    total = total.moved(lambda each: each.reshape(*planes, *extents))
    return total.as_sum(dtypes.compute, total.terms, is_whole(columns))


def _columns_call(
    x: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape = (1, 1)
) -> tuple[Shape, ...]:
    positions = Window(kernel, stride, padding, padding, dilation).positions(x[-2:])
    return (*x[:-3], x[-3] * prod(kernel), prod(positions)), x[-2:], kernel, dilation, padding, stride


_IMAGE = (2, 3, 7, 9)
_WINDOWS = Calls(
    [(_IMAGE, (3, 2), (2, 1), (1, 0)), ((3, 5, 67), (2, 3), (1, 2), (0, 1)), ((1, 17, 8, 8), (3, 3), (2, 2), (1, 1))],
    [
        *((_IMAGE, kernel, stride, (0, 0)) for kernel in ((1, 1), (2, 2), (7, 9)) for stride in ((1, 1), (3, 4))),
        *(((1, 2, 3, width), (2, 3), (1, 2), (1, 1)) for width in (15, 16, 17, 129, 257)),
        *(((1, channels, 4, 5), (2, 2), (1, 2), (0, 0)) for channels in (1, 16, 33)),
        (_IMAGE, (3, 2), (1, 2), (3, 1), (2, 3)),
    ],
    [((2, 4, 29, 31), (3, 3), (1, 1), (1, 1)), ((1, 2, 33, 67), (33, 17), (1, 16), (0, 0))],
    [((8, 64, 56, 56), (3, 3), (1, 1), (1, 1))],
).each(_columns_call)
_COLUMNS, _EXTENTS, *_FIELDS = _WINDOWS.smoke[0]
_WINDOWS = _WINDOWS._replace(
    wrong=[(_COLUMNS, _EXTENTS, *_FIELDS[:at], bad, *_FIELDS[at + 1 :]) for at in range(4) for bad in ((-1, 1), (1,))]
)


def _shares(corners: Array, x: Array, y: Array, reach: float) -> tuple[Array, Array]:
    """The barycentric coordinates of points, and how far FLOAT may move them if no coordinate is beyond `reach`."""
    (x1, y1), (x2, y2), x, y = *(corners[1:, :2] - corners[0, :2]), x - corners[0, 0], y - corners[0, 1]
    area, span = x2 * y1 - x1 * y2, np.ptp(corners[:, :2], 0).sum() + 1
    beta, gamma = (x2 * y - x * y2) / area, (x * y1 - x1 * y) / area
    shares = np.stack([1 - beta - gamma, beta, gamma], -1)
    return shares, 32 * roundoff("FLOAT") * reach * span / abs(area) * np.abs(shares).sum(-1)


def _rasterised(first_face: int) -> Formula:
    def reference(vertices: Array, faces: Array, _: Any, width: int, height: int, *unused: Any) -> tuple[Partial, Sum]:
        """Open are the pixels that no face covers, and those whose face rounding decides."""
        if ((faces < 0) | (faces >= len(vertices))).any():
            raise Hazard("a face names a vertex that does not exist")
        if not (np.isfinite(vertices).all() and (vertices[:, 3] > np.abs(vertices[:, 2])).all()):
            raise LeftOpen("a vertex is not finite, or lies beyond the range of depths")
        screen = vertices[:, :3] / vertices[:, 3:] * [(width - 1) / 2, (height - 1) / 2, 0.49999] + [
            width / 2,
            height / 2,
            0.5,
        ]
        found, sure, shares = (
            np.zeros((height, width), int),
            np.zeros((height, width), bool),
            np.zeros((height, width, 3)),
        )
        (least, rival), error = np.full((2, height, width), np.inf), np.zeros((height, width))
        for face, corners in enumerate(screen[faces]):
            low, high = (
                np.clip(each, 0, [width, height]).astype(int)
                for each in (corners[:, :2].min(0) - 1, corners[:, :2].max(0) + 1)
            )
            box, reach = np.s_[low[1] : high[1], low[0] : high[0]], np.abs(corners).max() + max(width, height)
            rows, columns = np.mgrid[box] + 0.5
            own, play = _shares(corners, columns, rows, reach)
            near, depth = np.isfinite(play) & (own.min(-1) >= -play), own @ corners[:, 2]
            wins = near & (depth < least[box])
            beaten = np.where(wins, least[box] - 3 * error[box], np.where(near, depth - 3 * play, np.inf))
            rival[box] = np.minimum(rival[box], beaten)
            for whole, part in ((least, depth), (error, play), (sure, own.min(-1) > play), (shares, own)):
                whole[box][wins] = part[wins]
            found[box][wins] = face
        unsettled, depths = ~sure | (rival <= least + 3 * error), vertices[faces[found], 3]
        corrected = shares / depths / (shares / depths).sum(-1, keepdims=True)
        length = 4 * error * depths.max(-1) / depths.min(-1) / roundoff("FLOAT")
        total = Sum(np.nan_to_num(corrected), np.ones(shares.shape), length[..., None], open=unsettled[..., None])
        return Partial(found + first_face, unsettled), total

    return reference


@composed
def _torch_rasterised(
    t: Any, vertices: Any, faces: Any, _: Any, width: int, height: int, *unused: Any
) -> tuple[Any, Any]:
    x, y, z, w = vertices.double()[faces.long()].unbind(-1)
    corners = t.stack([(x / w + 1) * (width - 1) / 2, (y / w + 1) * (height - 1) / 2, t.ones_like(w)], 1)
    pixels = t.cartesian_prod(t.arange(height), t.arange(width), t.tensor([1]))[:, [1, 0, 2]].T.double()
    flat = t.linalg.det(corners).abs() < 1e-9
    shares = t.linalg.inv(t.where(flat[:, None, None], t.eye(3), corners)) @ pixels
    inside = (shares >= 0).all(1) & ~flat[:, None]
    found = t.where(inside, (shares * (z / w)[..., None]).sum(1), t.inf).argmin(0)
    corrected = shares[found, :, t.arange(len(found))] / w[found]
    return found.view(height, width), (corrected / corrected.sum(1, keepdim=True)).view(height, width, 3)


def _screen_shapes(
    vertices: Tensor, faces: Tensor, _: Tensor | None, width: int, height: int, *unused: Any
) -> tuple[Shape, Shape]:
    stated(
        vertices.shape[1:] == (4,) and faces.shape[1:] == (3,) and 0 < min(width, height) <= max(width, height) <= 4096
    )
    return (height, width), (height, width, 3)


def _vertices(filling: Filling, *_: Any) -> Array:
    """Some lie beside the screen."""
    w = 0.5 + 1.5 * filling.chance[:, -1:]
    return as_held(np.concatenate([(2 * filling.chance[:, :3] - 1) * [1.3, 1.3, 0.9] * w, w], 1), filling)


# Vertices, faces, width and height.
_SCENES = Calls(
    [(12, 6, 9, 7), (20, 9, 33, 16), (30, 3, 5, 17), (9, 12, 8, 8)],
    [(30, 1, 17, 17), (30, 9, 129, 3), (30, 9, 2, 65), (40, 17, 16, 16)],
    [(100, 49, 48, 33), (30, 5, 257, 129)],
    [(3000, 257, 96, 96)],
    [(12, 6, 0, 7), (12, 6, 9, 4097)],
).each(lambda vertices, faces, width, height: ((vertices, 4), (faces, 3), (7, 9), width, height, 0.0, 0))

OPERATORS = (
    Operator(
        ("BackgroundReplace",),
        lambda back, front, share, *, dtypes: _blended(front, share, back, dtypes.compute),
        composed(lambda t, back, front, share: _torch_blended(t, front, share, back)),
        arithmetic(),
        family=Described(
            "draw",
            lambda back, front, share: _layers_shape(front, share, back, (1, 3)),
            _BACKGROUNDS.each(lambda image, share: (image, image, share)),
            fills={
                0: _intensities,
                1: _intensities,
                2: lambda filling, *_: np.clip(filling.chance * 1.25 - 0.125, 0, 1),
            },
        ),
    ),
    Operator(
        ("BlendImagesCustom",),
        lambda front, alpha, back: _blended(front, alpha / 255, back, "UINT8"),
        composed(lambda t, front, alpha, back: _torch_blended(t, front, alpha / 255, back)),
        arithmetic(),
        family=Described(
            "draw",
            _layers_shape,
            _COLOURS.each(lambda image, alpha: (image, alpha, image)),
            fills=dict.fromkeys(range(3), _intensities),
        ),
    ),
    Operator(
        ("MrgbaCustom",),
        lambda image, alpha: _blended(image, alpha / 255, 0, "UINT8"),
        composed(lambda t, image, alpha: _torch_blended(t, image, alpha / 255, t.zeros(()))),
        arithmetic(),
        family=Described(
            "draw",
            lambda image, alpha: _layers_shape(image, alpha, image),
            _COLOURS,
            fills=dict.fromkeys(range(2), _intensities),
        ),
    ),
    Operator(
        ("Im2colBackward",),
        _folded,
        lambda t, columns, *window: t.nn.functional.fold(columns.float(), *window),
        arithmetic(),
        family=Described("pool", _folded_shape, _WINDOWS),
    ),
    Operator(
        ("Rasterizer",),
        _rasterised(0),
        _torch_rasterised,
        arithmetic(_X, Input("index")),
        variants={"faces-from-one": _rasterised(1)},
        family=WithPositions(
            "draw",
            _screen_shapes,
            _SCENES,
            fills={0: _vertices, 1: lambda filling, vertices, *_: np.floor(filling.chance * vertices.shape[0])},
        ),
    ),
)
