"""The small language in which rules and known deviations say which calls they mean.

    not castable(promote(self.dtype, other.dtype), out.dtype)
    self.dtype in INTS and other.rank == 0 and mode in (1, 2)
    out.shape != x.shape[:-1] + (x.shape[-1] // 2,)

It is written like Python, but only the syntax and names listed here exist, and nothing reaches `eval`.
A part that has no value (a null pointer's dtype, an impossible promotion) leaves the condition undecided, and an
undecided condition does not hold; `or` and `and` still decide when their other side settles it.
"""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

from aclnn_cts.cases.model import dtypes
from aclnn_cts.cases.model.case import Scalar
from aclnn_cts.cases.model.convert import convert, from_numbers, to_numbers
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.specs import promotion

Scope: TypeAlias = Mapping[str, Any]
_Code: TypeAlias = Callable[[Scope], Any]

MAX_LENGTH = 4000
# With no loops in the language, these bound the time and memory of any condition, abbreviations written out.
MAX_PARTS = 5000
MAX_DEPTH = 80
_MAX_SIZE = 1 << 256
# A parameter may be called lambda. With a full-width first letter that is no keyword, and parses as the plain name.
_LAMBDA_OR_TEXT = re.compile(r"""\b(lambda)\b|'[^']*'|"[^"]*\"""")


class Undecided(Exception):
    pass


# What a name without a value, a null pointer or an argument of another kind raises on the way.
NO_VALUE = (Undecided, AttributeError, LookupError, TypeError, ValueError, ArithmeticError)


def _fold(table: Callable[[str, str], str | None]) -> Callable[..., str]:
    def promoted(first: str, *others: str) -> str:
        for other in others:
            result = table(first, other)
            if result is None:
                raise Undecided
            first = result
        return first

    return promoted


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    shape = promotion.broadcast(shapes)
    if shape is None:
        raise Undecided
    return shape


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            function(*arguments)
        except Undecided:
            return False
        return True

    return test


def fits(value: dtypes.Number, dtype: str) -> bool:
    """Whether an integer dtype holds the whole part of `value`. Any other dtype holds everything."""
    low, high = dtypes.INT_RANGE.get(dtype, (None, None))
    return low is None or high is None or bool(low - 1 < value.real < high + 1)


def _size(shape: tuple[int, ...]) -> int:
    size = 1
    for extent in shape:
        size *= operator.index(extent)
        if abs(size) > _MAX_SIZE:
            raise Undecided
    return size


def _rounded(value: dtypes.Number, dtype: str) -> dtypes.Number:
    return to_numbers(convert(from_numbers([value.real], "DOUBLE"), dtype))[0]


