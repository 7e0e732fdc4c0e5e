"""Ways in which the tensors of a profiled kernel may be the arguments of the call that launched it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, permutations, product
from operator import le
from typing import Any

from aclnn_cts.cases.model.case import Tensor, dense_strides, last_swapped
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.spec import Spec

# Most entry points launch some of these around their main kernel, to convert, gather, clear or check its tensors.
AUXILIARY = re.compile(
    r"(Cast|TransData|Transpose|(Strided)?Slice|AsStrided|ViewCopy|TensorMove|BroadcastTo|Fill|ZerosLike|MemSet|Pad"
    r"|\w+Check)(V\d)?D?",
    re.I,
)
_MOVES_A_VIEW = re.compile("(Strided)?Slice|AsStrided|Transpose|ViewCopy", re.I)
_LONGEST_ARRAY, _MOST_AXES = 16, 8
_MOST_REORDERED = 4


def holds_data(slot: Tensor | None) -> bool:
    """It is neither absent, nor could it be a scalar or an array of attributes."""
    if slot is None or slot.size == 1:
        return False
    return not (slot.dtype in ("INT32", "INT64") and len(slot.shape) == 1 and slot.size <= _LONGEST_ARRAY)


def shaped(slots: Iterable[Tensor | None]) -> list[Tensor]:
    """Those of rank 1 or more."""
    return [slot for slot in slots if slot is not None and slot.shape]


def swapped(stored: Tensor) -> Tensor:
    """The view with the last two axes swapped, as torch passes the weight of a linear layer."""
    if len(stored.shape) < 2:
        return stored
    plain = "transposed" if len(stored.shape) == 2 else "last-swapped"
    return lay_out(stored.dtype, last_swapped(stored.shape), f"{stored.layout}-swapped" if stored.tiled else plain)


def _slot_by_slot(params: Sequence[Param], kernel: Kernel) -> Iterator[dict[str, Any]]:
    slots = dict(zip((param.name for param in params), kernel.inputs, strict=False))
    given = {p.name: None if p.optional and not shaped([slots.get(p.name)]) else slots.get(p.name) for p in params}
    if all(given[param.name] is not None or param.optional for param in params):
        yield given


def _in_lists(params: Sequence[Param], kernel: Kernel) -> Iterator[dict[str, Any]]:
    """Lists of equal length, and after them a slot for each tensor."""
    lists, singles = ([param.name for param in params if param.is_list is wanted] for wanted in (True, False))
    slots = [slot for slot in kernel.inputs if slot is not None]
    for members in (slots[: len(slots) - len(singles)], shaped(slots)):
        if length := len(members) // len(lists):
            given = {name: members[at * length :][:length] for at, name in enumerate(lists)}
            yield {**given, **dict(zip(singles[::-1], chain(slots[::-1], [None] * len(singles)), strict=False))}


def _picked(params: Sequence[Param], kernel: Kernel) -> Iterator[dict[str, Any]]:
    """An output stands in for a tensor that the kernel does not read."""
    pool = sorted(filter(None, (*kernel.inputs, *kernel.outputs[:1])), key=lambda slot: not slot.shape)
    optional = [param.name for param in params if param.optional]
    orders: list[Any] = [combinations]
    if len(params) <= _MOST_REORDERED:
        orders += [permutations, lambda slots, count: product(slots, repeat=count)]
    for order, kept in product(orders, range(len(optional), -1, -1)):
        names = [param.name for param in params if param.name not in optional[kept:]]
        for slots in order(pool, len(names)):
            yield dict.fromkeys(optional) | dict(zip(names, slots, strict=True))


def _uses_the_data(given: Mapping[str, Any], kernel: Kernel) -> bool:
    """Otherwise a row whose shapes are impossible would become a call on some of them."""
    data, used = [*filter(holds_data, kernel.inputs)], 0
    for slot in chain.from_iterable(arg if isinstance(arg, list) else [arg] for arg in given.values()):
        if slot in data:
            data.remove(slot)
            used += 1
    return not data or used >= len(given)


def lined_up(spec: Spec, kernel: Kernel) -> Iterator[dict[str, Any]]:
    """The kernel's slots as the input tensors: in their order, then with some passed over, then in other orders."""
    params = [param for param in spec.inputs if param.holds_tensors]
    in_lists = _in_lists(params, kernel) if any(param.is_list for param in params) else ()
    ways = chain(in_lists, _slot_by_slot(params, kernel), _picked(params, kernel))
    return (given for given in ways if _uses_the_data(given, kernel))


def views_copied(kernel: Kernel) -> Iterator[tuple[Tensor, Tensor]]:
    """For a kernel that only moves elements to or from a view: the target and the source."""
    stored, target = (next(iter(shaped(slots)), None) for slots in (kernel.inputs, kernel.outputs))
    if stored is None or target is None or not _MOVES_A_VIEW.match(kernel.type):
        return
    shape, strides = target.shape, dense_strides(stored.shape)
    if kernel.type.lower() == "viewcopy":  # its slots are the target and the source, each with its geometry
        source = kernel.inputs[len(kernel.inputs) // 2] or stored
        yield Tensor(stored.dtype, source.shape, None, 0, stored.shape, layout="custom"), source
    elif kernel.type.lower().startswith("transpose") and len(shape) <= _MOST_AXES:
        orders = islice(permutations(range(len(stored.shape))), 1, None)
        for order in (each for each in orders if tuple(stored.shape[axis] for axis in each) == shape):
            steps = tuple(strides[axis] for axis in order)
            yield target, Tensor(stored.dtype, shape, steps, 0, (stored.size,), layout="custom")
    elif len(shape) == len(stored.shape) and all(map(le, shape, stored.shape)):
        yield target, Tensor(stored.dtype, shape, strides, 0, (stored.size,), layout="custom")
    elif target.size <= stored.size:
        yield target, Tensor(stored.dtype, shape, None, 0, (stored.size,), layout="custom")


def with_transposes(ways: Iterable[dict[str, Any]], left: str, right: str) -> Iterator[dict[str, Any]]:
    """A kernel shows each factor as it is stored. Where a square matrix could be either, it is a layer's weight."""
    for given in ways:
        a, b = given[left], given[right]
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            rights = (swapped(b), b) if len(b.shape) == 2 else (b, swapped(b))
            yield from ({**given, left: x, right: y} for x, y in product((a, swapped(a)), rights))
