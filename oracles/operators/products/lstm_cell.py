"""One step of an LSTM after its products, and its gradients."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, composed, torch_gradients
from aclnn_cts.oracles.operators.products.parts import Chained, joined, matrix_product, through_sigmoid, through_tanh
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly

# The input, forget, candidate and output gates along an axis. Only the page of the forward cell has another order.
USUAL_ORDER, _CANDIDATE_SECOND = "ifgo", "igfo"


class Step(NamedTuple):
    """In the order in which the entry points list them."""

    i: Inexact
    g: Inexact
    f: Inexact
    o: Inexact
    h: Inexact
    c: Inexact
    tanh_c: Inexact


def _apart(gates: Inexact, order: str) -> list[Inexact]:
    return [gates.moved(partial(_quarter, order.index(name))) for name in "igfo"]


def _quarter(at: int, gates: Array) -> Array:
    return np.split(gates, 4, -1)[at]


def _together(gates: dict[str, Inexact], order: str) -> Inexact:
    return joined([gates[name] for name in order], np.hstack)


def step(gates: Inexact, before: Inexact, compute: str, order: str = USUAL_ORDER) -> Step:
    """All that is an output may be stored in the compute dtype before it is used."""
    curves = through_sigmoid, through_tanh, through_sigmoid, through_sigmoid
    parts = zip(curves, _apart(gates.perhaps_in(compute), order), strict=True)
    i, g, f, o = (curve(each).perhaps_in(compute) for curve, each in parts)
    c = (f * before + i * g).perhaps_in(compute)
    tanh_c = through_tanh(c).perhaps_in(compute)
    return Step(i, g, f, o, (o * tanh_c).perhaps_in(compute), c, tanh_c)


def step_back(kept: Step, before: Inexact, by_h: Inexact, by_c: Inexact, compute: str) -> tuple[Inexact, Inexact]:
    """The gradients of the gates before their activation, and of the cell state `before`."""
    i, g, f, o, _, _, tanh_c = kept
    total = by_h * o * (-tanh_c * tanh_c + 1) + by_c
    gates = {
        "i": total * g * i * (-i + 1),
        "f": total * before * f * (-f + 1),
        "g": total * i * (-g * g + 1),
        "o": by_h * tanh_c * o * (-o + 1),
    }
    return _together(gates, USUAL_ORDER).perhaps_in(compute), (total * f).perhaps_in(compute)


def over_rows(x: Inexact) -> Inexact:
    return matrix_product(exactly(np.ones(len(x.values))), x)


def activations(filling: Filling, signed: Array | bool) -> Array:
    """What a sigmoid can give, or where `signed` a tanh."""
    return np.where(signed, 2 * filling.chance - 1, filling.chance)


def _gates_of(state: Tensor) -> Shape:
    need(len(state.shape) == 2, "cx is no matrix")
    return state.shape[0], 4 * state.shape[1]


def _cell_shapes(by_input: Tensor, by_hidden: Tensor, state: Tensor, *biases: Tensor | None) -> tuple[Shape, ...]:
    gates = _gates_of(state)
    need(by_input.shape == by_hidden.shape == gates, "the gates are not four times as wide as cx")
    shapes = {None if bias is None else bias.shape for bias in biases}
    need(shapes in ({None}, {gates[1:]}), "the biases are neither both absent nor both as wide as the gates")
    return state.shape, state.shape, gates


def _cell(order: str, by_input: Array, by_hidden: Array, state: Array, *biases: Array | None, dtypes: Dtypes) -> Any:
    new = step(exactly(by_input) + by_hidden + biases[0] + biases[1], exactly(state), dtypes.compute, order)
    return new.h.answer(), new.c.answer(), _together(new._asdict(), order).answer()


@composed
def _torch_cell(t: Any, by_input: Any, by_hidden: Any, state: Any, *biases: Any) -> Any:
    added = (each.float() for each in (by_hidden, *biases) if each is not None)
    gates = sum(added, by_input.float()).unflatten(1, (4, -1))
    active = t.where((t.arange(4) == 1)[:, None], gates.tanh(), gates.sigmoid())
    new = t.addcmul(active[:, 2] * state, active[:, 0], active[:, 1])
    return active[:, 3] * new.tanh(), new, active.flatten(1)


def _gradient_shapes(by_h: Tensor | None, by_c: Tensor | None, before: Tensor, *rest: Any) -> tuple[Shape, ...]:
    (after, kept, _), gates = rest, _gates_of(before)
    need(all(each is None or each.shape == before.shape for each in (by_h, by_c, after)), "the states differ in shape")
    need(kept.shape == gates, "storage is not four times as wide as cx")
    return gates, before.shape, gates[1:]


def _cell_gradients(by_h: Array | None, by_c: Array | None, *rest: Any, dtypes: Dtypes) -> tuple[Sum | None, ...]:
    before, after, storage, has_bias = rest
    zeros, (i, g, f, o) = exactly(np.zeros(before.shape)), _apart(exactly(storage), USUAL_ORDER)
    kept = Step(i, g, f, o, zeros, exactly(after), through_tanh(exactly(after)))
    gates, state = step_back(kept, exactly(before), zeros + by_h, zeros + by_c, dtypes.compute)
    return gates.answer(), state.answer(), over_rows(gates).answer() if has_bias else None


def torch_kept(x: Any, value: Any, slope: Any = 1) -> Any:
    """For autograd: a function of `x` of which the forward pass kept the value."""
    return value + slope * (x - x.detach())


def torch_kept_gates(gates: Any, i: Any, f: Any, g: Any, o: Any) -> list[Any]:
    slopes = i - i * i, f - f * f, 1 - g * g, o - o * o
    return list(map(torch_kept, gates.chunk(4, -1), (i, f, g, o), slopes))


@composed
def _torch_cell_gradients(t: Any, by_h: Any, by_c: Any, before: Any, after: Any, storage: Any, has_bias: bool) -> Any:
    def forward(gates: Any, state: Any, bias: Any) -> Any:
        i, f, g, o = torch_kept_gates(gates + bias, *storage.float().chunk(4, 1))
        new = torch_kept(f * state + i * g, after.float())
        return t.stack((o * new.tanh(), new))

    grad = t.stack([t.zeros(before.shape) if each is None else each.float() for each in (by_h, by_c)])
    *found, by_bias = torch_gradients(t, forward, grad, t.zeros(storage.shape), before, t.zeros(storage.shape[1]))
    return *found, by_bias if has_bias else None


def _storage(filling: Filling, *_: object) -> Array:
    width = filling.chance.shape[-1]
    return activations(filling, np.arange(width) * 4 // width == USUAL_ORDER.index("g"))


# The batch, the width, and how many of the optional inputs are given.
_EXTENTS = Calls(
    [(3, 5, 2), (17, 33, 0)],
    [*((2, width, 1 + width % 2) for width in (1, 8, 15, 16, 127, 128, 129, 257)), (1, 7, 2), (49, 3, 2), (129, 8, 0)],
    [(3, 4099, 2), (1025, 9, 2)],
    [(256, 1024, 2)],
)
_CELLS = _EXTENTS.each(
    lambda batch, width, given: (*[(batch, 4 * width)] * 2, (batch, width), *[(4 * width,) if given else None] * 2)
)._replace(wrong=[((3, 20), (3, 20), (3, 5), (20,), None), ((3, 15), (3, 15), (3, 5), None, None)])
_BACKWARD = _EXTENTS.each(
    lambda batch, width, given: (
        (batch, width) if given else None,
        (batch, width) if given != 1 else None,
        *[(batch, width)] * 2,
        (batch, 4 * width),
        given != 0,
    )
)

OPERATORS = (
    Operator(
        ("ThnnFusedLstmCell",),
        lambda *inputs, dtypes: _cell(_CANDIDATE_SECOND, *inputs, dtypes=dtypes),
        _torch_cell,
        arithmetic(),
        {"forget-gate-second": lambda *inputs, dtypes: _cell(USUAL_ORDER, *inputs, dtypes=dtypes)},
        family=Chained("recurrent", _cell_shapes, _CELLS),
    ),
    Operator(
        ("ThnnFusedLstmCellBackward",),
        _cell_gradients,
        _torch_cell_gradients,
        arithmetic(),
        family=Chained("recurrent", _gradient_shapes, _BACKWARD, (2,), {4: _storage}),
    ),
)
