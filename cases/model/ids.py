"""Case ids. An enumerated case's id spells out the whole call, so it never shifts and can be read back.

    aclnnGtTensor/self:FLOAT:3x5:transposed/other:INT8:5/out:BOOL:3x5/edges
    aclnnClampMax/self:INT8:0d/clipValueMax:4:INT8/out:null/random
    aclnnReduceSum/self:FLOAT:2x3x5/dims:array:0_-1/keepDims:false/dtype:FLOAT/out:FLOAT:3/whole
    aclnnCat/tensors:list3:FLOAT:3x5__FLOAT:1x5/dim:0/out:FLOAT:7x5/random

A list gives its length, and then members that repeat until it is full. Text is `text:tanh`.

Ids use only characters that need no quoting in a shell, a glob or pytest's `-k`.
"""

import re
from functools import lru_cache

from aclnn_cts.cases.model.case import MOST_MEMBERS, Alias, Arg, Case, Members, Scalar, Shape, Tensor
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, FORMATS, Number
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.sampling import SAMPLED
from aclnn_cts.cases.plumbing.errors import InputError

RECIPES = ("random", "edges", "sweep", "patterns", "whole", "ties", "specials", "nans", "scaled", "zeros", "lowest")
ROW_RECIPES = ("wide", "shifted", "small", "masked", "infinite", "lone")  # for families that combine elements
LARGE = "large"  # for calls of a real model's size: data that is cheap to make, and judging that is cheap too
ALL_RECIPES = (*RECIPES, *ROW_RECIPES, LARGE, SAMPLED)  # the last suits only huge calls
SEQUENCES = ("", "repeated", "then-data", "then-layout", "then-scalar", "then-seed", "then-offset")


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "0d"


def number_text(number: Number) -> str:
    return repr(number).strip("()").lower()


@lru_cache(maxsize=16384)
def _tensor_text(tensor: Tensor) -> str:
    extras = [word for word in (tensor.layout, tensor.format) if word not in ("dense", "ND")]
    return ":".join((tensor.dtype, shape_text(tensor.shape), *extras))


def _period(texts: list[str]) -> list[str]:
    return next(texts[:length] for length in range(1, len(texts) + 1) if texts[length:] == texts[:-length])


def _members_text(members: Members) -> str:
    texts = [arg_text(member) for member in members]
    if all(isinstance(member, int | float) for member in members):
        return f"array:{'_'.join(texts) or 'empty'}"
    return f"list{len(texts)}:{'__'.join(_period(texts))}"


def _escaped(text: str) -> str:
    """Each byte but letters, digits and `_` is a dash and two hexadecimal digits."""
    return re.sub(rb"\W", lambda byte: b"-%02x" % byte[0][0], text.encode(errors="replace")).decode()


def arg_text(arg: Arg) -> str:
    if isinstance(arg, Tensor):
        return _tensor_text(arg)
    if isinstance(arg, Scalar):
        return f"{number_text(arg.value)}:{arg.dtype}"
    if isinstance(arg, Alias):
        return f"same_as:{arg.same_as}"
    if isinstance(arg, tuple):
        return _members_text(arg)
    if isinstance(arg, str):
        return arg if arg in ALL_DTYPES else f"text:{_escaped(arg)}"
    return "null" if arg is None else number_text(arg)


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


def _parse_real(text: str) -> bool | int | float:
    number = _parse_number(text)
    if isinstance(number, complex):
        raise ValueError(text)
    return number


def _parse_member(text: str) -> Tensor | Scalar | None:
    if text == "null":
        return None
    first, second, *words = text.split(":")
    if first not in ALL_DTYPES:
        if second not in ALL_DTYPES or words:
            raise ValueError(text)
        return Scalar(second, _parse_number(first))
    shape = () if second == "0d" else tuple(map(int, second.split("x")))
    if min(shape, default=0) < 0:
        raise ValueError(text)
    (layout,) = [word for word in words if word not in FORMATS] or ["dense"]
    (format,) = [word for word in words if word in FORMATS] or ["ND"]
    return lay_out(first, shape, layout, format)


def _parse_value(text: str) -> Arg:
    form, colon, rest = text.partition(":")
    if not colon:
        return None if text == "null" else text if text in ALL_DTYPES else _parse_real(text)
    if form == "same_as" and ":" not in rest:
        return Alias(rest)
    if form == "text":
        return re.sub(rb"-(..)", lambda byte: bytes.fromhex(byte[1].decode()), rest.encode()).decode()
    if form == "array":
        return () if rest == "empty" else tuple(map(_parse_real, rest.split("_")))
    if form.startswith("list"):
        length, period = int(form.removeprefix("list")), [_parse_member(each) for each in rest.split("__")]
        if not len(period) <= length <= MOST_MEMBERS:
            raise ValueError(text)
        return tuple([period[at % len(period)] for at in range(length)])
    return _parse_member(text)


def parse_arg_text(text: str) -> Arg:
    """The inverse of `arg_text`. Raises `ValueError` for any other text."""
    try:
        return _parse_value(text)
    except LookupError:
        raise ValueError(text) from None


@lru_cache(maxsize=65536)
def _parse_arg(segment: str) -> tuple[str, Arg]:
    name, text = segment.split(":", 1)
    return name, _parse_value(text)


def parse_id(case_id: str) -> Case:
    """The enumerated case with this id."""
    try:
        api, *segments, data = case_id.split("/")
        sequence, _, recipe = data.rpartition("+")
        args = dict(map(_parse_arg, segments))
        if not args or len(args) < len(segments) or recipe not in ALL_RECIPES or sequence not in SEQUENCES:
            raise ValueError(data)
        return Case(case_id, api, args, recipe, sequence)
    except (ValueError, KeyError, IndexError):
        raise InputError(f"{case_id[:300]!r} is not the id of an enumerated case") from None
