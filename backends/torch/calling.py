"""Make a call with torch's operators, on real strided views in the host's memory."""

import os
import warnings
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib import import_module
from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.call import Call, Observation, new_storage, view_of
from aclnn_cts.cases.model.case import TRAILING, Alias, Arg, Scalar, Tensor, leaves, member_name, tensors_in
from aclnn_cts.cases.model.convert import as_passed, computable, convert, without_small
from aclnn_cts.cases.model.dtypes import DTYPES, KIND, NUMPY, SMALL_DTYPES, Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators import operator_for

_NAMES = {"FLOAT": "float32", "DOUBLE": "float64"}
_REFUSALS = (RuntimeError, TypeError, ValueError, ArithmeticError, IndexError)
# How torch says that it has no kernel for a dtype, as opposed to refusing a call on purpose.
_NO_KERNEL: tuple[str, ...] = (
    "not implemented for",
    "not yet implemented",
    "Promotion for uint16",
    "ComplexHalf",
    "Unsupported input",
)
# In 2.1 these two take exactly one axis.
_NO_KERNEL += ("all() received an invalid combination", "any() received an invalid combination", "all: You passed")
ADVICE = "install it, or leave it out with --backend"
JUNK_BYTES = 1 << 28
_SIMPLE_SIZE = 1024
# A function of the inputs, of the output view or None for a fresh output, and of the call.
Function = Callable[[list[Any], Any, Call], Any]
# Is given that function and its arguments, and calls it: on a card, say. Its answer is on the host.
Route = Callable[[Function, list[Any], Any, Call], Any]


class Unsupported(Exception):
    pass


@cache
def load_torch() -> Any:
    # Otherwise torch loads torch_npu, which would open the device in this process.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    try:
        torch = import_module("torch")
    except (ImportError, OSError) as error:
        raise EnvironmentProblem(f"torch does not load ({error}): {ADVICE}") from None
    torch.set_num_threads(1)
    # torch gives these two warnings once in a process.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.zeros(1, dtype=torch.complex32).to(torch.float32)
    return torch


def _widened(dtype: str) -> str:
    """torch lacks most small dtypes, and hardly computes in the others."""
    return dtype if dtype not in SMALL_DTYPES else "INT8" if KIND[dtype] == "int" else "FLOAT"


@cache
def _dtype(name: str) -> Any:
    own = _widened(name)
    dtype = getattr(load_torch(), _NAMES.get(own, own.lower()), None) if own in DTYPES else None
    if dtype is None:
        raise Unsupported(f"this torch has no {name}")
    return dtype


@cache
def _counterpart(api: str) -> tuple[Function, Traits]:
    operator = operator_for(api)
    return _function(operator and operator.torch), operator.traits if operator else Traits()


@cache
def knows_the_product(api: str) -> bool:
    operator = operator_for(api)
    return operator is not None and callable(operator.torch) and "call" in signature(operator.torch).parameters


def _first_leaves(call: Call) -> list[Any]:
    args = call.case.resolved()
    return [next((leaf for _, leaf in leaves("", args[param.name])), None) for param in call.params]


def _function(call: object) -> Function:
    torch = load_torch()
    if isinstance(call, str) and hasattr(torch, call):
        function = getattr(torch, call)
        return lambda inputs, out, _: function(*inputs) if out is None else function(*inputs, out=out)
    if not callable(call):
        raise Unsupported("torch has no counterpart")
    if "dtypes" in signature(call).parameters:
        return lambda inputs, out, own: call(torch, *inputs, dtypes=tuple(x and x.dtype for x in _first_leaves(own)))
    if "out_shape" in signature(call).parameters:  # for an operator whose last output alone says what to make
        return lambda inputs, out, own: call(torch, *inputs, out_shape=_first_leaves(own)[-1].shape)
    if "call" in signature(call).parameters:  # for one whose formula depends on a format or on the product
        return lambda inputs, out, own: call(torch, *inputs, call=own)
    if "out" in signature(call).parameters:
        return lambda inputs, out, _: call(torch, *inputs, out=out)
    return lambda inputs, out, _: call(torch, *inputs)


