"""LSTM over whole sequences.

No page of these says in which order a weight holds its gates. That of the cell's gradients is taken, which is torch's.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, Operator, arithmetic, composed
from aclnn_cts.oracles.operators.products.lstm_cell import Step, step
from aclnn_cts.oracles.operators.products.parts import Chained, chosen, joined, matrix_product
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly


class Recurrent(Chained):
    crossed = False


class Network(NamedTuple):
    steps: int
    batch: int
    features: int
    width: int
    layers: int = 1
    ways: int = 1  # directions
    biased: bool = True
    batch_first: bool = False
    uneven: bool = False  # the sequences differ in length, and the steps and the batch share one axis of the input

    def sequence(self, width: int) -> Shape:
        if self.uneven:
            return self.steps * self.batch, width
        return (self.batch, self.steps, width) if self.batch_first else (self.steps, self.batch, width)

    def by_step(self, sequence: Array) -> Array:
        return sequence.swapaxes(0, 1) if self.batch_first else sequence.reshape(self.steps, self.batch, -1)

    @property
    def state(self) -> Shape:
        return self.layers * self.ways, self.batch, self.width

    @property
    def kept(self) -> list[Shape]:
        return [(self.steps, self.batch, self.width)] * (self.layers * self.ways)

    @property
    def parameters(self) -> list[Shape]:
        rows, inputs = 4 * self.width, [self.features, *[self.ways * self.width] * (self.layers - 1)]
        each = ([(rows, features), (rows, self.width), *[(rows,)] * (2 * self.biased)] for features in inputs)
        return [shape for shapes in each for shape in shapes * self.ways]

    def own(self, parameters: Sequence[Any], at: int) -> Sequence[Any]:
        """Those of one layer and direction."""
        count = 4 if self.biased else 2
        return parameters[at * count : (at + 1) * count]


def network_of(x: Any, parameters: Sequence[Any], sizes: Any, *settings: Any) -> Network:
    """From tensors or their values, and the settings from hasBias to batchFirst."""
    biased, layers, dropout, _, both_ways, batch_first = settings
    need(layers > 0 and len(parameters) == layers * (1 + both_ways) * (2 + 2 * biased), "params has the wrong length")
    need(len(x.shape) == (3 if sizes is None else 2), "input has the wrong rank")
    stated(dropout == 0 and x.size and parameters[1].size)
    if sizes is None:
        steps, batch = x.shape[1::-1] if batch_first else x.shape[:2]
    else:
        need(len(sizes.shape) == 1 and sizes.size and x.shape[0] % sizes.size == 0, "batchSizes does not fit input")
        steps, batch = sizes.size, x.shape[0] // sizes.size
    forms = biased, batch_first and sizes is None, sizes is not None
    network = Network(steps, batch, x.shape[-1], parameters[1].shape[-1], layers, 1 + both_ways, *forms)
    need([each.shape for each in parameters] == network.parameters, "a member of params has the wrong shape")
    return network


def running(network: Network, sizes: Array | None) -> Array:
    """For each step and sequence, whether it is still going on."""
    if sizes is None:
        sizes = np.full(network.steps, network.batch)
    if sizes[0] != network.batch or sizes[-1] < 1 or (np.diff(sizes) > 0).any():
        raise Hazard("the batch sizes do not fall from the whole batch to no less than 1")
    return np.asarray(np.arange(network.batch)[:, None] < sizes[:, None, None])


def while_running(sequence: Inexact, live: Array) -> Inexact:
    """No page says what is written after a sequence has ended."""
    return Inexact(sequence.values, np.where(live, sequence.error, np.nan))


def _one_way(x: Inexact, weights: Sequence[Array], states: Array, live: Array, back: bool, compute: str) -> Any:
    """What each step keeps, in the order of time, and the last states."""
    by_input = reduce(Inexact.__add__, weights[2:], matrix_product(x, exactly(weights[0].T))).perhaps_in(compute)
    (h, c), steps = map(exactly, states), {}
    for at in range(len(live))[:: -1 if back else 1]:
        new = steps[at] = step(by_input.moved(itemgetter(at)) + matrix_product(h, exactly(weights[1].T)), c, compute)
        h, c = chosen(live[at], new.h, h), chosen(live[at], new.c, c)
    return Step(*(joined(each, np.stack) for each in zip(*map(steps.get, sorted(steps)), strict=True))), h, c


def _forward(network: Network, x: Array, parameters: Sequence[Array], states: Array, live: Array, compute: str) -> Any:
    sequence, runs = exactly(x), []
    for layer in range(network.layers):
        for at in range(layer * network.ways, (layer + 1) * network.ways):
            back = bool(at % network.ways)
            runs.append(_one_way(sequence, network.own(parameters, at), states[:, at], live, back, compute))
        sequence = joined([kept.h for kept, _, _ in runs[-network.ways :]], np.dstack)
    kept, *last = zip(*runs, strict=True)
    return while_running(sequence, live), *(joined(each, np.stack).answer() for each in last), kept


def _shapes(x: Tensor, parameters: tuple[Tensor, ...], states: tuple[Tensor, ...] | None, *rest: Any) -> Any:
    network = network_of(x, parameters, *rest)
    need(not states or [each.shape for each in states] == [network.state] * 2, "hx does not hold two states")
    output = network._replace(uneven=False).sequence(network.ways * network.width)
    return output, network.state, network.state, *[network.kept] * len(Step._fields)


def _lstm(x: Array, parameters: list[Array], states: list[Array] | None, *rest: Any, dtypes: Dtypes) -> Any:
    network, trains = network_of(x, parameters, *rest), rest[4]
    live, first = running(network, rest[0]), np.array(states) if states else np.zeros((2, *network.state))
    output, h, c, kept = _forward(network, network.by_step(x), parameters, first, live, dtypes.compute)
    lists = ([while_running(each, live).answer() for each in runs] for runs in zip(*kept, strict=True))
    return output.moved(network.by_step).answer(), h, c, *(each if trains else None for each in lists)


def _torch_lstm(t: Any, x: Any, sizes: Any, states: Any, parameters: Sequence[Any], *settings: Any) -> Any:
    """`x` has the steps first. `settings` are hasBias, numLayers and bidirectional."""
    rnn, (biased, layers, both_ways) = t.nn.utils.rnn, settings
    lengths = [len(x)] * x.shape[1] if sizes is None else [int((sizes > at).sum()) for at in range(x.shape[1])]
    packed, states = rnn.pack_padded_sequence(x.float(), lengths), [each.float() for each in states]
    parameters = list(map(t.Tensor.float, parameters))
    y, h, c = t.lstm(packed.data, packed.batch_sizes, states, parameters, biased, layers, 0.0, False, both_ways)
    return rnn.pad_packed_sequence(rnn.PackedSequence(y, packed.batch_sizes))[0], h, c


def _torch_steps(t: Any, x: Any, sizes: list[int], h: Any, c: Any, weights: Sequence[Any], back: bool) -> Any:
    """What training keeps, which torch does not hand out."""
    kept, h, c = t.zeros(len(Step._fields), *x.shape[:2], h.shape[1]), h.float().clone(), c.float().clone()
    for at, size in [*enumerate(sizes)][:: -1 if back else 1]:
        parts = (t.nn.functional.linear(each[:size], *weights[first::2]) for first, each in enumerate((x[at], h)))
        i, f, g, o = t.add(*parts).chunk(4, 1)
        h[:size], c[:size] = t.lstm_cell(x[at, :size], (h[:size], c[:size]), *weights)
        kept[:, at, :size] = t.stack(
            (i.sigmoid(), g.tanh(), f.sigmoid(), o.sigmoid(), h[:size], c[:size], c[:size].tanh())
        )
    return kept


@composed
def _torch_layers(t: Any, x: Any, parameters: list[Any], states: Any, sizes: Any, *settings: Any) -> Any:
    biased, layers, _, trains, both_ways, batch_first = settings
    swaps, ways, count = batch_first and sizes is None, 1 + both_ways, 2 + 2 * biased
    x = (x.transpose(0, 1) if swaps else x if sizes is None else x.unflatten(0, (len(sizes), -1))).float()
    h, c = states or t.zeros(2, layers * ways, x.shape[1], parameters[1].shape[1])
    y, *last = _torch_lstm(t, x, sizes, (h, c), parameters, biased, layers, both_ways)
    kept, counts = [], [x.shape[1]] * len(x) if sizes is None else sizes.tolist()
    for at in range(layers * ways * trains):
        weights = [each.float() for each in parameters[at * count :][:count]]
        kept.append(_torch_steps(t, x, counts, h[at], c[at], weights, bool(at % ways)))
        x = t.cat([each[4] for each in kept[-ways:]], 2) if at % ways == ways - 1 else x
    return y.transpose(0, 1) if swaps else y, *last, *(zip(*kept, strict=True) if trains else [None] * 7)


def _one_layer(x: Any, h: Any, c: Any, *rest: Any) -> tuple[Network, list[Any], Any]:
    """The network of BidirectionLSTM or its V2, its parameters and its batch sizes. `uneven` says that x is packed."""
    eight, (sizes, layers, biased, batch_first, both_ways, packed) = rest[:8], _as_v2(rest[8:])
    need(layers == 1 and not batch_first, "numLayers is not 1, or batchFirst is true")
    parameters = [each for at, each in enumerate(eight) if (biased or at % 4 < 2) and (both_ways or at < 4)]
    stated(all(each is not None for each in parameters))
    packed = packed and sizes is not None
    need(len(x.shape) == 3 - packed and len(h.shape) == 3, "x or initH has the wrong rank")
    stated(x.size and h.size and (sizes is None or sizes.size))
    steps, batch = (sizes.size, h.shape[1]) if packed else x.shape[:2]
    network = Network(steps, batch, x.shape[-1], h.shape[2], 1, 1 + both_ways, biased, uneven=packed)
    need(h.shape == c.shape == network.state and (sizes is None or sizes.shape == (steps,)), "a state does not fit x")
    need([each.shape for each in parameters] == network.parameters, "a weight or a bias has the wrong shape")
    return network, parameters, sizes


def _as_v2(settings: Sequence[Any]) -> Sequence[Any]:
    return (None, *settings, False) if len(settings) == 4 else settings


def _bidirection_shapes(x: Tensor, *rest: Any) -> tuple[Shape, ...]:
    """Where the page of V2 makes yOut as wide as x, it is as wide as the hidden state that the formula puts there."""
    network = _one_layer(x, *rest)[0]
    return (*x.shape[:-1], network.ways * network.width), network.state, network.state


def _bidirection(x: Array, h: Array, c: Array, *rest: Any, dtypes: Dtypes) -> tuple[Sum, ...]:
    network, parameters, sizes = _one_layer(x, h, c, *rest)
    live = running(network, sizes)
    rows: Any = live[..., 0] if network.uneven else ...
    if network.uneven and live.sum() != len(x):
        raise Hazard("the batch sizes do not add up to the rows of x")
    padded = np.zeros((network.steps, network.batch, network.features))
    padded[rows] = x
    output, *last, _ = _forward(network, padded, parameters, np.array((h, c)), live, dtypes.compute)
    return output.moved(itemgetter(rows)).answer(), *last


def _torch_bidirection(t: Any, x: Any, h: Any, c: Any, *rest: Any) -> Any:
    sizes, _, biased, _, both_ways, packed = _as_v2(rest[8:])
    parameters = [*rest[: 2 + 2 * biased], *rest[4 : 6 + 2 * biased] * both_ways]
    if sizes is None or not packed:
        return _torch_lstm(t, x, sizes, (h, c), parameters, biased, 1, both_ways)
    tensors = list(map(t.Tensor.float, (h, c, *parameters)))
    return t.lstm(x.float(), sizes.long().contiguous(), tensors[:2], tensors[2:], biased, 1, 0.0, False, both_ways)


def modest(filling: Filling, *_: object) -> Array:
    """Weights and states that neither saturate the gates nor let errors grow from step to step."""
    shape = filling.chance.shape
    is_weight = len(shape) == 2
    return np.asarray((2 * filling.chance - 1) / (2 ** shape[1].bit_length() / 4 if is_weight else 1))


def falling_sizes(steps: int, batch: int) -> Array:
    return np.asarray(batch - np.arange(steps) * batch // steps)


def lstm_sizes(filling: Filling, x: Tensor, *_: object) -> Array:
    return falling_sizes(filling.chance.size, x.shape[0] // filling.chance.size)


def _lstm_call(network: Network) -> tuple[Any, ...]:
    """An odd width goes with given states and an even batch with inference."""
    states, sizes = [network.state] * 2 if network.width % 2 else None, (network.steps,) if network.uneven else None
    settings = network.biased, network.layers, 0.0, network.batch % 2 == 1, network.ways == 2, network.batch_first
    return network.sequence(network.features), network.parameters, states, sizes, *settings


def _bidirection_call(version: int, network: Network) -> tuple[Any, ...] | None:
    """Uneven sequences are packed where the batch is odd."""
    if network.batch_first or (network.uneven and version == 1):
        return None
    steps, batch, features, _, _, ways, biased, _, uneven = network = network._replace(layers=1)
    one_way = [*network.own(network.parameters, 0), None, None][:4]
    weights, packed = [*one_way, *(one_way if ways == 2 else [None] * 4)], uneven and batch % 2 == 1
    x = (int(falling_sizes(steps, batch).sum()), features) if packed else (steps, batch, features)
    settings = ((steps,) if uneven else None, 1, biased, False, ways == 2, packed)
    return x, network.state, network.state, *weights, *(settings if version == 2 else settings[1:-1])


def calls_of(call: Callable[[Network], tuple[Any, ...] | None]) -> Calls:
    return _NETWORKS.each(lambda *fields: call(Network(*fields)))


_NETWORKS = Calls(
    [Network(2, 3, 4, 5), Network(3, 3, 2, 3, ways=2, uneven=True), Network(2, 1, 17, 16, 2, 2, False)],
    [
        *(Network(2, 1, 3, width) for width in (1, 15, 17, 65)),
        *(Network(2, batch, features, 3) for batch, features in ((16, 1), (17, 16), (49, 3), (1, 129))),
        *(Network(1, 3, 4, 5, ways=2), Network(2, 3, 4, 5, 2, 2, batch_first=True), Network(3, 2, 4, 8, biased=False)),
        *(Network(3, 4, 4, 5, 2, uneven=True), Network(3, 2, 2, 3, ways=2)),
    ],
    [Network(17, 3, 5, 7), Network(2, 17, 67, 129)],
    [Network(64, 33, 256, 257, 2, 2)],
)
_X, _SIZES = Input(), Input("index")
_ONE_LAYER = {
    **dict.fromkeys(range(1, 11), modest),
    11: lambda filling, x, h, *_: falling_sizes(filling.chance.size, h.shape[1]),
}

OPERATORS = (
    Operator(
        ("LSTM",),
        _lstm,
        _torch_layers,
        arithmetic(_X, _X, _X, _SIZES),
        family=Recurrent("recurrent", _shapes, calls_of(_lstm_call), fills={1: modest, 2: modest, 3: lstm_sizes}),
    ),
    *(
        Operator(
            (name,),
            _bidirection,
            _torch_bidirection,
            arithmetic(*[_X] * 11, _SIZES),
            family=Recurrent(
                "recurrent", _bidirection_shapes, calls_of(partial(_bidirection_call, version)), fills=_ONE_LAYER
            ),
        )
        for version, name in enumerate(("BidirectionLSTM", "BidirectionLSTMV2"), 1)
    ),
)
