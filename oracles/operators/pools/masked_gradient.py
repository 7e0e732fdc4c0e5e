"""The gradient of a pool whose mask is in a packing of the vendor's own, which only the forward call can make."""

from collections.abc import Iterator, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Costly, Inputs, modelled, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.call import Maker
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    LeftOpen,
    Operator,
    arithmetic,
    composed,
    rounding,
    torch_gradients,
)
from aclnn_cts.oracles.operators.layers.windows import for_each_axis
from aclnn_cts.oracles.operators.moving.places import INDEX, added
from aclnn_cts.oracles.operators.pools.max_gradients import sliding_gradient_shape
from aclnn_cts.oracles.operators.pools.maxima import WithMask, mask_shape
from aclnn_cts.oracles.operators.pools.samples import sliding_gradients, undilated
from aclnn_cts.oracles.operators.pools.spans import first_maxima, located, sliding, window_of

# Different numbers that both FLOAT16 and BFLOAT16 hold.
_SIZES = np.ldexp(1 + np.arange(128) / 128, np.arange(-12, 12)[:, None]).ravel()
_LADDER = np.concatenate((-_SIZES[::-1], _SIZES))
_BELOW_A_STEP = 2.0**-26  # of any input dtype


class _AfterTheForwardCall(Costly):
    maker = Maker(
        "aclnnMaxPool2dWithMask",
        ("self", "kernelSize", "stride", "padding", "dilation", "ceilMode"),
        "gradOutput",
        "indices",
    )
    compute_dtypes = WithMask.compute_dtypes

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        modelled(args["indices"].values is None, "a mask that the case gives")
        modelled(not args["indices"].strided, "a non-contiguous mask, which the forward call is not said to write")
        return super().arguments(spec, args, inputs)


def _without_ties(filling: Filling, grad: Tensor, x: Tensor, mask: Tensor, kernel: Shape, *_: object) -> Array:
    """Each place in a window has rungs of its own, and takes one of them at random."""
    (height, width), (rows, columns) = for_each_axis(kernel), np.ix_(*map(np.arange, filling.chance.shape[-2:]))
    height, width = min(height, len(rows)), min(width, columns.size)
    area = height * width
    level = (filling.chance * (len(_LADDER) // area)).astype(np.int64)
    return np.asarray(_LADDER[(level * area + rows % height * width + columns % width) % len(_LADDER)])


def _reference(grad: Array, x: Array, mask: Array, *rest: Any, dtypes: Dtypes) -> Sum:
    if not all((each > -inf).all() for each in (grad, x)):
        raise LeftOpen("an input holds NaN or -Inf")
    spans, x = sliding(window_of(2, *rest[:4]), x.shape, rest[4]), rounding(dtypes.compute)(x)
    places, later = first_maxima(x, spans), np.linspace(0, _BELOW_A_STEP, prod(x.shape[-2:])).reshape(x.shape[-2:])
    index, inside = located(places, x.shape, spans)
    if not inside.all() or (first_maxima(x + np.maximum(np.abs(x), 1e-300) * later, spans) != places).any():
        raise LeftOpen("a window has several greatest elements, or none")
    return added(np.zeros(x.shape), np.ravel_multi_index(index, x.shape), grad, dtypes.compute)


@composed
def _torch(t: Any, grad: Any, x: Any, mask: Any, *rest: Any) -> Any:
    return torch_gradients(t, lambda image: t.nn.functional.max_pool2d(image.contiguous(), *rest), grad, x)[0]


def _masked_shape(grad: Tensor, x: Tensor, mask: Tensor, *rest: Any) -> Shape:
    need(set(rest[3]) == {1}, "a dilation is not 1")
    shape = sliding_gradient_shape(2, grad, x, mask, *rest)
    stated(mask.shape == mask_shape(grad.shape, rest[0]))  # only the forward page gives it
    return shape


def _shape_on_910(grad: Tensor, x: Tensor, *rest: Any) -> Shape:
    shape = _masked_shape(grad, x, *rest)
    modelled(x.dtype != "BFLOAT16", "a dtype that the forward call lacks on this product")
    return shape


def _masked_call(grad: Shape, x: Shape, kernel: Shape, *rest: Any) -> Inputs:
    """This page asks for a batch."""
    grad, x = ((1, *each)[-4:] for each in (grad, x))
    return grad, x, mask_shape(grad, kernel), kernel, *rest


def _masked_kernels(kernel: Kernel) -> Iterator[Inputs]:
    """The kernel's mask is in a layout of its own."""
    x, grad = shaped(kernel.inputs)[:2]
    stride = tuple(round(before / after) for before, after in zip(x.shape[-2:], grad.shape[-2:], strict=True))
    for size, padding in (((3, 3), (1, 1)), (stride, (0, 0)), ((3, 3), (0, 0))):
        yield grad, x, mask_shape(grad.shape, size), size, stride, padding, (1, 1)


OPERATORS = (
    Operator(
        ("MaxPool2dWithMaskBackward",),
        _reference,
        _torch,
        arithmetic(Input(), Input(), INDEX),
        family=_AfterTheForwardCall(
            "pool",
            _masked_shape,
            sliding_gradients(2, undilated(2)).each(_masked_call),
            # A call that is not valid keeps these zeros, which are harmless however they are read.
            fills={1: _without_ties, 2: lambda filling, *_: np.zeros(filling.chance.shape)},
            shapes_on={"910": _shape_on_910},
            kernels=_masked_kernels,
        ),
    ),
)