def _view(tensor: Tensor, storage: Array) -> Any:
    dtype = _dtype(tensor.dtype)
    if not storage.size:
        return load_torch().empty_strided(tensor.shape, tensor.view_strides, dtype=dtype)
    flat = load_torch().frombuffer(storage.view(np.uint8), dtype=dtype)
    return flat.as_strided(tensor.shape, tensor.view_strides, tensor.offset)


@lru_cache(maxsize=1024)
def _junk_if_simple(tensor: Tensor) -> Array | None:
    """For most tensors: a small one that fills its storage, in a dtype that torch takes from numpy."""
    whole = tensor.strides is None and tensor.storage_shape is None and not tensor.offset
    if not whole or not 0 < tensor.size <= _SIMPLE_SIZE or tensor.dtype in SMALL_DTYPES:
        return None
    _dtype(tensor.dtype)  # which this torch may lack
    return view_of(tensor, new_storage(tensor, None)) if NUMPY[tensor.dtype].isbuiltin == 1 else None


def _apply(call: Call, function: Function, inputs: list[Any], out: Any, result: str) -> None:
    """Many of torch's operators write only their result's own dtype, so any other output gets a copy.

    The form is chosen beforehand: a refusal is never tried again in the other.
    """
    tensor = load_torch().Tensor
    own_dtype = result == "same" and all(each.dtype == out.dtype for each in inputs if isinstance(each, tensor))
    answer = function(inputs, out if own_dtype else None, call)
    if answer is not out:
        if not (result == "converted" or load_torch().can_cast(answer.dtype, out.dtype)):
            raise TypeError(f"the result type {answer.dtype} cannot be cast to the output type {out.dtype}")
        out.copy_(answer)


