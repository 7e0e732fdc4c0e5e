"""The calls that prepare a weight: into tiles, out of them, or two elements to a byte."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, modelled, need, stated
from aclnn_cts.cases.families.family import Args, Filling, Sample, Shapes
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import TILE_ROWS, Shape, Tensor
from aclnn_cts.cases.model.convert import computable, convert
from aclnn_cts.cases.model.dtypes import BITS, NUMPY, PUBLIC_FORMATS, Array
from aclnn_cts.cases.model.layouts import laid, lay_out
from aclnn_cts.cases.model.storage import packed, to_words
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, coefficient, composed
from aclnn_cts.oracles.operators.formats.weights import has_usual_tiles

_CARRIED = {"INT32": "INT4", "FLOAT": "FLOAT4_E2M1"}
_IN_A_WORD = 8
_FLOAT4_SIZES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _cast_shape(source: Tensor) -> Shape:
    """Enumeration sends a plain matrix into tiles, and one in tiles out of them."""
    return source.shape if source.tiled else laid("nz", *source.shape)


@dataclass(frozen=True, eq=False)
class _FormatCast(Described):
    on_950: bool = False

    def on(self, product: str) -> "_FormatCast":
        return replace(self, on_950=product == "950")

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        source, target = args["srcTensor"], args["dstTensor"]
        for tensor in filter(None, (source, target)):
            modelled(tensor.format in (*PUBLIC_FORMATS, "FRACTAL_NZ"), "a private format other than FRACTAL_NZ")
            stated(tensor.size and not tensor.offset and (tensor.format != "FRACTAL_NZ" or has_usual_tiles(tensor)))
            stated(BITS[tensor.dtype] > 4 or tensor.shape[-1] % 2 == 0)
        stated(target is None or source.tiled != target.tiled)
        if self.on_950 and spec.release == "9.0.0":  # that page has no way back, and other tiles for 4 bits
            stated(not source.tiled and BITS[source.dtype] > 4)
        return super().output_shapes(spec, args)


def _in_place_shape(weight: Tensor) -> Shape:
    """The storage must have the size that aclnnCalculateMatmulWeightSizeV2 gives."""
    room = lay_out(weight.dtype, weight.shape, "nz").storage_size
    stated(weight.storage_size >= room and not weight.strided and not weight.offset)
    modelled(
        room == weight.size, "a weight whose tiles need padding, which is judged through the products that take it"
    )
    return weight.shape


def _in_place(weight: Array, *, dtypes: Dtypes) -> Array:
    """The view that was described now shows the storage in the order of its tiles."""
    tensor = lay_out(dtypes.output, weight.shape, "nz")
    return computable(packed(tensor, convert(weight, tensor.dtype)).view(NUMPY[tensor.dtype])).reshape(weight.shape)


@composed
def _torch_in_place(t: Any, weight: Any) -> Any:
    return t.stack(weight.split(32 // weight.element_size(), -1), -3).reshape(weight.shape)


def _filter_shape(weight: Tensor, transposed: bool, groups: int) -> Shape:
    whole = groups == 1 and all(extent % TILE_ROWS == 0 for extent in weight.shape[:2])
    modelled(whole or not weight.size, "a weight whose private form is larger than itself")
    return weight.shape


def _filter(weight: Array, *_: object) -> AnyOf:
    """No page gives the order of the private format, but every element must be there."""
    halves = convert(weight, "FLOAT16")
    wanted = np.sort(halves, axis=None)

    def allows(given: Array) -> Array:
        return np.full(given.shape, np.array_equal(np.sort(given, axis=None), wanted, equal_nan=True))

    return AnyOf(halves, allows)


@dataclass(frozen=True, eq=False)
class _Packing(Described):
    tiles: str = "nz"

    needs_executor = False  # it packs on the host, in its first phase

    def on(self, product: str) -> "_Packing":
        return replace(self, tiles="nz8b") if product == "950" else self

    def samples(self, spec: Spec) -> Iterator[Sample]:
        """The page gives tiles for matrices alone."""
        for sample in super().samples(spec):
            yield sample
            if len(sample.args["weight"]) == 2:
                yield sample._replace(args={**sample.args, "weightInt4Pack": self.tiles})

    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        return {"weightInt4Pack": typing["weightInt4Pack"]}

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        weight, out = args["weight"], args["weightInt4Pack"]
        need(weight.size, "weight is empty")
        need(
            out.dtype in (weight.dtype, _CARRIED.get(weight.dtype)), "the output does not hold weight's kind of number"
        )
        words = out.dtype in _CARRIED
        need(weight.shape[-1] % (_IN_A_WORD if words else 2) == 0, "a row does not fill whole elements of the output")
        stated(not weight.offset and not out.offset)
        if out.format == "FRACTAL_NZ":
            need(out.tiled, "the output's storage is not its shape in tiles")
            stated(len(out.shape) == 2 and out.storage_dims == lay_out(out.dtype, out.shape, self.tiles).storage_dims)
        return [self.shapes(weight, words)]

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        code = (filling.chance * 16).astype(np.int64)
        if args["weight"].dtype != "FLOAT":
            return code - 8
        return np.asarray(np.array(_FLOAT4_SIZES)[code % 8] * np.where(code < 8, 1, -1))


def _pack(weight: Array, *, dtypes: Dtypes) -> Array:
    narrow = convert(weight, _CARRIED[dtypes.compute])
    if (computable(narrow) != weight).any():
        raise LeftOpen("weight holds a number that 4 bits do not")
    return to_words(narrow.view(np.uint8)).view(weight.dtype) if dtypes.output in _CARRIED else weight


@composed
def _torch_pack(t: Any, weight: Any, *, dtypes: tuple[str, ...]) -> Any:
    if dtypes[1] not in _CARRIED:
        return weight
    codes = weight
    if weight.is_floating_point():
        codes = t.bucketize(weight.abs().contiguous(), t.tensor(_FLOAT4_SIZES)) + 8 * weight.signbit()
    nibbles = codes.long().remainder(16).unflatten(-1, (-1, _IN_A_WORD))
    return (nibbles * 16 ** t.arange(_IN_A_WORD)).sum(-1).int().view(weight.dtype)


def _of_one(*levels: list[Shape]) -> Calls:
    return Calls(*([(shape,) for shape in shapes] for shapes in levels))


_INTO_TILES = _of_one(
    [(32, 64), (17, 34), (2, 19, 66)],
    [
        *((2, 2), (15, 16), (16, 14), (129, 30), (3, 130), (255, 258)),
        *((3, 16, 64), (2, 3, 5, 18), (2, 1, 2, 17, 6), (2, 1, 2, 1, 3, 34)),
    ],
    [(4099, 6), (3, 4098), (3, 130, 258)],
    [(2049, 1282)],
)
_ODD = [((rows, columns),) for rows, columns in ((17, 33), (3, 15), (5, 129))]
_CASTS = Calls(
    *(
        [*calls, *((laid("nz", *shape),) for (shape,) in calls)]
        for calls in _INTO_TILES._replace(standard=[*_INTO_TILES.standard, *_ODD])
    )
)
_WHOLE_TILES = _of_one(
    [(32, 64), (16, 96), (48, 128)],
    [(128, 64), (144, 288), (2, 32, 64), (2, 3, 16, 64), (2, 1, 2, 1, 16, 64)],
    [(4112, 64), (16, 4128)],
    [(2048, 1280)],
)
_FILTERS = Calls(
    [(shape, False, 1) for shape in ((16, 16, 3, 3), (32, 16, 1, 1), (16, 48, 2, 5))],
    [(shape, False, 1) for shape in ((16, 16, 1, 1), (128, 16, 3, 1), (16, 144, 1, 3), (0, 16, 3, 3))],
    [((64, 64, 7, 7), False, 1)],
    wrong=[((16, 16, 3, 3), True, 1), ((16, 16, 3, 3), False, 0)],
)
_NIBBLES = _of_one(
    [(16, 64), (17, 72), (2, 3, 16), (3, 8), (33, 136)],
    [(1, 8), (3, 2), (5, 66), (15, 56), (129, 136), (3, 264), (3, 17, 24)],
    [(4099, 8), (3, 4104)],
    [(2048, 1280)],
    [(3, 7), (0, 8)],
)

_CONVERTED = Traits(result="converted")
OPERATORS = (
    Operator(
        ("NpuFormatCast",),
        lambda source: source,
        lambda t, source: source.clone(),
        family=_FormatCast("format", _cast_shape, _CASTS, small_dtypes=True),
    ),
    Operator(
        ("TransMatmulWeight",), _in_place, _torch_in_place, family=Described("format", _in_place_shape, _WHOLE_TILES)
    ),
    Operator(
        ("TransConvolutionWeight",),
        _filter,
        composed(lambda t, weight, *_: weight.permute(1, 2, 3, 0).half().reshape(weight.shape)),
        Traits((Input(), coefficient(0), coefficient(1))),
        family=Described("format", _filter_shape, _FILTERS),
        depth="properties",
    ),
    Operator(
        ("ConvertWeightToINT4Pack",),
        _pack,
        _torch_pack,
        _CONVERTED,
        family=_Packing(
            "format",
            lambda weight, words: (*weight.shape[:-1], weight.shape[-1] // (_IN_A_WORD if words else 1)),
            _NIBBLES,
            small_dtypes=True,
        ),
    ),
)
