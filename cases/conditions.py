"""The small language in which rules and known deviations say which calls they mean.

    not castable(promote(self.dtype, other.dtype), out.dtype)
    self.dtype in INTS and other.rank == 0 and mode in (1, 2)

It is written like Python, but only the syntax and names listed here exist, and nothing reaches `eval`.
A part that has no value (a null pointer's dtype, an impossible promotion) leaves the condition undecided, and an
undecided condition does not hold; `or` and `and` still decide when their other side settles it.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from aclnn_cts.cases import dtypes, promotion
from aclnn_cts.cases.errors import InputError, did_you_mean

Scope: TypeAlias = Mapping[str, Any]
_Code: TypeAlias = Callable[[Scope], Any]

MAX_LENGTH = 4000


class Undecided(Exception):
    pass


# What a name without a value, a null pointer or an argument of another kind raises on the way.
_NO_VALUE = (Undecided, AttributeError, LookupError, TypeError, ValueError, ArithmeticError)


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


def _fits(value: dtypes.Number, dtype: str) -> bool:
    """Whether an integer dtype holds the whole part of `value`. Any other dtype holds everything."""
    low, high = dtypes.INT_RANGE.get(dtype, (None, None))
    return low is None or high is None or bool(low - 1 < value.real < high + 1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "null": lambda arg: arg is None,
    "promote": _fold(promotion.promote),
    "promotable": _succeeds(_fold(promotion.promote)),
    "promote_scalar": _fold(promotion.promote_scalar),
    "promotable_scalar": _succeeds(_fold(promotion.promote_scalar)),
    "castable": promotion.castable,
    "kind": promotion.kind_order,  # 0 bool, 1 integer, 2 float, 3 complex
    "floating": lambda dtype: "FLOAT" if promotion.kind_order(dtype) < 2 else dtype,
    "real_part": lambda dtype: dtypes.REAL_PART.get(dtype, dtype),
    "complex_of": lambda dtype: promotion.COMPLEX_OF.get(dtype, dtype),
    "fits": _fits,
    "broadcast": _broadcast,
    "broadcastable": _succeeds(_broadcast),
    "merged_axes": lambda *shapes: promotion.merged_axes(shapes),
    "size": prod,
    "len": len,
    "abs": abs,
}
CONSTANTS: dict[str, Any] = {
    **{name: name for name in (*dtypes.DTYPES, *dtypes.UNRUNNABLE_DTYPES, *dtypes.FORMATS)},
    **{name: getattr(dtypes, name) for name in ("INTS", "FLOATS", "COMPLEX", "WIDE_UNSIGNED", "PUBLIC_FORMATS")},
    "LIMITED_BROADCAST": promotion.LIMITED_BROADCAST,
}
# Attribute: the facet of a call that it reads.
ATTRIBUTES = {
    "dtype": "dtype",
    **dict.fromkeys(("shape", "rank", "size"), "shape"),
    **dict.fromkeys(("format", "layout", "offset", "strided", "overlaps", "beyond_storage"), "view"),
    "value": "value",
}
_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge},
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}


class Expression(NamedTuple):
    code: _Code
    names: frozenset[str]  # what it needs from the scope
    facets: frozenset[str]  # which of dtype, shape, view and value it reads from tensors and scalars

    def value(self, scope: Scope) -> Any:
        """None when undecided."""
        try:
            return self.code(scope)
        except _NO_VALUE:
            return None

    def holds(self, scope: Scope) -> bool:
        return bool(self.value(scope))


def _connective(parts: list[_Code], settles: bool) -> _Code:
    def decide(scope: Scope) -> bool:
        undecided = False
        for part in parts:
            try:
                if bool(part(scope)) is settles:
                    return settles
            except _NO_VALUE:
                undecided = True
        if undecided:
            raise Undecided
        return not settles

    return decide


class _Compiler:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self.facets: set[str] = set()

    def name(self, name: str, facet: str) -> None:
        self.names.add(name)
        self.facets.add(facet)

    def compile(self, node: ast.expr) -> _Code:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                return lambda scope: constant
            case ast.Name(id=name) if name in CONSTANTS:
                return lambda scope: CONSTANTS[name]
            case ast.Name(id=name):
                self.names.add(name)
                return operator.itemgetter(name)
            case ast.Attribute(value=ast.Name(id=name), attr=attribute):
                return self.attribute(name, attribute)
            case ast.Call(func=ast.Name(id="null"), args=[ast.Name(id=name)], keywords=[]):
                self.name(name, "dtype")
                return lambda scope: scope[name] is None
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in FUNCTIONS:
                    raise InputError(f"unknown function {name}.{did_you_mean(name, FUNCTIONS)}")
                return self.apply(FUNCTIONS[name], *arguments)
            case ast.BoolOp(op=connective, values=parts):
                return _connective([self.compile(part) for part in parts], isinstance(connective, ast.Or))
            case ast.UnaryOp(op=ast.Not() | ast.USub() as sign, operand=operand):
                return self.apply(operator.not_ if isinstance(sign, ast.Not) else operator.neg, operand)
            case ast.Compare(left=left, ops=tests, comparators=rights) if all(type(t) in _COMPARISONS for t in tests):
                pairs = zip(tests, [left, *rights], rights, strict=False)
                links = [self.apply(_COMPARISONS[type(test)], a, b) for test, a, b in pairs]
                return links[0] if len(links) == 1 else _connective(links, False)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return self.apply(lambda *values: values, *items)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                chosen, yes, no = self.compile(test), self.compile(body), self.compile(otherwise)
                return lambda scope: yes(scope) if chosen(scope) else no(scope)
            case ast.Subscript(value=sequence, slice=ast.Slice(lower=start, upper=stop, step=None)):
                bounds = (start or ast.Constant(0), stop or ast.Constant(1 << 30))
                return self.apply(lambda items, a, b: items[a:b], sequence, *bounds)
            case ast.Subscript(value=sequence, slice=index):
                return self.apply(operator.getitem, sequence, index)
        raise InputError(f"{ast.unparse(node)[:80]!r} is not part of the condition language")

    def attribute(self, name: str, attribute: str) -> _Code:
        if attribute not in ATTRIBUTES:
            raise InputError(f"unknown attribute .{attribute}: choose from {', '.join(ATTRIBUTES)}")
        self.name(name, ATTRIBUTES[attribute])
        if attribute == "rank":
            return lambda scope: len(scope[name].shape)
        return lambda scope: getattr(scope[name], attribute)

    def apply(self, function: Callable[..., Any], *nodes: ast.expr) -> _Code:
        parts = [self.compile(node) for node in nodes]
        if len(parts) == 1:
            (only,) = parts
            return lambda scope: function(only(scope))
        if len(parts) == 2:
            first, second = parts
            return lambda scope: function(first(scope), second(scope))
        return lambda scope: function(*[part(scope) for part in parts])


@cache
def expression(text: str) -> Expression:
    """Compile a condition or a dtype expression. Its names are the call's parameters, or whatever else a scope has."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a condition is longer than the limit of {MAX_LENGTH} characters")
    compiler = _Compiler()
    try:
        code = compiler.compile(ast.parse(f"({text.strip()}\n)", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the condition {text[:200]!r}") from None
    return Expression(code, frozenset(compiler.names), frozenset(compiler.facets))