def _on_numbers(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Bounded, so that no condition can fill the memory."""

    def worked(left: Any, right: Any) -> Any:
        if not isinstance(left, int | float | complex) or not isinstance(right, int | float | complex):
            raise Undecided
        result = function(left, right)
        if isinstance(result, int) and abs(result) > _MAX_SIZE:
            raise Undecided
        return result

    return worked


def _plus(left: Any, right: Any) -> Any:
    return left + right if isinstance(left, tuple) else _on_numbers(operator.add)(left, right)


def _difference(left: Any, right: Any) -> Any:
    return left - right if isinstance(left, int | float | complex) else frozenset(left).difference(right)


def _listed(axes: Any) -> tuple[int, ...]:
    return axes if isinstance(axes, tuple) else (operator.index(axes),)


def _are_axes(axes: Any, rank: int) -> bool:
    """One axis or several, counted from either end. A tensor of rank 0 counts as having one."""
    return all(-max(rank, 1) <= axis < max(rank, 1) for axis in _listed(axes))


def _repeats(axes: Any, rank: int) -> bool:
    return _are_axes(axes, rank) and len({axis % max(rank, 1) for axis in _listed(axes)}) < len(_listed(axes))


def _extents(shape: tuple[int, ...], axes: Any) -> tuple[int, ...]:
    return tuple((shape or (1,))[axis] for axis in _listed(axes))


def _without(shape: tuple[int, ...], axes: Any) -> tuple[int, ...]:
    dropped = {range(max(len(shape), 1))[axis] for axis in _listed(axes)}
    return tuple(extent for axis, extent in enumerate(shape) if axis not in dropped)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "null": lambda arg: arg is None,
    "is_scalar": lambda arg: isinstance(arg, Scalar),
    "promote": _fold(promotion.promote),
    "promotable": _succeeds(_fold(promotion.promote)),
    "promote_scalar": _fold(promotion.promote_scalar),
    "promotable_scalar": _succeeds(_fold(promotion.promote_scalar)),
    "castable": promotion.castable,
    "kind": promotion.kind_order,  # 0 bool, 1 integer, 2 float, 3 complex
    "floating": lambda dtype: "FLOAT" if promotion.kind_order(dtype) < 2 else dtype,
    "real_part": lambda dtype: dtypes.REAL_PART.get(dtype, dtype),
    "complex_of": lambda dtype: promotion.COMPLEX_OF.get(dtype, dtype),
    "fits": fits,
    "broadcast": _broadcast,
    "broadcastable": _succeeds(_broadcast),
    "merged_axes": lru_cache(maxsize=4096)(lambda *shapes: promotion.merged_axes(shapes)),
    "rounded": _rounded,
    "all_in": lambda items, group: all(item in group for item in items),
    "any_in": lambda items, group: any(item in group for item in items),
    "same": lambda first, *others: all(other == first for other in others),
    "size": _size,
    "any_below": lambda items, bounds: any(item < bound for item, bound in zip(items, bounds, strict=True)),
    "are_axes": _are_axes,
    "repeats": _repeats,
    "extents": _extents,
    "without": _without,
    "has_null": lambda members: any(member is None for member in members),
    "sum": lambda numbers: reduce(_on_numbers(operator.add), numbers, 0),
    "min": min,
    "max": max,
    "len": len,
    "abs": abs,
}
CONSTANTS: dict[str, Any] = {
    **{name: name for name in (*dtypes.NAMED_DTYPES, *dtypes.FORMATS)},
    **{name: getattr(dtypes, name) for name in ("INTS", "FLOATS", "COMPLEX", "WIDE_UNSIGNED", "PUBLIC_FORMATS")},
    "ANY": frozenset(dtypes.DTYPES),
    "LIMITED_BROADCAST": promotion.LIMITED_BROADCAST,
}
# Attribute: the facet of a call that it reads.
ATTRIBUTES = {
    "dtype": "dtype",
    **dict.fromkeys(("shape", "rank", "size"), "shape"),
    **dict.fromkeys(("format", "layout", "offset", "strided", "tiled", "overlaps", "beyond_storage"), "view"),
    **dict.fromkeys(("strided_axes", "view_strides", "span", "storage_size"), "view"),
    "value": "value",
    "dtypes": "dtype",
    "shapes": "shape",
    "ranks": "shape",
    "sizes": "shape",
    "formats": "view",
    "values": "value",
}
_OF_EACH = ("dtypes", "shapes", "ranks", "sizes", "formats", "values")  # of a list of tensors or scalars
_OF_ANY = ("strided", "overlaps", "beyond_storage")  # true of a list if true of a member
_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_BINARY: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.BitOr: lambda left, right: frozenset(left).union(right),
    ast.Add: _plus,
    ast.Sub: _difference,
    ast.Mult: _on_numbers(operator.mul),
    ast.FloorDiv: _on_numbers(operator.floordiv),
    ast.Mod: _on_numbers(operator.mod),
}


class Abbreviation(NamedTuple):
    """A name, perhaps with parameters, that stands for an expression."""

    parameters: tuple[str, ...]
    body: ast.expr


@dataclass(frozen=True, slots=True)
class _Constant:
    """A part that is worked out once, when it is compiled."""

    value: Any

    def __call__(self, scope: Scope) -> Any:
        return self.value


class Expression(NamedTuple):
    code: _Code
    names: frozenset[str]  # what it needs from the scope
    facets: frozenset[str]  # which of null, dtype, shape, view and value it reads from tensors and scalars

    def value(self, scope: Scope) -> Any:
        """None when undecided."""
        try:
            return self.code(scope)
        except NO_VALUE:
            return None

    def holds(self, scope: Scope) -> bool:
        try:
            return bool(self.code(scope))
        except NO_VALUE:
            return False


def _connective(parts: list[_Code], settles: bool) -> _Code:
    known = [bool(part.value) for part in parts if isinstance(part, _Constant)]
    parts = [part for part in parts if not isinstance(part, _Constant)]
    if settles in known or not parts:
        return _Constant(settles if settles in known else not settles)

    def decide(scope: Scope) -> bool:
        undecided = False
        for part in parts:
            try:
                if bool(part(scope)) is settles:
                    return settles
            except NO_VALUE:
                undecided = True
        if undecided:
            raise Undecided
        return not settles

    return decide


class _Compiler:
    def __init__(self, abbreviations: Mapping[str, Abbreviation]) -> None:
        self.abbreviations = abbreviations
        self.names: set[str] = set()
        self.facets: set[str] = set()
        self.bound: dict[str, tuple[ast.expr, Any]] = {}  # an abbreviation's arguments, each with its own `bound`
        self.parts = self.depth = 0

    def compile(self, node: ast.expr) -> _Code:
        self.parts += 1
        self.depth += 1
        if self.parts > MAX_PARTS or self.depth > MAX_DEPTH:
            raise InputError(f"a condition is past the limit of {MAX_PARTS} parts or {MAX_DEPTH} levels")
        code = self.translate(node)
        self.depth -= 1
        return code

    def within(self, node: ast.expr, bound: dict[str, tuple[ast.expr, Any]]) -> _Code:
        outer, self.bound = self.bound, bound
        code = self.compile(node)
        self.bound = outer
        return code

    def expand(self, name: str, arguments: list[ast.expr]) -> _Code:
        parameters, body = self.abbreviations[name]
        if len(arguments) != len(parameters):
            raise InputError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        return self.within(body, {key: (node, self.bound) for key, node in zip(parameters, arguments, strict=True)})

    def translate(self, node: ast.expr) -> _Code:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                return _Constant(constant)
            case ast.Name(id=name):
                return self.name(name)
            case ast.Attribute(value=ast.Name(id=name), attr=attribute):
                return self.attribute(self.name(name), attribute)
            case ast.Attribute(value=ast.Subscript() as member, attr=attribute):
                return self.attribute(self.compile(member), attribute)
            case ast.Call(func=ast.Name(id="null"), args=[ast.Name(id=name)], keywords=[]):
                self.facets.add("null")
                pointer = self.name(name)
                return lambda scope: pointer(scope) is None
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name in self.abbreviations:
                    return self.expand(name, arguments)
                if name not in FUNCTIONS:
                    raise InputError(f"unknown function {name[:60]}.{did_you_mean(name, FUNCTIONS)}")
                return self.apply(FUNCTIONS[name], *arguments)
            case ast.BoolOp(op=connective, values=parts):
                return _connective([self.compile(part) for part in parts], isinstance(connective, ast.Or))
            case ast.UnaryOp(op=ast.Not() | ast.USub() as sign, operand=operand):
                return self.apply(operator.not_ if isinstance(sign, ast.Not) else operator.neg, operand)
            case ast.BinOp(left=ast.Constant(value=str())) | ast.BinOp(right=ast.Constant(value=str())):
                raise InputError("the condition language has no arithmetic on text")
            case ast.BinOp(left=left, op=between, right=right) if type(between) in _BINARY:
                return self.apply(_BINARY[type(between)], left, right)
            case ast.Compare(left=left, ops=tests, comparators=rights) if all(type(t) in _COMPARISONS for t in tests):
                pairs = zip(tests, [left, *rights], rights, strict=False)
                links = [self.apply(_COMPARISONS[type(test)], a, b) for test, a, b in pairs]
                return links[0] if len(links) == 1 else _connective(links, False)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return self.apply(lambda *values: values, *items)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                chosen, yes, no = self.compile(test), self.compile(body), self.compile(otherwise)
                if isinstance(chosen, _Constant):
                    return yes if chosen.value else no
                return lambda scope: yes(scope) if chosen(scope) else no(scope)
            case ast.Subscript(value=sequence, slice=ast.Slice(lower=start, upper=stop, step=None)):
                bounds = (start or ast.Constant(0), stop or ast.Constant(1 << 30))
                return self.apply(lambda items, a, b: items[a:b], sequence, *bounds)
            case ast.Subscript(value=sequence, slice=index):
                return self.apply(operator.getitem, sequence, index)
        raise InputError(f"{ast.unparse(node)[:80]!r} is not part of the condition language")

    def name(self, name: str) -> _Code:
        if name in self.bound:
            return self.within(*self.bound[name])
        if name in self.abbreviations:
            return self.expand(name, [])
        if name in CONSTANTS:
            return _Constant(CONSTANTS[name])
        self.names.add(name)
        return operator.itemgetter(name)

    def attribute(self, owner: _Code, attribute: str) -> _Code:
        if attribute not in ATTRIBUTES:
            raise InputError(f"unknown attribute .{attribute[:60]}: choose from {', '.join(ATTRIBUTES)}")
        self.facets.add(ATTRIBUTES[attribute])
        if attribute in _OF_EACH:
            of_one = self.attribute(lambda item: item, attribute[:-1])
            return lambda scope: tuple(map(of_one, owner(scope)))
        if attribute in _OF_ANY:
            read = operator.attrgetter(attribute)
            return lambda scope: any(map(read, arg)) if type(arg := owner(scope)) is tuple else read(arg)
        if attribute == "rank":
            return lambda scope: len(owner(scope).shape)
        return lambda scope: getattr(owner(scope), attribute)

    def apply(self, function: Callable[..., Any], *nodes: ast.expr) -> _Code:
        parts = [self.compile(node) for node in nodes]
        if all(isinstance(part, _Constant) for part in parts):
            with suppress(*NO_VALUE):
                return _Constant(function(*[part({}) for part in parts]))
        match parts:
            case [only]:
                return lambda scope: function(only(scope))
            case [first, _Constant(value=constant)]:
                return lambda scope: function(first(scope), constant)
            case [first, second]:
                return lambda scope: function(first(scope), second(scope))
        return lambda scope: function(*[part(scope) for part in parts])


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"a condition is longer than the limit of {MAX_LENGTH} characters")
    source = _LAMBDA_OR_TEXT.sub(lambda found: "\uff4cambda" if found[1] else found[0], text.strip())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(f"({source}\n)" if source else "", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the condition {text[:200]!r}") from None


def abbreviation(head: str, text: str) -> tuple[str, Abbreviation]:
    """`head` is a name, or a call such as `wider(a, b)`."""
    match parse(head):
        case ast.Name(id=name):
            return name, Abbreviation((), parse(text))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            parameters = tuple(argument.id for argument in arguments if isinstance(argument, ast.Name))
            if len(set(parameters)) == len(arguments):
                return name, Abbreviation(parameters, parse(text))
    raise InputError(f"{head[:80]!r} is neither a name nor a name with parameters, such as wider(a, b)")


def compile_with(text: str, abbreviations: Mapping[str, Abbreviation]) -> Expression:
    compiler = _Compiler(abbreviations)
    try:
        code = compiler.compile(parse(text))
    except (RecursionError, ValueError):
        raise InputError(f"cannot read the condition {text[:200]!r}") from None
    return Expression(code, frozenset(compiler.names), frozenset(compiler.facets))


@lru_cache(maxsize=1 << 14)
def expression(text: str) -> Expression:
    """Compile a condition or a dtype expression. Its names are the call's parameters, or whatever else a scope has."""
    return compile_with(text, {})
