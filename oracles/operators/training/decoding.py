"""The step from one decoded token to the next."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, Operator, Partial, composed, unsettled

_BLOCKS = 5


def _positive(filling: Filling, *inputs: Any) -> Array:
    """Small enough for a length, whose next few places still lie within a row of the block table."""
    return np.asarray(np.floor(1 + filling.chance * inputs[-1] * 2))


def _shapes(tokens: Tensor, sampled: Tensor, positions: Tensor, lengths: Tensor, *rest: Any) -> tuple[Shape, ...]:
    """The page's own rules refuse other extents, with a status of their own."""
    slots, table, sequences, queries, block = rest
    state = tokens, positions, lengths, slots
    stated(all(each.shape[0] == each.size == sequences for each in state) and table.shape[0] == sequences)
    stated(sampled.shape == (queries, 1) and 0 < queries < sequences and block > 0)
    return tuple(each.shape for each in state)


def _advanced(tokens: Array, sampled: Array, positions: Array, lengths: Array, *rest: Any) -> tuple[Any, ...]:
    """The page says nothing of the sequences without a query, and takes a whole row of the table for a slot."""
    _, table, sequences, queries, block = rest
    if min(lengths.min(), table.min()) < 1 or lengths.max() // block >= table.shape[1]:
        raise Hazard("a length lies outside the block table")
    idle = np.arange(sequences) >= queries
    return Partial(np.resize(sampled, sequences), idle), Partial(lengths, idle), Partial(lengths + 1, idle), None


@composed
def _torch_advanced(t: Any, tokens: Any, sampled: Any, positions: Any, lengths: Any, *rest: Any) -> Any:
    active = t.arange(len(sampled))
    state = (tokens, sampled), (positions, lengths[active]), (lengths, lengths[active] + 1)
    return *(old.put(active, new) for old, new in state), None


def _speculative_shapes(tokens: Tensor, sampled: Tensor, *rest: Any) -> tuple[Shape, ...]:
    """As in the page's sample program, whose state has an element for each token. Its table says otherwise."""
    positions, lengths, slots, table, guesses, accepted, sequences, queries, block = rest
    stated(sequences == queries > 0 and block > 0 and table.shape[0] == sequences and accepted.shape == (sequences,))
    stated(guesses.shape[0] == sequences and sampled.shape == (sequences, guesses.shape[1] + 1))
    stated(all(each.shape == (sampled.size,) for each in (tokens, positions, lengths, slots)))
    return ((sampled.size,),) * 4


def _speculation(sequences: int, queries: int, block: int) -> tuple[Any, ...]:
    guesses = 1 + queries % 3
    state = (sequences * (guesses + 1),)
    tensors = state, (sequences, guesses + 1), state, state, state, (sequences, _BLOCKS), (sequences, guesses)
    return *tensors, (sequences,), sequences, sequences, block


# How many sequences and queries, and the size of a block.
_BATCHES = Calls(
    [(8, 4, 2), (3, 1, 16), (17, 16, 128), (34, 33, 4), (9, 2, 1), (2, 1, 3), *((49, n, 16) for n in range(39, 44))],
    [(count + 1, count, 16) for count in (31, 48, 65, 129, 257)],
    [(4099, 4097, 128)],
    wrong=[(4, 4, 2)],
)

OPERATORS = (
    Operator(
        ("AdvanceStep",),
        _advanced,
        _torch_advanced,
        family=Described(
            "decoding",
            _shapes,
            _BATCHES.each(lambda n, queries, block: ((n,), (queries, 1), *[(n,)] * 3, (n, _BLOCKS), n, queries, block)),
            fills=dict.fromkeys(range(6), _positive),
        ),
    ),
    Operator(
        ("AdvanceStepV2",),
        unsettled,
        family=Described(
            "decoding",
            _speculative_shapes,
            _BATCHES._replace(wrong=()).each(_speculation),
            fills=dict.fromkeys(range(7), _positive) | {7: lambda to, *_: np.ones(to.chance.shape)},
        ),
    ),
)
