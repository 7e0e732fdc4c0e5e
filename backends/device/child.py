"""The child's main loop: answer the parent's requests until it says stop or goes away."""

import ctypes
import os
import resource
from typing import Any

from aclnn_cts.backends.device import channel

_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


class SetupFailure(Exception):
    """Its arguments are the part that is at fault (a `problems.Part`) and what happened."""


def answer_requests(server: object, parent: int, requests: int, replies: int) -> None:
    # The kernel's signal is the only thing that ends a process stuck in C once its parent has been killed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_SIGKILL))
    if os.getppid() != parent:
        return
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Whatever the library starts must not hold the pipes open, or the parent would miss this process's death.
    os.set_inheritable(requests, False)
    os.set_inheritable(replies, False)
    name = ""
    while name != "stop":
        try:
            name, *arguments = channel.receive(requests)
        except EOFError:
            break
        reply: tuple[Any, Any]
        try:
            reply = None, getattr(server, name)(*arguments)
        except SetupFailure as failure:
            reply = failure.args[0], failure.args[1]
        channel.send(replies, reply)
    os._exit(0)  # the exit handlers of a simulator can spin for ever
