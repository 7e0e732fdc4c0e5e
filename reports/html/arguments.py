"""Arguments as the report's script is given them, so that it needs to know nothing of how an id spells them."""

from typing import NamedTuple

from aclnn_cts.cases.model.case import Alias, Arg, Scalar, Tensor
from aclnn_cts.cases.model.ids import arg_text, number_text, shape_text
from aclnn_cts.reports.analysis.kinds import tested_claims

_MOST_SHOWN = 4


class ShownArgument(NamedTuple):
    """Without its name, since many parameters take the same. `scripts/report/results.js` reads it."""

    dtype: str
    value: str  # a tensor's shape
    layout: str  # empty unless it holds tensors
    format: str
    size: float  # for putting small calls first
    claims: tuple[tuple[str, str], ...]


def _value(arg: Arg) -> str:
    if isinstance(arg, Tensor):
        return shape_text(arg.shape)
    if isinstance(arg, Scalar):
        return number_text(arg.value)
    if isinstance(arg, Alias):
        return f"= {arg.same_as}"
    if isinstance(arg, tuple):
        texts = [_value(member) for member in arg]
        long_list = len(texts) > _MOST_SHOWN and not isinstance(arg[0], int | float)
        return f"[{', '.join(texts[:_MOST_SHOWN])}, … {len(texts)}]" if long_list else f"[{', '.join(texts)}]"
    return arg if isinstance(arg, str) else arg_text(arg)


def shown_argument(arg: Arg) -> ShownArgument:
    members = arg if isinstance(arg, tuple) else (arg,)
    tensors = [each for each in members if isinstance(each, Tensor)]
    dtypes = {each.dtype: None for each in members if isinstance(each, Tensor | Scalar)}
    layout = min([tensor.layout for tensor in tensors], key="dense".__eq__, default="")
    formats = {tensor.format: None for tensor in tensors}
    size = sum([tensor.size + len(tensor.shape) / 16 for tensor in tensors])
    return ShownArgument(" ".join(dtypes), _value(arg), layout, " ".join(formats), size, tested_claims(arg))
