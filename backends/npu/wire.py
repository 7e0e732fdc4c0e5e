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
MESSAGE_CHARACTERS = 4000

NO_MEMORY_STATUSES = frozenset({207001, 207018})
TIMEOUT_STATUSES = frozenset({107019, 107020, 507014, 507017, 507034, 507046, 507048})
DEAD_CARD_STATUSES = frozenset({507010, 507053, 507054})

Span: TypeAlias = tuple[int, int]
# Name, position in the prototype, start in the image, bytes, whether it is an output, aclCreateTensor's arguments.
Buffer: TypeAlias = tuple[str, int, int, int, bool, tuple[Any, ...]]
Job: TypeAlias = tuple[
    str,  # entry point
    tuple[str, ...],  # the C type of each argument
    list[Any],  # plain arguments, with None in the place of each pointer
    list[Buffer],
    list[tuple[int, bytes, int]],  # scalars: position, value, aclDataType
    list[tuple[int, int]],  # aliases: position, and the position whose descriptor it gets
    tuple[bool, bool],  # whether workspaceSize and executor are null
    int,  # where the image starts in shared memory
    list[Span],  # the parts of the image that are copied and checked; the last ends where the image does
    bool,  # launch
    int,  # the group's number, or 0
    int,  # bytes that the call works on, for its deadline
]
# State, status, phase, message, stray writes, library, whether the image now holds the outputs.
Result: TypeAlias = tuple[str, int | None, int, str, tuple[str, ...], str, bool]


def padded(size: int, spare: int) -> int:
    """The bytes that aclrtMalloc reserves for `size`. A kernel may write them all."""
    return -(-size // BLOCK) * BLOCK + spare


def guarded(size: int) -> int:
    """The bytes that a buffer takes with its guards, so that the next one is aligned too."""
    return FRONT_GUARD + -(-(padded(size, BLOCK) + REAR_GUARD) // ALIGNMENT) * ALIGNMENT


__getattr__ = former_names(__name__)
