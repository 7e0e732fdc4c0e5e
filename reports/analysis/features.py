"""What can be said about a case without running it: the words in which triage explains a group of failures."""

from collections.abc import Iterator
from functools import lru_cache
from math import isinf, prod
from typing import Any, NamedTuple, TypeAlias

from aclnn_cts.cases.model.case import Alias, Arg, Case, Members, Scalar, Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, KIND, NUMPY, Number
from aclnn_cts.cases.model.layouts import BLOCK_BYTES
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.reports.text import Words

# A function that yields some features, and its arguments. Far fewer of these differ than tensors do.
_Part: TypeAlias = tuple[Any, ...]
_BYTE_STEPS = {"32 bytes": 5, "256 bytes": 8, "4 KiB": 12, "64 KiB": 16, "128 KiB": 17, "1 MiB": 20, "8 MiB": 23}
_EXTENT_STEPS = (16, 64, 256, 4096, 65535)
_MEMBER_STEPS = (1, 2, 16, 32, 50, 256)
_KINDS = {
    "float": Words("floating-point", "浮点类型"),
    "int": Words("of an integer type", "整数类型"),
    "complex": Words("complex", "复数类型"),
}
_RECIPES = {
    "random": "随机值",
    "edges": "边界值",
    "sweep": "对数扫描",
    "patterns": "全部位模式",
    "whole": "小整数",
    "ties": "相等值",
    "specials": "特殊值",
    "nans": "大量 NaN",
    "scaled": "各行量级不同",
    "wide": "夹有大整数",
    "shifted": "各行远离零",
    "small": "接近零的值",
    "masked": "行的一端为负无穷",
    "infinite": "整行无穷",
    "lone": "每行一个特殊值",
    "zeros": "除数含零",
    "lowest": "最小整数除以 -1",
    "sampled": "按行重复、抽样判定",
}
_INPUT, _OUTPUT = Words("an input", "某个输入"), Words("the output", "输出")
_TENSOR, _POINTER, _SCALAR = (
    Words("a tensor", "某个张量"),
    Words("a pointer", "某个指针"),
    Words("a scalar", "某个标量"),
)


class Feature(NamedTuple):
    """A yes-or-no fact. One with a `scope` is one of a set of names; one without words only tells groups apart."""

    name: str
    scope: str = ""  # api, page, dtype, product, param, expect or symptom
    present: Words | None = None
    absent: Words | None = None
    rank: int = 0  # of two that explain as much, the lower is the plainer
    param: str = ""  # that it speaks of: its absence means nothing for a call without one


@lru_cache(maxsize=65536)
def _fact(subject: Words, en: str, zh: str, rank: int, negatable: bool = False) -> Feature:
    """That `subject` is `en`."""
    present = Words(f"{subject.en} is {en}", f"{subject.zh}为{zh}")
    article, _, noun = subject.en.partition(" ")
    if article in ("a", "an"):
        absent = Words(f"no {noun} is {en}", f"没有{subject.zh.removeprefix('某个')}为{zh}")
    else:
        absent = Words(f"{subject.en} is not {en}", f"{subject.zh}不是{zh}")
    param = "" if noun else article.strip("`")
    return Feature(present.en, "", present, absent if negatable else None, rank + bool(noun), param)


def _whole(en: str, zh: str, absent: Words | None = None) -> Feature:
    return Feature(en, "", Words(en, zh), absent, 3)


def _dtype_facts(subject: Words, dtype: str) -> Iterator[Feature]:
    yield _fact(subject, dtype, f" {dtype} ", 2)
    if kind := _KINDS.get(KIND[dtype]):
        yield _fact(subject, *kind, 4, True)
    bits = BITS[dtype]
    yield _fact(subject, f"{bits} bits wide", f" {bits} 位宽", 6)


class _View(NamedTuple):
    """All that `_view_facts` tells of a tensor, which many have in common."""

    dtype: str
    strided: bool
    layout: str
    offset: bool
    reshaped: bool
    format: str
    size: int  # up to 2
    has_axes: bool


