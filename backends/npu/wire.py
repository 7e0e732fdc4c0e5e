"""What the parent and its child agree on.

A batch lives in shared memory: two progress counters, an image of each call's device memory, the jobs, and a journal
of results. So the parent still has every finished result, and knows the culprit, when the child dies.
"""

from typing import Any, TypeAlias

from aclnn_cts.moved import former_names

# Each buffer is laid out as: front guard, data, the vendor's padding, rear guard.
FRONT_GUARD = ALIGNMENT = 512
REAR_GUARD = 288
BLOCK = 32

WAITING, PREPARE, FIRST, SECOND, SYNCHRONIZE, READ_BACK, STOPPED = range(7)
PHASE_NAMES = ("", "prepare", "first", "second", "synchronize", "read-back", "")
RESULT_BYTES = 1 << 15  # the journal's room for one result
SHAPE_BYTES = 1 << 9  # and for the shape of each resized output
SAMPLE_BYTES = 1 << 6  # and for each timing
MESSAGE_CHARACTERS = 4000
MOST_STRAY_WRITES = 32  # that a result spells out
MOST_AXES = 25  # of a descriptor
IN_LIST = -1  # in the place of a buffer's position: the list describes it

NO_MEMORY_STATUSES = frozenset({207001, 207018})
TIMEOUT_STATUSES = frozenset({107019, 107020, 507014, 507017, 507034, 507046, 507048})
DEAD_CARD_STATUSES = frozenset({507010, 507053, 507054})

Span: TypeAlias = tuple[int, int]
# Start in the image, bytes, and how many of the first of them repeat to the end: 0 for junk throughout.
Fill: TypeAlias = tuple[int, int, int]
# Name, position in the prototype, start in the image, bytes, whether it is an output, aclCreateTensor's arguments.
Buffer: TypeAlias = tuple[str, int, int, int, bool, tuple[Any, ...]]
# An array, a list or a text: position, name, C type and contents. Those are a text's bytes; an array's element type and
# numbers; or for each member of a list None, a tensor's start and description, or a scalar's value and aclDataType.
Compound: TypeAlias = tuple[int, str, str, Any]
Slot: TypeAlias = tuple[int, int | None]  # a position, and the index within the list if the argument is one
# An earlier call: entry point, C types, the positions of its arguments, and of those that it writes. A position beyond
# the prototype is a tensor that it alone gets.
Preparation: TypeAlias = tuple[str, tuple[str, ...], tuple[int, ...], tuple[int, ...]]
Shapes: TypeAlias = tuple[tuple[int, ...], ...]
Job: TypeAlias = tuple[
    str,  # entry point
    tuple[str, ...],  # the C type of each argument
    list[Any],  # plain arguments, with None in the place of each pointer
    list[Buffer],
    list[tuple[int, bytes, int]],  # scalars: position, value, aclDataType
    list[tuple[int, int]],  # aliases: position, and the position whose descriptor it gets
    list[Compound],
    list[Slot],  # the outputs whose shape the operator sets
    tuple[bool, bool],  # whether workspaceSize and executor are null
    int,  # where the image starts in shared memory
    list[Span],  # the parts of the image that are copied and checked; the last ends where the image does
    bool,  # launch
    int,  # the group's number, or 0
    list[Fill],  # the tall tensors, of which the windows hold only samples
    list[Preparation],
    bool,  # whether the second phase needs an executor
    tuple[int, bool],  # how many timings to take, and whether the call writes to an input
    int,  # bytes that the call works on, for its deadline
]
# State, status, phase, message, stray writes, library, and the resized outputs' shapes: None if nothing was launched.
Result: TypeAlias = tuple[str, int | None, int, str, tuple[str, ...], str, Shapes | None]
# In the journal it follows a timed call's result: seconds on the device, of the control and of each phase on the host;
# and the workspace's size.
Measured: TypeAlias = tuple[tuple[tuple[float, ...], ...], int]


def padded(size: int, spare: int) -> int:
    """The bytes that aclrtMalloc reserves for `size`. A kernel may write them all."""
    return -(-size // BLOCK) * BLOCK + spare


def guarded(size: int) -> int:
    """The bytes that a buffer takes with its guards, so that the next one is aligned too."""
    return FRONT_GUARD + -(-(padded(size, BLOCK) + REAR_GUARD) // ALIGNMENT) * ALIGNMENT


def abridged(stray: list[str]) -> tuple[str, ...]:
    """A list of hundreds of tensors can have more stray writes than the journal has room for, or anyone reads."""
    if len(stray) <= MOST_STRAY_WRITES:
        return tuple(stray)
    return (*stray[:MOST_STRAY_WRITES], f"and {len(stray) - MOST_STRAY_WRITES} more")


__getattr__ = former_names(__name__)
