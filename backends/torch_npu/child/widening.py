"""Some counterparts widen their input, since torch's CPU kernel needs that. A card would then never see the dtype."""

from typing import Any

from aclnn_cts.backends.torch.calling import Unsupported, load_torch, mapped
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.cases.model.dtypes import BITS, KIND

_CONVERSIONS = ("to", "float", "double", "type_as")
WIDENED = "the torch call widens its input"


def tensors_of(nest: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, nest)
    return found


def _root(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


def _bits_of_the_output(call: Call) -> int:
    """A conversion to that dtype may be what the call asks for."""
    args = call.case.resolved()
    outputs = tensors_in({param.name: args[param.name] for param in call.params if param.role != "in"})
    return next((BITS[each.dtype] for each in outputs.values() if KIND[each.dtype] in ("float", "complex")), 0)


class WithoutWidening(load_torch().overrides.TorchFunctionMode):  # type: ignore[misc]
    """Watches the first floating input."""

    def __init__(self, call: Call, inputs: list[Any], harmless_bits: int = 0) -> None:
        super().__init__()
        self._harmless_bits = harmless_bits
        self._call, self._lead = call, next((each for each in tensors_of(inputs) if each.is_floating_point()), None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, lead = func(*args, **kwargs or {}), self._lead
        if lead is not None and getattr(func, "__name__", "") in _CONVERSIONS and _root(args[0]) is _root(lead):
            most = max(8 * lead.element_size(), _bits_of_the_output(self._call), self._harmless_bits)
            if result.is_floating_point() and 8 * result.element_size() > most:
                raise Unsupported(f"{WIDENED}: {lead.dtype} becomes {result.dtype}")
        return result