def _view_of(tensor: Tensor) -> _View:
    placing = tensor.strided, tensor.layout, bool(tensor.offset), tensor.storage_dims != tensor.shape, tensor.format
    return _View(tensor.dtype, *placing, min(tensor.size, 2), bool(tensor.shape))


def _view_facts(subject: Words, view: _View) -> Iterator[Feature]:
    yield from _dtype_facts(subject, view.dtype)
    if view.strided:
        yield _fact(subject, "strided", "非连续视图", 0, True)
    if view.layout not in ("dense", "custom"):
        yield _fact(subject, f"laid out as {view.layout}", f" {view.layout} 布局", 2)
    if view.offset:
        yield _fact(subject, "offset in its storage", "带偏移的视图", 2)
    if view.reshaped:
        yield _fact(subject, "a view of another shape than its storage", "与存储形状不同的视图", 4, True)
    if view.format != "ND":
        yield _fact(subject, f"in format {view.format}", f" {view.format} 格式", 2)
    if view.size < 2:
        yield _fact(subject, *(("one element", "单元素"), ("empty", "空"))[view.size == 0], 0, True)
    if not view.has_axes:
        yield _fact(subject, "0-d", "零维", 0, True)


def _size_facts(subject: Words, axes: int, size: int) -> Iterator[Feature]:
    for rank in range(2, min(axes, 9) + 1):
        yield _fact(subject, f"of rank {rank} or more", f" {rank} 维及以上", 4)
    for label, power in _BYTE_STEPS.items():
        if size > 1 << power:
            yield _fact(subject, f"over {label}", f"大于 {label} ", 4)
    if size % BLOCK_BYTES and subject == _OUTPUT:
        yield _fact(subject, f"no multiple of {BLOCK_BYTES} bytes", f"非 {BLOCK_BYTES} 字节对齐", 2)


def _length_facts(subject: Words, longest: int, last: int) -> Iterator[Feature]:
    for step in _EXTENT_STEPS:
        if longest > step:
            yield _fact(subject, f"longer than {step:,} on some axis", f"某一轴长于 {step} ", 6)
        if last > step:
            yield _fact(subject, f"longer than {step:,} on its last axis", f"末轴长于 {step} ", 6)


def _named(name: str) -> Words:
    return Words(f"`{name}`", f"`{name}` ")


def _own_facts(name: str, view: _View) -> Iterator[Feature]:
    yield Feature(name, "param")
    yield from _view_facts(_named(name), view)


def _role_facts(role: str, view: _View) -> Iterator[Feature]:
    for subject in (_TENSOR, *[_INPUT] * (role != "out"), *[_OUTPUT] * (role != "in")):
        yield from _view_facts(subject, view)


def _extent_facts(role: str, shape: Shape, itemsize: int) -> Iterator[Feature]:
    for subject in (_TENSOR, *[_OUTPUT] * (role != "in")):
        yield from _size_facts(subject, len(shape), prod(shape) * itemsize)
    if len(shape) > 1:
        yield from _length_facts(_TENSOR, max(shape), shape[-1])


def _tensor_parts(name: str, tensor: Tensor, role: str) -> tuple[_Part, ...]:
    view, itemsize = _view_of(tensor), NUMPY[tensor.dtype].itemsize
    return (_own_facts, name, view), (_role_facts, role, view), (_extent_facts, role, tensor.shape, itemsize)


def _number_facts(subject: Words, value: Number) -> Iterator[Feature]:
    real = value.real
    if real != real:
        yield _fact(subject, "NaN", " NaN ", 2)
    elif isinf(real):
        yield _fact(subject, "infinite", "无穷", 2)
    elif real % 1:
        yield _fact(subject, "no whole number", "非整数", 4)
    if value == 0:
        yield _fact(subject, "zero", "零", 4, True)
    if real < 0:
        yield _fact(subject, "negative", "负数", 4)
    if abs(real) > 1 << 24:
        yield _fact(subject, "beyond 2^24", "绝对值大于 2^24 ", 4)


