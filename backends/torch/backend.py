"""torch's own CPU operators, on real strided views."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module, metadata
from inspect import signature
from typing import Any

import numpy as np

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.model.call import Call, Observation, new_storage, view_of
from aclnn_cts.cases.model.case import TRAILING, Alias, Scalar, Tensor
from aclnn_cts.cases.model.convert import as_passed, computable
from aclnn_cts.cases.model.dtypes import DTYPES, Array
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators import operator_for

_NAMES = {"FLOAT": "float32", "DOUBLE": "float64"}
_REFUSALS = (RuntimeError, TypeError, ValueError, ArithmeticError)
# How torch says that it has no kernel for a dtype, as opposed to refusing a call on purpose.
_NO_KERNEL = ("not implemented for", "not yet implemented", "Promotion for uint16", "ComplexHalf", "Unsupported input")
_ADVICE = "install it, or leave it out with --backend"
_JUNK_BYTES = 1 << 28


class _Unsupported(Exception):
    pass


@cache
def _torch() -> Any:
    # Otherwise torch loads torch_npu, which would open the device in this process.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    try:
        torch = import_module("torch")
    except (ImportError, OSError) as error:
        raise EnvironmentProblem(f"torch does not load ({error}): {_ADVICE}") from None
    torch.set_num_threads(1)
    # torch gives these two warnings once in a process.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.zeros(1, dtype=torch.complex32).to(torch.float32)
    return torch


@cache
def _dtype(name: str) -> Any:
    dtype = getattr(_torch(), _NAMES.get(name, name.lower()), None) if name in DTYPES else None
    if dtype is None:
        raise _Unsupported(f"this torch has no {name}")
    return dtype


@cache
def _counterpart(api: str) -> Callable[[list[Any], Any], Any]:
    """A function of the inputs and of the output view, or None for a fresh output."""
    operator, torch = operator_for(api), _torch()
    call = operator and operator.torch
    if isinstance(call, str) and hasattr(torch, call):
        function = getattr(torch, call)
        return lambda inputs, out: function(*inputs) if out is None else function(*inputs, out=out)
    if not callable(call):
        raise _Unsupported("torch has no counterpart")
    if "out" in signature(call).parameters:
        return lambda inputs, out: call(torch, *inputs, out=out)
    return lambda inputs, out: call(torch, *inputs)


def _view(tensor: Tensor, storage: Array) -> Any:
    dtype = _dtype(tensor.dtype)
    if not storage.size:
        return _torch().empty_strided(tensor.shape, tensor.view_strides, dtype=dtype)
    if tensor.strides is None and storage.size == tensor.size and storage.dtype.isbuiltin == 1:
        return _torch().from_numpy(storage.reshape(tensor.shape))
    flat = _torch().frombuffer(storage.view(np.uint8), dtype=dtype)
    return flat.as_strided(tensor.shape, tensor.view_strides, tensor.offset)


def _apply(function: Callable[[list[Any], Any], Any], inputs: list[Any], out: Any, converts: bool) -> None:
    """Into the view itself where torch can; many of its operators write only their result's own dtype."""
    try:
        answer = function(inputs, out)
    except (RuntimeError, TypeError) as error:
        if any(words in str(error) for words in _NO_KERNEL) or "memory location" in str(error):
            raise
        answer = function(inputs, None)
    if answer is not out:
        if not (converts or _torch().can_cast(answer.dtype, out.dtype)):
            raise TypeError(f"the result type {answer.dtype} cannot be cast to the output type {out.dtype}")
        out.copy_(answer)


def _observe(call: Call) -> Observation:
    function, args = _counterpart(call.case.api), call.case.args
    if len(args) > len(call.params) and any(name in args for name in TRAILING):
        raise _Unsupported("torch has no null pointers")
    storages: dict[str, tuple[Tensor, Array]] = {}
    passed: dict[str, Any] = {}
    shapes, written = [], ""
    for param in call.params:
        name = param.name
        arg = args[name]
        written = written or (name if param.role != "in" and param.kind == "tensor" else "")
        if isinstance(arg, Tensor):
            if arg.beyond_storage:
                raise _Unsupported("torch has no such view")
            storage = new_storage(arg, call.values.get(name), junk=arg.span < _JUNK_BYTES)
            storages[name], passed[name] = (arg, storage), _view(arg, storage)
            shapes += [arg.shape] if param.role != "out" else []
        elif isinstance(arg, Scalar):
            passed[name] = computable(call.values[name]).item()
        elif arg is None and not param.optional:
            raise _Unsupported("torch has no null pointers")
        elif isinstance(arg, str) and param.kind == "plain":
            passed[name] = _dtype(arg)
        else:
            passed[name] = as_passed(arg, param.ctype)
    for name, arg in args.items():
        if isinstance(arg, Alias):
            storages[name], passed[name] = storages[arg.same_as], passed[arg.same_as]
    if written not in storages:
        raise _Unsupported("the call has no output tensor")
    output, storage = storages[written]
    # torch would resize the output instead.
    if shapes.count(output.shape) < len(shapes) and broadcast(tuple(shapes)) != output.shape:
        raise ValueError("the inputs do not broadcast to the output's shape")
    inputs = [passed[param.name] for param in call.params if param.role != "out"]
    _apply(function, inputs, passed[written], str in map(type, args.values()))
    return Observation(outputs={written: view_of(output, storage)} if call.launch else None)


class TorchBackend:
    def __init__(self, options: BackendOptions) -> None:
        pass

    def environment(self) -> Environment:
        try:
            return Environment("torch", metadata.version("torch"))
        except metadata.PackageNotFoundError:
            raise EnvironmentProblem(f"torch is not installed: {_ADVICE}") from None

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        _torch()
        for call in calls:
            try:
                yield _observe(call)
            except _Unsupported as lack:
                yield Observation("unsupported", message=str(lack))
            except MemoryError:
                yield Observation("no-memory")
            except _REFUSALS as error:
                message = str(error).partition("\n")[0]
                lacking = isinstance(error, NotImplementedError) or any(words in message for words in _NO_KERNEL)
                yield Observation("unsupported" if lacking else "raised", message=message)

    def close(self) -> None:
        pass
