"""What coverage needs to know of an argument. A run has very many different arguments, but few kinds of them."""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from aclnn_cts.cases.model.case import Alias, Arg, Case, Scalar, Tensor
from aclnn_cts.cases.model.ids import arg_text, parse_arg_text

REPEATED = "repeated"
_LARGE = 1 << 15
_Parts = tuple[tuple[str, str], ...]


class Aspect(NamedTuple):
    kind: str  # dtype, layout, format, shape, value, alias or data
    param: str
    value: str


class Kind(Struct, eq=False, gc=False):
    claims: tuple[str, ...]  # the keys of those that a valid call with such an argument tests
    aspects: tuple[Aspect, ...]
    leading: "tuple[Kind, ...]" = ()  # what it adds as the first argument, whose shape and format stand for the call's


_REPETITION = Kind((REPEATED,), ())


def tested_claims(arg: Arg) -> _Parts:
    """Each is a key without the parameter's name, which goes between the two parts."""
    if isinstance(arg, tuple):
        return tuple(dict.fromkeys(key for member in dict.fromkeys(arg) for key in tested_claims(member)))
    if isinstance(arg, Scalar):
        return (("dtype", arg.dtype),)
    if not isinstance(arg, Tensor):
        return ()
    special = [("strided", "")] * arg.strided + [("empty", "")] * (0 in arg.shape)
    return (("dtype", arg.dtype), ("rank", str(len(arg.shape))), ("format", arg.format), *special)


def _shape_class(tensor: Tensor) -> str:
    if (size := tensor.size) < 2:
        return "empty" if not size else "one element" if tensor.shape else "0-d"
    return "large" if size >= _LARGE else f"rank {len(tensor.shape)}" if len(tensor.shape) < 4 else "rank 4+"


def _aspects(arg: Arg) -> tuple[_Parts, _Parts]:
    """Those of any argument, and those of the first alone. A list has its first tensor's."""
    tensor = next((each for each in arg if type(each) is Tensor), None) if isinstance(arg, tuple) else arg
    if isinstance(tensor, Tensor):
        leading = ("shape", _shape_class(tensor)), ("format", tensor.format)
        return (("dtype", tensor.dtype), ("layout", tensor.layout)), leading
    if isinstance(arg, Scalar):
        return (("dtype", arg.dtype),), ()
    if isinstance(arg, Alias):
        return (("alias", arg.same_as),), ()
    if isinstance(arg, bool | str) or (isinstance(arg, int) and abs(arg) < 8):  # flags and modes, not sizes
        return (("value", arg if isinstance(arg, str) else arg_text(arg)),), ()
    return (), ()


class _Unnamed(Struct, eq=False, gc=False):
    claims: _Parts
    aspects: _Parts
    leading: _Parts


_one_of_its_kind = lru_cache(maxsize=1 << 14)(_Unnamed)


def _unnamed(arg: Arg) -> _Unnamed:
    return _one_of_its_kind(tested_claims(arg), *_aspects(arg))


@lru_cache(maxsize=1 << 17)
def spelled(text: str) -> tuple[Arg] | tuple[()]:
    """The argument that an id spells so after its name, if there is one."""
    try:
        return (parse_arg_text(text),)
    except ValueError:
        return ()


@lru_cache(maxsize=1 << 17)
def _unnamed_of_text(text: str) -> _Unnamed:
    return _unnamed(*spelled(text) or (None,))


@lru_cache(maxsize=1 << 17)
def _named(name: str, unnamed: _Unnamed) -> Kind:
    claims = tuple([f"{topic} {name} {value}".rstrip() for topic, value in unnamed.claims])
    aspects = tuple([Aspect(kind, name, value) for kind, value in unnamed.aspects])
    return Kind(claims, aspects, (_named(name, _one_of_its_kind((), unnamed.leading, ())),) if unnamed.leading else ())


@lru_cache(maxsize=1024)
def _of_data(segment: str) -> Kind:
    sequence, _, recipe = segment.rpartition("+")
    return Kind((REPEATED,) * (sequence == REPEATED), (Aspect("data", "", recipe),))


@lru_cache(maxsize=1 << 12)
def _of_segment(segment: str) -> Kind:
    name, colon, text = segment.partition(":")
    return _named(name, _unnamed_of_text(text)) if colon else _of_data(segment)


@lru_cache(maxsize=1 << 13)  # products mostly run the same ids, one after the other
def kinds_of_id(case_id: str) -> tuple[Kind, ...]:
    """Of an enumerated case's arguments, and of its data."""
    kinds = tuple(map(_of_segment, case_id.split("/")[1:]))
    return kinds and kinds + kinds[0].leading


def kinds_of_call(case: Case) -> tuple[Kind, ...]:
    """Of a case from a file."""
    kinds = [_named(name, _unnamed(arg)) for name, arg in case.args.items()]
    return (*kinds, *(kinds[0].leading if kinds else ()), *[_REPETITION] * (case.sequence == REPEATED))
