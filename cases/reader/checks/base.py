"""What every kind of condition is built from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.reader.wordings import Fact
from aclnn_cts.cases.specs.spec import RuleKind

_TENSOR_LISTS = ("aclTensorList*", "aclScalarList*")


class Uncheckable(Exception):
    """The fact is understood, but the condition language or the page lacks what it needs."""


class Condition(NamedTuple):
    kind: RuleKind
    tests: tuple[str, ...]  # any one of them breaks the rule
    says: str
    implied: tuple[str, ...] = ()  # other tests that cannot hold unless one of these does


class Context(NamedTuple):
    """What the rest of the page says on one product."""

    params: dict[str, Param]
    table: str = "scalar"  # for promoting a scalar
    operands: tuple[str, ...] = ()  # what "the promoted dtype" is promoted from
    floating: str = ""  # the condition under which an integer promotes to FLOAT


def either(names: Iterable[str]) -> str:
    return " or ".join(names)


def both(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def literal(value: float) -> str:
    return str(int(value)) if value == int(value) else repr(value)


def _group(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def among(subject: str, items: Sequence[str], negated: bool = False) -> str:
    if len(items) == 1:
        return f"{subject} {'!=' if negated else '=='} {items[0]}"
    return f"{subject} {'not in' if negated else 'in'} {_group(items)}"


class BaseWriter:
    """A subclass has one method for each relation of `wordings.py` that it can write."""

    def __init__(self, context: Context) -> None:
        self.context, self.params = context, context.params

    def conditions(self, fact: Fact) -> list[Condition]:
        method = getattr(self, fact.relation.replace("-", "_"), None)
        if method is None:
            raise Uncheckable
        written = method(fact)
        return [written] if isinstance(written, Condition) else list(written)

    def is_list(self, name: str) -> bool:
        return base_type(self.params[name].ctype) in _TENSOR_LISTS

    def _having(self, aspect: str, names: Iterable[str], least: int = 1) -> list[str]:
        """In the prototype's order. Pages give scalars shapes and plain arguments dtypes: those are passed over."""
        named = [param for param in self.params.values() if param.name in names]
        kinds = ("tensor", "scalar") if aspect == "dtype" else ("tensor",)
        found = [param.name for param in named if param.kind in kinds]
        if len(found) < least or any(self.is_list(param.name) for param in named):
            raise Uncheckable
        return found

    def _tensors(self, role: str = "") -> list[str]:
        data = [p for p in self.params.values() if p.kind == "tensor" or self.is_list(p.name)]
        return [param.name for param in data if not role or param.role in (role, "inout")]

    def _target(self, fact: Fact, aspect: str = "dtype") -> str:
        (target, *others) = self._having(aspect, fact.b or self._tensors("out"))
        if others:
            raise Uncheckable
        return target

    def _each(self, kind: RuleKind, aspect: str, names: Iterable[str], test: str, says: str) -> Condition:
        found = self._having(aspect, tuple(names))
        return Condition(kind, tuple(test.format(name) for name in found), says.format(either(found)))

    def _promotion(self, verb: str, names: Sequence[str]) -> str:
        scalars = [f"{n}.dtype" for n in names if self.params[n].kind == "scalar" and self.context.table == "scalar"]
        tensors = [f"{name}.dtype" for name in names if f"{name}.dtype" not in scalars]
        if not scalars or not tensors:
            return f"{verb}({', '.join(tensors + scalars)})"
        first = tensors[0] if len(tensors) == 1 else f"promote({', '.join(tensors)})"
        return f"{verb}_scalar({', '.join([first, *scalars])})"

    def _promoted(self, names: Sequence[str], widened: bool = True) -> str:
        names = names if len(names) > 1 else self.context.operands
        promoted = self._promotion("promote", self._having("dtype", names, 2)) if names else "compute"
        if not widened or not self.context.floating:
            return promoted
        if self.context.floating == "True":
            return f"floating({promoted})"
        return f"(floating({promoted}) if {self.context.floating} else {promoted})"

    def narrowed(self, condition: Condition, given: Sequence[Fact]) -> Condition:
        """`condition`, in calls for which all of `given` hold."""
        if not given:
            return condition
        test, says = self.conjunction(given)
        tests = tuple(f"{test} and {one.removeprefix(f'{test} and ')}" for one in condition.tests)
        return Condition(condition.kind, tests, f"{says} and {condition.says}")

    def conjunction(self, facts: Sequence[Fact]) -> tuple[str, str]:
        """A list of names in a condition could mean any of them or all of them, and is refused."""
        parts = [condition for fact in dict.fromkeys(facts) for condition in self.conditions(fact)]
        if any(len(part.tests) != 1 for part in parts):
            raise Uncheckable
        return " and ".join(part.tests[0] for part in parts), " and ".join(part.says for part in parts)
