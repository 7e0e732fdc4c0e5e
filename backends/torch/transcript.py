"""The calls to torch that a case comes to, as lines of Python."""

from collections.abc import Callable
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple

from aclnn_cts.backends.torch.calling import Function, Unsupported, load_torch, mapped, observe, storage_of
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.plumbing.errors import InputError

_MOST_ELEMENTS, _MOST_LINES = 1 << 20, 400
_MODULES = ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.autograd", "torch._C._nn")


class Transcript(NamedTuple):
    """The lines use `inf`, `nan` and `view(values, dtype, shape, strides, offset)`, which uploads a storage."""

    lines: list[str]
    results: dict[str, str]  # by leaf, the variable that holds it; empty where torch cannot finish without a card


class _Done(BaseException):
    """Nothing after the call itself is wanted."""


def _function_name(function: Any) -> str:
    """As `torch.abs`, or `.abs` for a method."""
    name, torch = getattr(function, "__name__", ""), load_torch()
    if name == "__get__":
        return f".{function.__self__.__name__}"
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    for module in _MODULES:
        own = name.removeprefix(f"{module.rpartition('.')[2]}_")  # linalg_inv is torch.linalg.inv
        if getattr(import_module(module), own, None) is function:
            return f"{module}.{own}"
    if hasattr(torch.Tensor, name):
        return f".{name}"
    raise Unsupported(f"{name} has no public name")


class _Writer:
    """A route that notes each call. On the meta device it needs no kernel, but cannot look at values."""

    def __init__(self, device: str) -> None:
        self._device, self._numbers = device, count(1)
        self._names: dict[int, tuple[str, Any]] = {}  # a tensor is kept, so that no other takes its id
        self.lines: list[str] = []
        self.results: dict[str, str] = {}

    def _named(self, tensor: Any, stem: str = "t") -> str:
        if id(tensor) not in self._names:
            self._names[id(tensor)] = f"{stem}{next(self._numbers)}", tensor
        return self._names[id(tensor)][0]

    def _text(self, value: Any) -> str:
        torch = load_torch()
        if isinstance(value, torch.Tensor) and id(value) in self._names:
            return self._named(value)
        if isinstance(value, list | tuple):
            members = ", ".join(map(self._text, value))
            return f"[{members}]" if isinstance(value, list) else f"({members}{',' * (len(value) == 1)})"
        if isinstance(value, torch.device):
            return '"npu"'
        if isinstance(value, complex):
            return f"complex({value.real!r}, {value.imag!r})"
        if isinstance(value, float):
            return repr(float(value))
        if isinstance(value, slice):
            return f"slice{self._text((value.start, value.stop, value.step))}"
        if value is None or value is ... or isinstance(value, int | str | torch.dtype | torch.memory_format):
            return repr(value)
        raise Unsupported(f"a {type(value).__name__} cannot be written down")

    def _given(self, view: Any, placed: dict[int, Any]) -> Any:
        if id(view) not in placed:
            storage, geometry = storage_of(view), (tuple(view.shape), view.stride(), view.storage_offset())
            if storage.numel() > _MOST_ELEMENTS:
                raise InputError(f"a tensor has more than {_MOST_ELEMENTS:,} elements")
            placed[id(view)] = storage.to(self._device).as_strided(*geometry)
            each = list(map(self._text, storage.tolist()))
            values = f"[{each[0]}] * {len(each)}" if len(each) > 1 == len(set(each)) else f"[{', '.join(each)}]"
            arguments = ", ".join([values, *map(self._text, (view.dtype, *geometry))])
            self.lines.append(f"{self._named(placed[id(view)], 'x')} = view({arguments})")
        return placed[id(view)]

    def _target(self, result: Any) -> str:
        """Empty for what holds no tensor."""
        if isinstance(result, list | tuple):
            members = [self._target(each) or "_" for each in result]
            return f"[{', '.join(members)}]" if set(members) - {"_"} else ""
        return self._named(result) if isinstance(result, load_torch().Tensor) else ""

    def _note(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        name, words = _function_name(function), [*map(self._text, args)]
        words += [f"{key}={self._text(value)}" for key, value in kwargs.items()]
        head = words.pop(0) + name if name.startswith(".") else name
        self.lines.append(head if function.__name__ == "__get__" else f"{head}({', '.join(words)})")
        result = function(*args, **kwargs)  # one that raises stays as the last line
        if target := self._target(result):
            self.lines[-1] = f"{target} = {self.lines[-1]}"
        elif result is not None or function.__name__ == "__get__":
            self.lines.pop()  # it only asked for a size or the like
        return result

    def __call__(self, function: Function, inputs: list[Any], out: Any, call: Call) -> Any:
        torch, note = load_torch(), self._note
        placed: dict[int, Any] = {}
        inputs, out = mapped(lambda view: self._given(view, placed), (inputs, out))

        class Noting(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                return note(func, args, kwargs or {})

        with torch.device(self._device), Noting():
            answer = function(inputs, out, call)
        outputs = [param for param in call.params if param.role != "in"]
        for param, own in zip(outputs, answer if len(outputs) > 1 else [answer], strict=True):
            members = {f"{param.name}[{at}]": each for at, each in enumerate(own or ())} if param.is_list else {}
            self.results |= {leaf: self._text(each) for leaf, each in (members or {param.name: own}).items()}
        raise _Done


def transcript(call: Call) -> Transcript:
    """It is taken on the CPU. Raises `InputError` where there is none to take."""
    attempts = []
    for device in ("cpu", "meta"):
        writer = _Writer(device)
        try:
            attempts.append((writer, observe(call, writer)))
        except _Done:
            break
    else:
        writer, seen = attempts[0]
        if seen.state != "raised" or not writer.lines:
            raise InputError(seen.message)
    if len(writer.lines) > _MOST_LINES:
        raise InputError(f"it takes more than {_MOST_LINES} calls to torch")
    return Transcript(writer.lines, writer.results)
