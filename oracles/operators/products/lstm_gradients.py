"""The gradients of an LSTM, from what its forward pass kept."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, itemgetter
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling, InFormat
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, composed, torch_gradients
from aclnn_cts.oracles.operators.products.lstm import (
    Network,
    Recurrent,
    calls_of,
    lstm_sizes,
    modest,
    network_of,
    running,
    while_running,
)
from aclnn_cts.oracles.operators.products.lstm_cell import (
    Step,
    activations,
    over_rows,
    step_back,
    torch_kept,
    torch_kept_gates,
)
from aclnn_cts.oracles.operators.products.parts import chosen, joined, matrix_product
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly


def _shapes(x: Tensor, states: tuple[Tensor, ...], parameters: tuple[Tensor, ...], *rest: Any) -> Any:
    (by_y, by_h, by_c), kept, network = rest[:3], rest[3:10], network_of(x, parameters, *rest[10:17])
    need([each.shape for each in (*states, by_h, by_c)] == [network.state] * 4, "a state has the wrong shape")
    need(by_y.shape == network.sequence(network.ways * network.width), "dy lacks the shape of the output")
    need(all([each.shape for each in members] == network.kept for members in kept), "a list does not fit the layers")
    stated(rest[17] is None or len(rest[17]) == 4)
    state = InFormat(network.state, by_h.format)
    return InFormat(x.shape, x.format), state, state, network.parameters


def _before(sequence: Array, first: Array, live: Array, back: bool) -> Array:
    """The state from which each step starts."""
    ended = np.where(live, sequence, first)
    return np.concatenate((ended[1:], first[None]) if back else (first[None], ended[:-1]))


def _as_rows(sequence: Array) -> Array:
    return sequence.reshape(-1, sequence.shape[-1])


def _one_way(
    x: Array, weights: Sequence[Array], first: Array, kept: Step, given: Sequence[Inexact], *how: Any
) -> tuple[Inexact, Inexact, Inexact, list[Inexact]]:
    """The gradients of the input, of the first states and of the weights, from those of the output and last states."""
    (by_y, by_h, by_c), (live, back, compute) = given, how
    h, c = (_before(each.values, state, live, back) for each, state in zip((kept.h, kept.c), first, strict=True))
    nothing, steps = exactly(np.zeros((x.shape[1], len(weights[0])))), {}
    for at in range(len(x))[:: 1 if back else -1]:
        now = Step(*(each.moved(itemgetter(at)) for each in kept))
        gates, earlier = step_back(now, exactly(c[at]), by_h + by_y.moved(itemgetter(at)), by_c, compute)
        by_h = chosen(live[at], matrix_product(gates, exactly(weights[1])).perhaps_in(compute), by_h)
        by_c, steps[at] = chosen(live[at], earlier, by_c), chosen(live[at], gates, nothing)
    gates = joined([steps[at] for at in range(len(x))], np.stack)
    rows = gates.moved(_as_rows)
    by_weights = [
        matrix_product(rows.moved(np.transpose), exactly(_as_rows(np.where(live, each, 0)))) for each in (x, h)
    ]
    by_x = matrix_product(gates, exactly(weights[0])).perhaps_in(compute)
    return by_x, by_h, by_c, [*by_weights, *[over_rows(rows)] * len(weights[2:])]


def _part(way: int, ways: int, sequence: Array) -> Array:
    return np.split(sequence, ways, -1)[way]


def _gradients(x: Array, states: list[Array], parameters: list[Array], *rest: Any, dtypes: Dtypes) -> Any:
    if not all(rest[17] or ()):
        raise LeftOpen("outputMask, which is not supported yet, leaves a gradient out")
    network = network_of(x, parameters, *rest[10:17])
    kept = [Step(*map(exactly, each)) for each in zip(*rest[3:10], strict=True)]
    live, by_y, ways, runs = running(network, rest[10]), exactly(network.by_step(rest[0])), network.ways, []
    for first in range(0, len(kept), ways)[::-1]:
        below = np.dstack([each.h.values for each in kept[first - ways : first]]) if first else network.by_step(x)
        for way, at in [*enumerate(range(first, first + ways))][::-1]:
            given = by_y.moved(partial(_part, way, ways)), exactly(rest[1][at]), exactly(rest[2][at])
            own = network.own(parameters, at), np.array(states)[:, at], kept[at]
            runs.append(_one_way(below, *own, given, live, bool(way), dtypes.compute))
        by_y = reduce(add, (run[0] for run in runs[-ways:]))
    _, by_h, by_c, by_weights = zip(*runs[::-1], strict=True)
    by_x = while_running(by_y, live).moved(lambda each: network.by_step(each).reshape(x.shape))
    by_states = (joined(each, np.stack).answer() for each in (by_h, by_c))
    return by_x.answer(), *by_states, [each.answer() for own in by_weights for each in own]


def _torch_one_way(t: Any, x: Any, h: Any, c: Any, weights: Any, kept: Any, sizes: list[int], back: bool) -> Any:
    outputs, linear = {}, t.nn.functional.linear
    for at, size in [*enumerate(sizes)][:: -1 if back else 1]:
        i, g, f, o, kept_h, kept_c, tanh_c = (each[at].float() for each in kept)
        i, f, g, o = torch_kept_gates(linear(x[at], *weights[::2]) + linear(h, *weights[1::2]), i, f, g, o)
        new_c, live = torch_kept(f * c + i * g, kept_c), (t.arange(len(h)) < size)[:, None]
        new_h = torch_kept(o * torch_kept(new_c, tanh_c, 1 - tanh_c**2), kept_h)
        h, c, outputs[at] = new_h.where(live, h), new_c.where(live, c), new_h * live
    return t.stack([outputs[at] for at in range(len(sizes))]), h, c


@composed
def _torch_gradients(t: Any, x: Any, states: list[Any], parameters: list[Any], *rest: Any) -> Any:
    kept, (sizes, biased, layers, _, _, both_ways, batch_first, _) = [*zip(*rest[3:10], strict=True)], rest[10:]
    (steps, batch, _), ways, count = kept[0][0].shape, 1 + both_ways, 2 + 2 * biased
    swaps, counts = batch_first and sizes is None, [batch] * steps if sizes is None else sizes.tolist()

    def forward(y: Any, h: Any, c: Any, *weights: Any) -> Any:
        y, runs = y.transpose(0, 1) if swaps else y.reshape(steps, batch, -1), []
        for at in range(layers * ways):
            runs.append(
                _torch_one_way(t, y, h[at], c[at], weights[at * count :][:count], kept[at], counts, bool(at % ways))
            )
            y = t.cat([run[0] for run in runs[-ways:]], 2) if at % ways == ways - 1 else y
        outputs = y.transpose(0, 1) if swaps else y, *(run[1] for run in runs), *(run[2] for run in runs)
        return t.cat([each.flatten() for each in outputs])

    found = torch_gradients(t, forward, t.cat([each.float().flatten() for each in rest[:3]]), x, *states, *parameters)
    return *found[:3], found[3:]


def _kept(signed: bool, filling: Filling, *_: object) -> Array:
    return activations(filling, signed)


def _named(shape: Shape) -> Shape:
    """As the page's sample passes them. CANN refuses the ND of the page's table."""
    return InFormat(shape, "NCL") if len(shape) == 3 else shape


def _call(network: Network, named: Callable[[Shape], Shape] = _named) -> tuple[Any, ...]:
    state, kept = named(network.state), [*map(named, network.kept)]
    forward = named(network.sequence(network.features)), [state] * 2, network.parameters
    given = named(network.sequence(network.ways * network.width)), state, state
    settings = network.biased, network.layers, 0.0, True, network.ways == 2, network.batch_first, (True,) * 4
    return (
        *forward,
        *given,
        *[kept] * len(Step._fields),
        (network.steps,) if network.uneven else None,
        *settings,
    )


_NAMED = calls_of(_call)
_CALLS = _NAMED._replace(standard=[*_NAMED.standard, _call(Network(3, 2, 5, 4), tuple)])
_KEPT = {at: partial(_kept, name not in ("i", "f", "o")) for at, name in enumerate(Step._fields, 6)}

OPERATORS = (
    Operator(
        ("LstmBackward",),
        _gradients,
        _torch_gradients,
        arithmetic(*[Input()] * 13, Input("index")),
        family=Recurrent("recurrent", _shapes, _CALLS, fills={1: modest, 2: modest, **_KEPT, 13: lstm_sizes}),
    ),
)
