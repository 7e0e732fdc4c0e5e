"""What passes between the loop and a backend: a built call one way, an observation the other."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.dtypes import BITS, NUMPY, Array
from aclnn_cts.cases.model.environment import Origin
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.sampling import Sampling

# In every dtype this byte makes a large, finite, improbable number, and it is no valid BOOL.
JUNK = 0x5A
_LEAST_TELLING_BYTES = 4  # fewer may equal it by chance
_NIBBLES = {NUMPY[dtype] for dtype, bits in BITS.items() if bits == 4}

State: TypeAlias = Literal[
    "returned", "raised", "crash", "timeout", "missing", "unsupported", "no-memory", "no-executor"
]


class Maker(NamedTuple):
    """An earlier call that writes an input whose packing is private. The names are the later call's parameters."""

    api: str
    inputs: tuple[str, ...]
    dropped: str  # its first output is a contiguous tensor like this one, which nothing reads
    made: str  # its last output

    def spare(self, case: Case) -> Tensor:
        like = case.resolved()[self.dropped]
        assert isinstance(like, Tensor)
        return Tensor(like.dtype, like.shape, format=like.format)


class Call(Struct, frozen=True):
    """All that a backend is told. It never sees the expectation."""

    case: Case  # `case.args` describes each argument: see `case.py`
    product: str
    params: tuple[Param, ...]  # name, C type and role, in the prototype's order
    values: dict[str, Array]  # read-only: by leaf, each input tensor in its logical shape, each scalar at rank 0
    launch: bool = True  # False: stop after the first phase, whatever it returns
    # Consecutive calls with the same non-empty group run in one process, executor cache on, earlier buffers kept alive.
    group: str = ""
    # Outputs whose shape the operator sets. Each is described at its largest; report it in the shape that it is given.
    resized: tuple[str, ...] = ()
    sampling: Sampling | None = None  # only for a backend that declares `takes_samples`
    # The entry point that puts each tensor of the layout "nz-prepared" into tiles, in place, before the call.
    preparer: str = ""
    needs_executor: bool = True  # False: the second phase is called even where the first has set no executor
    repeats: int = 0  # above 0: also give that many timings of the call, after a warm-up
    maker: Maker | None = None  # a backend that calls aclnn makes that call first, on the same memory


class Observation(Struct):
    """What happened, without judgement."""

    state: State = "returned"  # "raised" is a refusal by a backend without aclnn statuses
    status: int | None = None  # the first non-zero status of any phase, else 0; None without aclnn statuses
    outputs: dict[str, Array] | None = None  # by leaf, in logical shape and the leaf's dtype
    stray: tuple[str, ...] = ()  # each write outside the outputs, in words
    phase: str = ""  # where it went wrong: "first", "second" or "synchronize"
    message: str = ""  # the library's error text, or why the call is unsupported
    signal: str = ""  # such as "SIGSEGV"
    log: str = ""  # the path of the log that covers the call
    library: str = ""  # the file that supplied the entry point
    origin: Origin | None = None  # from a backend with cards
    # For `Call.repeats`, in seconds, warm-up left out. A backend gives what it can measure: see docs/timing.md.
    times: tuple[float, ...] = ()  # device time of one call each
    control_times: tuple[float, ...] = ()  # of a fixed kernel that is no part of the library under test
    first_phase_times: tuple[float, ...] = ()  # on the host, as are the next
    second_phase_times: tuple[float, ...] = ()
    workspace: int | None = None  # bytes


def is_unwritten(output: Array) -> bool:
    raw = np.ascontiguousarray(output).reshape(-1).view(np.uint8)
    if output.dtype in _NIBBLES:
        return raw.size >= 8 * _LEAST_TELLING_BYTES and bool(np.isin(raw, divmod(JUNK, 16)).all())
    return raw.size >= _LEAST_TELLING_BYTES and bool((raw == JUNK).all())


def view_of(tensor: Tensor, storage: Array) -> Array:
    """The tensor's elements within its flat storage, sharing memory."""
    if tensor.strides is None or 0 in tensor.shape:
        return storage[tensor.offset : tensor.offset + tensor.size].reshape(tensor.shape)
    width = storage.itemsize
    steps = [step * width for step in tensor.strides]
    return np.ndarray(tensor.shape, storage.dtype, storage.view(np.uint8).data, tensor.offset * width, steps)


def new_storage(tensor: Tensor, values: Array | None, junk: bool = True) -> Array:
    """A fresh flat storage: `values` in the view, junk in the gaps and in a pure output.

    Without `junk` the rest is left untouched, so a huge sparse storage costs no memory.
    """
    if values is not None and tensor.strides is None and tensor.storage_shape is None and not tensor.offset:
        return np.array(values, order="C").reshape(-1)
    raw = np.empty(tensor.storage_elements * NUMPY[tensor.dtype].itemsize, np.uint8)
    if junk:
        raw.fill(JUNK)
    storage = raw.view(NUMPY[tensor.dtype])
    if values is not None:
        view_of(tensor, storage)[...] = values
    return storage


def through_storage(tensor: Tensor, values: Array) -> Array:
    """What an overlapping view holds once `values` are written to it."""
    return view_of(tensor, new_storage(tensor, values, junk=False))