class _Arguments:
    """A call's arguments as torch takes them, and what each tensor holds."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.held: dict[str, Array] = {}
        self.passed: dict[str, Any] = {}
        self.widened = False
        args, aliases = call.case.args, {}
        for param in call.params:
            arg = args[name := param.name]
            if type(arg) is Tensor:
                self.passed[name] = self._tensor(name, arg)
            elif type(arg) is Alias:
                aliases[name] = arg.same_as
            else:
                self.passed[name] = self._argument(param, arg)
        for name, first in aliases.items():
            self.passed[name] = self.passed[first]
            for leaf, _ in leaves(first, args[first]):
                self.held[name + leaf.removeprefix(first)] = self.held[leaf]

    def _tensor(self, name: str, leaf: Tensor) -> Any:
        values = self._call.values.get(name)
        if (junk := _junk_if_simple(leaf)) is not None:
            held = self.held[name] = np.array(junk if values is None else values, order="C")
            return load_torch().from_numpy(held)
        if leaf.beyond_storage:
            raise Unsupported("torch has no such view")
        plain = Tensor(leaf.dtype, leaf.shape) if leaf.tiled else leaf
        if leaf.dtype in SMALL_DTYPES:
            plain, self.widened = replace(plain, dtype=_widened(leaf.dtype)), True
            values = values if values is None else without_small(values)
        storage = new_storage(plain, values, junk=leaf.span < JUNK_BYTES)
        self.held[name] = view_of(plain, storage)
        return _view(plain, storage)

    def _leaf(self, name: str, leaf: object) -> Any:
        if isinstance(leaf, Scalar):
            return computable(self._call.values[name]).item()
        if not isinstance(leaf, Tensor):
            raise Unsupported("torch has no null pointers")
        return self._tensor(name, leaf)

    def _argument(self, param: Param, arg: Arg) -> Any:
        if isinstance(arg, Scalar) or (arg is None and not param.optional):
            return self._leaf(param.name, arg)
        if isinstance(arg, tuple) and param.is_list:
            return [self._leaf(member_name(param.name, at), member) for at, member in enumerate(arg)]
        return _dtype(arg) if isinstance(arg, str) and param.kind == "plain" else as_passed(arg, param.ctype)


def _pointwise(call: Call, function: Function, arguments: _Arguments, inputs: list[Any]) -> dict[str, Array]:
    held, shapes, written = arguments.held, [], ""
    for param in call.params:
        if param.role != "in" and param.kind == "tensor":
            written = written or param.name
        if param.role != "out" and param.name in held:
            shapes.append(held[param.name].shape)
    if written not in held:
        raise Unsupported("the call has no output tensor")
    shape = held[written].shape
    # torch would resize the output instead.
    if shapes.count(shape) < len(shapes) and broadcast(tuple(shapes)) != shape:
        raise ValueError("the inputs do not broadcast to the output's shape")
    _apply(call, function, inputs, arguments.passed[written], _counterpart(call.case.api)[1].result)
    return {written: held[written]}


def _copy(answer: Any, out: Any, converted: bool) -> None:
    """Axes of extent 1 aside, where the pages and torch differ, the shapes must agree."""
    if answer.squeeze().shape != out.squeeze().shape:
        raise ValueError(f"the result has the shape {list(answer.shape)}, the output {list(out.shape)}")
    if not (converted or load_torch().can_cast(answer.dtype, out.dtype)):
        raise TypeError(f"the result type {answer.dtype} cannot be cast to the output type {out.dtype}")
    if answer is not out:
        out.copy_(answer.reshape(out.shape))


def _whole(call: Call, function: Function, arguments: _Arguments, inputs: list[Any]) -> dict[str, Array]:
    """torch makes its own outputs, which are then copied into the views."""
    params, given = [param for param in call.params if param.role != "in"], function(inputs, None, call)
    outputs = {}
    for param, answer in zip(params, given if len(params) > 1 else [given], strict=True):
        name, out = param.name, arguments.passed[param.name]
        if out is None or answer is None:
            continue
        if name in call.resized:
            dtype, found = arguments.held[name].dtype, answer.to(out.dtype).contiguous()
            outputs[name] = found.flatten().view(load_torch().uint8).numpy().view(dtype).reshape(found.shape)
            continue
        for position, pair in enumerate(zip(answer, out, strict=True) if param.is_list else [(answer, out)]):
            _copy(*pair, _counterpart(call.case.api)[1].result == "converted")
            leaf = member_name(name, position) if param.is_list else name
            outputs[leaf] = arguments.held[leaf]
    return outputs


def _observe(call: Call, route: Route | None) -> Observation:
    (function, traits), args = _counterpart(call.case.api), call.case.args
    function = partial(route, function) if route else function
    if len(args) > len(call.params) and any(name in args for name in TRAILING):
        raise Unsupported("torch has no null pointers")
    arguments = _Arguments(call)
    inputs = [arguments.passed[param.name] for param in call.params if param.role != "out"]
    outputs = (_pointwise if isinstance(traits.family, Pointwise) else _whole)(call, function, arguments, inputs)
    if arguments.widened:
        for leaf, tensor in tensors_in(call.case.resolved()).items():
            if tensor.dtype in SMALL_DTYPES and leaf in outputs:
                outputs[leaf] = convert(outputs[leaf], tensor.dtype)
    return Observation(outputs=outputs if call.launch else None)


def observe(call: Call, route: Route | None = None) -> Observation:
    try:
        return _observe(call, route)
    except Unsupported as lack:
        return Observation("unsupported", message=str(lack))
    except AttributeError as error:
        if not isinstance(error.obj, ModuleType):
            raise
        return Observation("unsupported", message=f"this torch has no {error.name}")
    except MemoryError:
        return Observation("no-memory")
    except _REFUSALS as error:
        message = str(error).partition("\n")[0]
        lacking = isinstance(error, NotImplementedError) or any(words in message for words in _NO_KERNEL)
        return Observation("unsupported" if lacking else "raised", message=message)


def mapped(change: Callable[[Any], Any], nest: Any) -> Any:
    """With each tensor changed, also within lists and tuples."""
    if isinstance(nest, list | tuple):
        members = [mapped(change, each) for each in nest]
        return members if isinstance(nest, list) else tuple(members)
    return change(nest) if isinstance(nest, load_torch().Tensor) else nest


def storage_of(view: Any) -> Any:
    """All of it, as a flat tensor."""
    return load_torch().empty(0, dtype=view.dtype).set_(view.untyped_storage())
