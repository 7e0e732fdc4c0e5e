"""Products of matrices, with batches that broadcast."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import prod

import numpy as np

from aclnn_cts.cases.families.described import Described, need, stated
from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, Shapes, tensor_inputs
from aclnn_cts.cases.families.kernels import lined_up, shaped, with_transposes
from aclnn_cts.cases.families.rows import along_rows, rows_of
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.rules import required
from aclnn_cts.cases.specs.spec import Rule, Spec

_ALLOW_LOWER_PRECISION, _USE_FLOAT16 = 1, 2  # values of cubeMathType
_WITHOUT_HF32 = ("910", "310p")
# On this grid, ordinary products add up exactly in float64, so the reference is the same in whatever order BLAS sums.
_GRID = 2.0**14
_MOST_VARIANCE = 36**2  # BFLOAT16 holds every whole number up to 256, which is seven deviations
AROUND_TILES = (15, 16, 17, 127, 128, 129, 255, 256, 257)
_BATCHED: tuple[tuple[Shape, Shape], ...] = (
    *(((7,), (7,)), ((7,), (7, 5)), ((3, 7), (7,)), ((7,), (2, 7, 5)), ((2, 3, 7), (7,))),
    *(((2, 3, 7), (7, 5)), ((3, 7), (2, 7, 5)), ((1, 3, 7), (4, 7, 5)), ((2, 1, 3, 7), (3, 7, 5))),
    *(((2, 1, 3, 1, 3, 7), (1, 2, 1, 2, 7, 5)), ((49, 17, 33), (49, 33, 17))),
    *(((0, 7), (7, 5)), ((3, 7), (7, 0)), ((3, 0), (0, 5)), ((0, 3, 7), (0, 7, 5))),
    *(((1, 7), (7, 5)), ((3, 7), (7, 1)), ((3, 1), (1, 5)), ((1, 1), (1, 1))),
)
_MISFITS: tuple[tuple[Shape, Shape], ...] = (
    *(((3, 7), (6, 5)), ((7,), (6,)), ((2, 3, 7), (3, 7, 5)), ((), (7, 5))),
    ((1, 1, 1, 1, 2, 3, 7), (7, 5)),
)


def _cube_dtypes(spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
    """A mode lets FLOAT be lowered. Nothing obliges a kernel to lose the digits."""
    mode = args.get(spec.named("cubemathtype"))
    lowered = mode == _USE_FLOAT16 or (mode == _ALLOW_LOWER_PRECISION and product in _WITHOUT_HF32)
    return ("FLOAT16", promoted) if lowered and promoted == "FLOAT" else (promoted,)


def _on_grid(values: Array) -> Array:
    if values.dtype.kind in "iubc" or values.dtype.names:
        return values
    return np.asarray(np.rint(values.astype(np.float64) * _GRID) / _GRID)


def signs_for(terms: int) -> tuple[float, ...]:
    """-1 and 1, with so many zeros that a sum of `terms` of them nearly always stays a whole number in BFLOAT16."""
    return (-1.0, 1.0) * 4 + (0.0,) * max(-(-8 * terms // _MOST_VARIANCE) - 8, 0)


def _large_factor(family: Family, spec: Spec, args: Args, name: str, operands: Sequence[str]) -> tuple[float, ...]:
    """The zeros go into the larger factor, so that each element of the other still counts in many sums."""
    if name != max(operands[-2:], key=lambda each: args[each].size):
        return signs_for(1) if name in operands else ()
    return signs_for(family.operations(spec, args) // max(2 * args[spec.outputs[0].name].size, 1))


def product_shape(left: Shape, right: Shape) -> Shape:
    stated(left and right)
    need(left[-1] == right[-min(len(right), 2)], "the factors differ on the axis that is summed")
    batch = broadcast((left[:-2], right[:-2]))
    need(batch is not None, "the batches do not broadcast")
    return (*(batch or ()), *left[-2:-1], *right[1:][-1:])


def product_operations(left: Tensor, right: Tensor) -> int:
    return 2 * prod(product_shape(left.shape, right.shape)) * left.shape[-1]


class Matmul(Family):
    """The first two tensors are multiplied. One of rank 1 is a row on the left and a column on the right."""

    name = "matmul"
    main_kernels = "MatMul|Gemm"

    def misfit(self, spec: Spec) -> str:
        return super().misfit(spec) if len(spec.input_tensors) == 2 else "it must take two tensors"

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return tuple(tensor_inputs(spec))

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        least_rank, _ = spec.outputs[0].rank or (0, 0)  # decides the shape of a product of two vectors
        return [product_shape(*(args[name].shape for name in tensor_inputs(spec))) or (1,) * least_rank]

    def _sample(self, spec: Spec, *shapes: Shape) -> dict[str, Shape]:
        return dict(zip(tensor_inputs(spec), shapes, strict=True))

    def _product(self, spec: Spec, m: int, k: int, n: int) -> dict[str, Shape]:
        return self._sample(spec, (m, k), (k, n))

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from (Sample(self._product(spec, *extents), "smoke") for extents in ((3, 7, 5), (17, 67, 33)))
        yield Sample(self._sample(spec, (2, 3, 7), (2, 7, 5)), "smoke")
        yield Sample(self._product(spec, 24, 5, 17), recipes=("specials",))
        yield from (Sample(self._sample(spec, *shapes)) for shapes in _BATCHED)
        for extent in AROUND_TILES:
            for extents in ((extent, 19, 5), (3, extent, 5), (3, 19, extent)):
                yield Sample(self._product(spec, *extents))
        for extents in ((3, 2049, 5), (2, 16385, 3), (1, 1024, 257), (4099, 3, 2), (129, 257, 131)):
            yield Sample(self._product(spec, *extents), large=True)
        for extents in ((1, 65537, 2), (513, 513, 513), (70001, 2, 3), (12, 2048, 1280)):
            yield Sample(self._product(spec, *extents), "nightly", large=True)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        for shapes in (((2, 3, 5, 19), (2, 3, 19, 17)), ((3, 16, 64), (3, 64, 32)), ((4, 4099), (4099, 5))):
            yield Sample(self._sample(spec, *shapes))
        for left, right in (((5, 67, 259), (5, 259, 35)), ((3, 43, 131), (131, 259)), ((128, 512), (512, 256))):
            yield Sample(self._sample(spec, left, right), large=True)

    def growing_axes(self) -> slice:
        return slice(-2, None)

    def operations(self, spec: Spec, args: Args) -> int:
        return product_operations(*(args[name] for name in tensor_inputs(spec)))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        return (Sample(self._sample(spec, *shapes)) for shapes in _MISFITS)

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        left, right = tensor_inputs(spec)
        inner = f"{left}.shape[-1] != {right}.shape[-min({right}.rank, 2)]"
        yield required(spec, "shape", inner, f"{left} and {right} differ on the axis that is summed")
        batches = f"not broadcastable({left}.shape[:-2], {right}.shape[:-2])"
        yield required(spec, "broadcast", batches, "the batches do not broadcast")

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        return _cube_dtypes(spec, args, promoted, product)

    def large_values(self, spec: Spec, args: Args, name: str) -> Sequence[float]:
        return _large_factor(self, spec, args, name, tensor_inputs(spec))

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        return with_transposes(lined_up(spec, kernel), *tensor_inputs(spec))

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("wide",)

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        if filling.recipe == "wide":
            # The operands take turns along the summed axis, since no accumulator holds a product of two wide numbers.
            shape, right = filling.ordinary.shape, filling.name == tensor_inputs(spec)[1]
            axes = (max(len(shape) - 1 - right, 0),)
            return along_rows(filling._replace(chance=filling.chance + (rows_of(shape, axes).place + right) % 2), axes)
        return _on_grid(filling.ordinary)


class OnCubes(Described):
    """Sums of products, which `cubeMathType` may lower."""

    main_kernels = "MatMul|Gemm|Conv"

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        if self.kernels or self.name != Matmul.name or len(self.promoted) < 2:
            return super().from_kernel(spec, kernel)
        *addend, left, right = (spec.inputs[position].name for position in self.promoted[-3:])
        # A kernel takes its bias last. Without one, another kernel added a whole tensor.
        slots = dict(zip((left, right, *addend), shaped((*kernel.inputs, *kernel.outputs)), strict=False))
        return with_transposes(chain([slots] * (len(slots) == 3), lined_up(spec, kernel)), left, right)

    def growing_axes(self) -> slice:
        return slice(-2, None) if self.name == Matmul.name else slice(2)

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        return _cube_dtypes(spec, args, promoted, product)

    def large_values(self, spec: Spec, args: Args, name: str) -> Sequence[float]:
        return _large_factor(self, spec, args, name, [spec.inputs[position].name for position in self.promoted])

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        return _on_grid(super().data(spec, args, filling))
