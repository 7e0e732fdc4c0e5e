"""Case ids. An enumerated case's id spells out the whole call, so it never shifts and can be read back.

    aclnnGtTensor/self:FLOAT:3x5:transposed/other:INT8:5/out:BOOL:3x5/edges
    aclnnClampMax/self:INT8:0d/clipValueMax:4:INT8/out:null/random

Ids use only characters that need no quoting in a shell, a glob or pytest's `-k`.
"""

from functools import lru_cache

from aclnn_cts.cases.model.case import Alias, Arg, Case, Scalar, Shape, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, FORMATS, Number
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.plumbing.errors import InputError

RECIPES = ("random", "edges", "sweep", "patterns")
SEQUENCES = ("", "repeated", "then-data", "then-layout", "then-scalar")


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "0d"


def number_text(number: Number) -> str:
    return repr(number).strip("()").lower()


@lru_cache(maxsize=16384)
def _tensor_text(tensor: Tensor) -> str:
    extras = [word for word in (tensor.layout, tensor.format) if word not in ("dense", "ND")]
    return ":".join((tensor.dtype, shape_text(tensor.shape), *extras))


def arg_text(arg: Arg) -> str:
    if isinstance(arg, Tensor):
        return _tensor_text(arg)
    if isinstance(arg, Scalar):
        return f"{number_text(arg.value)}:{arg.dtype}"
    if isinstance(arg, Alias):
        return f"same_as:{arg.same_as}"
    return "null" if arg is None else arg if isinstance(arg, str) else number_text(arg)


def make_case(api: str, args: dict[str, Arg], recipe: str = "random", sequence: str = "") -> Case:
    call = "/".join([f"{name}:{arg_text(arg)}" for name, arg in args.items()])
    return Case(
        f"{api}/{call}/{sequence}+{recipe}" if sequence else f"{api}/{call}/{recipe}", api, args, recipe, sequence
    )


def _parse_number(text: str) -> Number:
    if text in ("true", "false"):
        return text == "true"
    if text.endswith("j"):
        return complex(text)
    return int(text) if text.lstrip("-").isdigit() else float(text)


@lru_cache(maxsize=65536)
def _parse_arg(segment: str) -> tuple[str, Arg]:
    name, first, *rest = segment.split(":")
    if not rest:
        plain = None if first == "null" else first if first in DTYPES else _parse_number(first)
        if isinstance(plain, complex):
            raise ValueError(segment)
        return name, plain
    if first == "same_as":
        return name, Alias(rest[0])
    if first not in DTYPES:
        if rest[0] not in DTYPES:
            raise ValueError(segment)
        return name, Scalar(rest[0], _parse_number(first))
    shape = () if rest[0] == "0d" else tuple(map(int, rest[0].split("x")))
    if min(shape, default=0) < 0:
        raise ValueError(segment)
    layout = next((word for word in rest[1:] if word not in FORMATS), "dense")
    return name, lay_out(first, shape, layout, next((word for word in rest[1:] if word in FORMATS), "ND"))


def parse_id(case_id: str) -> Case:
    """The enumerated case with this id."""
    try:
        api, *segments, data = case_id.split("/")
        sequence, _, recipe = data.rpartition("+")
        if not segments or recipe not in RECIPES or sequence not in SEQUENCES:
            raise ValueError(data)
        return Case(case_id, api, dict(map(_parse_arg, segments)), recipe, sequence)
    except (ValueError, KeyError, IndexError):
        raise InputError(f"{case_id[:300]!r} is not the id of an enumerated case") from None
