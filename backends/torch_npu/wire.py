"""What passes between the backend and its child. It goes through a file that they share, as it may be huge."""

import pickle
from typing import Any, Literal, NamedTuple, TypeAlias

from aclnn_cts.cases.model.call import Observation

# The calls of an entry point for which a warning holds: all, those of one dtype, or those with the same wide dtypes.
Reach: TypeAlias = Literal["entry point", "dtype", "wide dtypes"]


class Answer(NamedTuple):
    seen: Observation
    fault: bool = False  # the process cannot go on
    warned: Reach | None = None  # it has given a warning that it will not repeat


def put(descriptor: int, content: object) -> None:
    with open(descriptor, "r+b", closefd=False) as file:
        file.seek(0)
        pickle.dump(content, file, pickle.HIGHEST_PROTOCOL)
        file.truncate()


def take(descriptor: int) -> Any:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        return pickle.load(file)