def _arg_facts(name: str, arg: Arg, role: str) -> Iterator[Feature]:
    named = _named(name)
    yield Feature(name, "param")
    if arg is None:
        yield from (_fact(subject, "null", "空指针", 0) for subject in (named, _POINTER))
    elif isinstance(arg, Alias):
        yield _fact(named, f"the same tensor as `{arg.same_as}`", f"与 `{arg.same_as}` 相同的张量", 0)
    elif isinstance(arg, Tensor):
        for facts, *about in _tensor_parts(name, arg, role):
            yield from facts(*about)
    elif isinstance(arg, Scalar):
        for subject in (named, _SCALAR):
            yield from _dtype_facts(subject, arg.dtype)
            yield from _number_facts(subject, arg.value)
    elif isinstance(arg, tuple):
        yield from _members_facts(name, arg, role)
    else:
        yield _fact(named, str(arg), f" {arg} ", 2)
        if type(arg) is int and arg < 0:
            yield _fact(named, "negative", "负数", 4, True)


def _members_facts(name: str, members: Members, role: str) -> Iterator[Feature]:
    """A list has the features of each of its members."""
    named = _named(name)
    if not members:
        yield _fact(named, "empty", "空", 0)
    for step in _MEMBER_STEPS:
        if len(members) > step:
            yield _fact(named, f"longer than {step}", f"多于 {step} 项", 2, True)
    numbers = [member for member in members if isinstance(member, int | float)]
    if numbers:
        yield _fact(named, str(numbers)[:60], f" {str(numbers)[:60]} ", 2)
    if any(number < 0 for number in numbers):
        yield _fact(named, "negative somewhere", "含负数", 4, True)
    for member in () if numbers else dict.fromkeys(members):
        yield from _arg_facts(name, member, role)


BROADCAST = _whole("the inputs differ in shape", "输入形状不同", Words("the inputs have one shape", "输入形状相同"))
MIXED = _whole("the inputs differ in dtype", "输入类型不同", Words("the inputs have one dtype", "输入类型相同"))
CAST = _whole("the output's dtype is not the first input's", "输出类型与首个输入不同")
IN_PLACE = _whole("the call is in place", "原地调用")


def call_facts(data: str, compute: str, claims: tuple[str, ...]) -> Iterator[Feature]:
    """`data` is the last part of an id."""
    sequence, _, recipe = data.rpartition("+")
    if recipe in _RECIPES:
        absent = Words("the data is not random", "数据不是随机值") if recipe == "random" else None
        yield _whole(f"the data is {recipe}", f"数据为{_RECIPES[recipe]}", absent)
    if sequence:
        yield _whole("the case is several calls", "用例包含多次调用")
        yield _whole(f"the sequence is {sequence}", f"调用序列为 {sequence}")
    if compute in KIND:
        yield from _dtype_facts(Words("the compute dtype", "计算类型"), compute)
    for kind in sorted({claim.partition(":")[0] for claim in claims}):
        yield _whole(f"the call breaks a {kind} rule", f"调用违反 {kind} 规则")


def parts_of(name: str, arg: Arg, role: str) -> tuple[_Part, ...]:
    return _tensor_parts(name, arg, role) if isinstance(arg, Tensor) else ((_arg_facts, name, arg, role),)


@lru_cache(maxsize=16384)
def _worded(name: str, arg: Arg, role: str) -> frozenset[str]:
    return frozenset(feature.name for feature in _arg_facts(name, arg, role) if feature.present)


def facts_of(spec: Spec, case: Case) -> set[str]:
    """What triage could say of the call's arguments, in English."""
    roles = {param.name: param.role for param in spec.outputs}
    args = [*case.resolved().items(), *[pair for pair in case.args.items() if isinstance(pair[1], Alias)]]
    facts = set[str]().union(*(_worded(name, arg, roles.get(name, "in")) for name, arg in args))
    shapes = {arg.shape for name, arg in args if isinstance(arg, Tensor) and roles.get(name) != "out"}
    return facts | {BROADCAST.name} if len(shapes) > 1 else facts
