"""Elements put back at the places that a pool took them from, and the gradient of that."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Costly, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import Operator, Partial, torch_gradients
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, distinct_indices, replaced, within
from aclnn_cts.oracles.operators.pools.samples import CHANNELS, IMAGE, WIDTHS

# The shape of self, and outputSize.
_IMAGES = Calls(
    [((2, 3, 3, 4), (7, 9)), ((3, 2, 33), (4, 67)), ((1, 17, 4, 4), (8, 8))],
    [
        *((IMAGE, sides) for sides in ((7, 9), (9, 7), (1, 64))),
        *(((1, 2, 1, width), (2, width)) for width in WIDTHS),
        *(((1, channels, 2, 2), (4, 5)) for channels in CHANNELS),
        ((2, 1, 1), (1, 1)),
        ((0, 3, 2, 2), (4, 4)),
    ],
    [((2, 8, 28, 29), (57, 59)), ((1, 2, 3, 5), (257, 259)), ((4099, 1, 2), (2, 3))],
    [((8, 64, 56, 56), (112, 112))],
    [(IMAGE, (7, 8)), (IMAGE, (63,)), (IMAGE, (-7, -9))],
)
# Stride and padding take no part.
_VOLUMES = _IMAGES.each(lambda x, sides: ((*x[:-2], 2, *x[-2:]), (2, *sides), (2, 2, 2), (0, 1, 0)))
_CALLS = {
    2: _IMAGES,
    3: _VOLUMES._replace(
        nightly=[((2, 32, 8, 28, 28), (16, 56, 56), (2, 2, 2), (0, 0, 0))],
        wrong=[
            *_VOLUMES.wrong,
            *((*_VOLUMES.smoke[0][:2], *each) for each in (((2, 0, 2), (0, 0, 0)), ((2, 2, 2), (0,)))),
        ],
    ),
}


def _places(places: Array, sides: Shape) -> Array:
    """In the whole of the unpooled tensor."""
    channels = places.shape[: -len(sides)]
    return within(places, prod(sides)) + np.arange(prod(channels)).reshape(channels + (1,) * len(sides)) * prod(sides)


def _unpooled(x: Array, places: Array, sides: Shape, *_: Shape) -> Partial | AnyOf:
    return replaced(np.zeros(x.shape[: -len(sides)] + sides, x.dtype), _places(places, sides), x)


def _shape(count: int, x: Tensor, _: Tensor, sides: Shape, *unused: Shape) -> Shape:
    need(all(len(each) == count for each in (sides, *unused)), f"an array does not have {count} numbers")
    need(min(sides) >= 0, "outputSize is negative")
    need(prod(sides) >= prod(x.shape[-count:]), "outputSize has fewer places than a channel of self")
    if unused:
        need(min(unused[0]) > 0, "a stride is not positive")
        need(all(x.shape[1:]), "self is empty on an axis other than the first")
    return x.shape[:-count] + sides


def _gradient_shape(count: int, grad: Tensor, x: Tensor, places: Tensor, sides: Shape, *unused: Shape) -> Shape:
    need(len(sides) == count, f"outputSize does not have {count} numbers")
    # Only the page for volumes asks for room for all of self.
    due = _shape(count, x, places, sides, *unused) if unused else x.shape[:-count] + sides
    need(grad.shape == due, "gradOutput lacks the shape of the unpooled self")
    need(grad.size or not x.size, "only gradOutput is empty")
    return x.shape


def _distinct(filling: Filling, x: Tensor, _: Tensor, sides: Shape, *unused: Shape) -> Array:
    """As from windows that do not overlap."""
    shape = filling.chance.shape
    rows = filling.chance.reshape(*shape[: -len(sides)], -1)
    return distinct_indices(filling._replace(chance=rows), prod(sides), -1).reshape(shape)


def _torch_unpooled(t: Any, x: Any, places: Any, sides: Shape, *unused: Shape) -> Any:
    """torch unpools only floats, so it is asked where each element goes."""
    numbers = t.arange(1, x.numel() + 1, dtype=t.float64).reshape(x.shape)
    sources = _torch_floats(t, numbers, places, sides, *unused).long()
    return t.cat([x.new_zeros(1), x.flatten()])[sources]


def _torch_floats(t: Any, x: Any, places: Any, sides: Shape, *unused: Shape) -> Any:
    return getattr(t.ops.aten, f"max_unpool{len(sides)}d")(x, places.long().contiguous(), sides, *unused)


def _torch_gradient(t: Any, grad: Any, x: Any, places: Any, *rest: Shape) -> Any:
    numbers = t.arange(grad.numel(), dtype=t.float64).reshape(grad.shape)
    (sources,) = torch_gradients(t, lambda x: _torch_floats(t, x, places, *rest), numbers, x.double().contiguous())
    return grad.flatten()[sources.long()]


def _operators(count: int) -> tuple[Operator, Operator]:
    calls = _CALLS[count].each(lambda x, *rest: (x, x, *rest))
    gradients = calls.each(lambda x, _, sides, *rest: (x[:-count] + tuple(map(abs, sides)), x, x, sides, *rest))
    fills = {2: lambda filling, grad, *_: any_indices(filling, prod(grad.shape[-count:]))}
    return (
        Operator(
            (f"MaxUnpool{count}d",),
            _unpooled,
            _torch_unpooled,
            Traits((Input(), INDEX)),
            family=Costly("pool", partial(_shape, count), calls, fills={1: _distinct}),
        ),
        Operator(
            (f"MaxUnpool{count}dBackward",),
            lambda grad, x, places, sides, *_: grad.ravel()[_places(places, sides)],
            _torch_gradient,
            Traits((Input(), Input(), INDEX)),
            family=Costly("pool", partial(_gradient_shape, count), gradients, fills=fills),
        ),
    )


OPERATORS = (*_operators(2), *_operators(3))
