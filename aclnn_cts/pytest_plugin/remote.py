"""Remote xdist workers: probe their hosts, and go on without one that is gone."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import execnet
import msgspec
import pytest

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.engine.host import Host, Request

_PROBE = "from aclnn_cts.engine.host import answer; channel.send(answer(channel.receive()))"


def address(gateway: Any) -> str:
    """Empty for a worker on this machine."""
    spec = gateway.spec
    return "" if spec.popen else str(spec.ssh or spec.socket or spec.vagrant_ssh)


def _misspelt(text: str) -> str:
    try:
        spec = execnet.XSpec(text)
    except (ValueError, AttributeError, IndexError) as error:
        return str(error) if text else "it is empty"
    if isinstance(spec.socket, str) and not spec.installvia and not spec.socket.rpartition(":")[2].isdigit():
        return "write socket=HOST:PORT"
    reachable = (
        spec.popen or spec.via or any(isinstance(to, str) and to for to in (spec.ssh, spec.socket, spec.vagrant_ssh))
    )
    return "" if reachable or spec.installvia else "a worker is popen, ssh=HOST or socket=HOST:PORT"


def check_workers(config: pytest.Config) -> None:
    """xdist meets a misspelt worker with a traceback, and in some combinations drops the hosts without a word."""
    given: list[str] = getattr(config.known_args_namespace, "tx", None) or []
    specs = [re.sub(r"^\d+\*", "", text) for text in given]
    for flag, texts in (("--tx", specs), ("--px", getattr(config.option, "px", None) or [])):
        for text in texts:
            if reason := _misspelt(text):
                raise InputError(f"{flag} {text}: {reason}")
    ids = [name for name in (execnet.XSpec(spec).id for spec in specs) if name]
    if len(set(ids)) < len(ids):
        raise InputError("--tx gives one id to two workers")
    workers = getattr(config.option, "numprocesses", None)
    if set(specs) <= {"popen"} or config.option.collectonly or workers == 0:
        return
    if workers:
        raise InputError("-n would replace the workers that --tx names: give one of the two")
    if not config.pluginmanager.has_plugin("dsession"):
        raise InputError("--tx needs --dist load, or everything would run here")


def only_remote_workers(config: pytest.Config) -> bool:
    specs: list[str] = getattr(config.option, "tx", None) or []
    return config.pluginmanager.has_plugin("dsession") and not any("popen" in spec for spec in specs)


def probe_remote(gateway: Any, request: Request) -> Host:
    channel = gateway.remote_exec(_PROBE)
    try:
        channel.send(msgspec.msgpack.encode(request))
        host, problem = channel.receive()
        channel.waitclose()
    except (channel.RemoteError, EOFError, OSError) as error:
        host, problem = b"", f"aclnn-cts must be installed there: {str(error).strip().splitlines()[-1:]}"
    if problem:
        raise EnvironmentProblem(f"host {address(gateway)} cannot take part: {problem}")
    return msgspec.msgpack.decode(host, type=Host)


def survive_lost_hosts(dsession: Any, lost: list[str]) -> None:
    """xdist replaces a dead worker, and ends the whole run if its host no longer answers. No hook can decline that."""
    replace_worker = dsession._clone_node

    def replace_if_possible(node: Any) -> Any:
        try:
            return replace_worker(node)
        except pytest.exit.Exception:
            if len(dsession._active_nodes) == 1:
                raise
            lost.append(f"Host {address(node.gateway)} was lost; its share went to the other workers.")
            return None

    dsession._clone_node = replace_if_possible


def name_silent_hosts(dsession: Any, reported: Callable[[], AbstractContextManager[None]]) -> None:
    """xdist lets a failure to connect through as an internal error that does not say which host it was."""
    group = dsession.nodemanager.group
    connect = group.makegateway

    def connect_or_explain(spec: Any) -> Any:
        with reported():
            try:
                return connect(spec)
            except (OSError, EOFError, execnet.HostNotFound) as error:
                raise EnvironmentProblem(f"host {spec.ssh or spec.socket or spec} does not answer: {error}") from None
            except (ValueError, TypeError, LookupError, OverflowError, AssertionError, execnet.RemoteError) as error:
                raise InputError(f"--tx {spec} cannot be started: {error!r}") from None

    group.makegateway = connect_or_explain
