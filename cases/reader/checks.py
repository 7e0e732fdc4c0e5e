"""Facts become conditions in the language of `conditions.py`, each with a few words of our own."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from aclnn_cts.cases.reader.wordings import Fact
from aclnn_cts.cases.spec import Param, RuleKind, base_type

USUAL_MAX_RANK = 8
_TENSOR_LISTS = ("aclTensorList*", "aclScalarList*")
_KIND_NAMES = ("boolean", "an integer", "a float", "complex")
_DIFFERENCES: dict[str, RuleKind] = {"dtype": "same-dtype", "shape": "shape", "format": "format", "rank": "rank"}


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


def _or(names: Iterable[str]) -> str:
    return " or ".join(names)


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _literal(value: float) -> str:
    return str(int(value)) if value == int(value) else repr(value)


def _group(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _among(subject: str, items: Sequence[str], negated: bool = False) -> str:
    if len(items) == 1:
        return f"{subject} {'!=' if negated else '=='} {items[0]}"
    return f"{subject} {'not in' if negated else 'in'} {_group(items)}"


class Writer:
    """One method for each relation of `wordings.py`."""

    def __init__(self, context: Context) -> None:
        self.context, self.params = context, context.params

    def conditions(self, fact: Fact) -> list[Condition]:
        method = getattr(self, fact.relation.replace("-", "_"), None)
        if method is None:
            raise Uncheckable
        written = method(fact)
        return [written] if isinstance(written, Condition) else list(written)

    def _having(self, aspect: str, names: Iterable[str], least: int = 1) -> list[str]:
        """In the prototype's order. Pages give scalars shapes and plain arguments dtypes: those are passed over."""
        named = [param for param in self.params.values() if param.name in names]
        kinds = ("tensor", "scalar") if aspect == "dtype" else ("tensor",)
        found = [param.name for param in named if param.kind in kinds]
        if len(found) < least or any(base_type(param.ctype) in _TENSOR_LISTS for param in named):
            raise Uncheckable
        return found

    def _tensors(self, role: str = "") -> list[str]:
        data = [p for p in self.params.values() if p.kind == "tensor" or base_type(p.ctype) in _TENSOR_LISTS]
        return [param.name for param in data if not role or param.role in (role, "inout")]

    def _target(self, fact: Fact, aspect: str = "dtype") -> str:
        (target, *others) = self._having(aspect, fact.b or self._tensors("out"))
        if others:
            raise Uncheckable
        return target

    def _value(self, name: str) -> str:
        kind = self.params[name].kind
        if kind not in ("plain", "scalar") or base_type(self.params[name].ctype) == "aclDataType":
            raise Uncheckable
        return name if kind == "plain" else f"{name}.value"

    def _each(self, kind: RuleKind, aspect: str, names: Iterable[str], test: str, says: str) -> Condition:
        found = self._having(aspect, tuple(names))
        return Condition(kind, tuple(test.format(name) for name in found), says.format(_or(found)))

    def _values(self, fact: Fact, test: Callable[[str], str], says: str) -> Condition:
        return Condition("value", tuple(test(self._value(name)) for name in fact.a), f"{_or(fact.a)} {says}")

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

    def null(self, fact: Fact) -> Condition:
        named = [p for p in self.params.values() if p.name in fact.a and p.kind != "plain"]
        names = [param.name for param in named if not param.optional]
        if not named:
            raise Uncheckable
        return Condition("null", tuple(f"null({name})" for name in names), f"{_or(names)} is a null pointer")

    def null_any(self, fact: Fact) -> Condition:
        return self.null(Fact("null", tuple(self._tensors())))

    def null_all(self, fact: Fact) -> Condition:
        return Condition("null", (" and ".join(f"null({n})" for n in fact.a),), f"{_and(fact.a)} are all null pointers")

    def given(self, fact: Fact) -> Condition:
        return Condition("null", tuple(f"not null({name})" for name in fact.a), f"{_or(fact.a)} is given")

    def unlisted(self, fact: Fact) -> Iterable[Condition]:
        for aspect in fact.words:
            names = [self.params[name] for name in self._having(aspect, fact.a)]
            if aspect == "dtype":
                subjects = {p.name: self._promoted(()) if p.promoted_list else f"{p.name}.dtype" for p in names}
                tests = tuple(f"{subject} not in {name}_dtypes" for name, subject in subjects.items())
                yield Condition("dtype", tests, f"the dtype of {_or(subjects)} is not listed")
            elif aspect == "format":
                listed = [param.name for param in names if param.formats]
                yield self._each(
                    "format", aspect, listed, "{0}.format not in {0}_formats", "the format of {} is not listed"
                )
            elif aspect == "rank":
                yield self.rank_unlisted(fact)
            else:
                raise Uncheckable

    def unlisted_any(self, fact: Fact) -> Iterable[Condition]:
        return self.unlisted(fact._replace(a=tuple(self._tensors())))

    def promoted_unlisted(self, fact: Fact) -> Condition:
        first = self._having("rank", fact.a or self.context.operands or self._tensors("in"))[0]
        test = f"{self._promoted(fact.a)} not in {first}_dtypes"
        return Condition("dtype", (test,), "the promoted dtype is not listed")

    def differ(self, fact: Fact) -> Iterable[Condition]:
        for aspect in fact.words:
            names = self._having(aspect, fact.a + fact.b, 2)
            pairs = [f"{one}.{aspect} != {other}.{aspect}" for one, other in combinations(names, 2)]
            yield Condition(
                _DIFFERENCES[aspect], tuple(pairs[: len(names) - 1]), f"{_and(names)} differ in {aspect}", tuple(pairs)
            )

    def dtype_not(self, fact: Fact) -> Condition:
        test = _among("{}.dtype", fact.dtypes, negated=True)
        return self._each("dtype", "dtype", fact.a, test, f"{{}} is not {_or(fact.dtypes)}")

    def dtype_is(self, fact: Fact) -> Condition:
        return self._each("dtype", "dtype", fact.a, _among("{}.dtype", fact.dtypes), f"{{}} is {_or(fact.dtypes)}")

    def all_dtype(self, fact: Fact) -> Condition:
        names = self._having("dtype", fact.a + fact.b, 2)
        test = " and ".join(_among(f"{name}.dtype", fact.dtypes) for name in names)
        return Condition("dtype", (test,), f"{_and(names)} are all {_or(fact.dtypes)}")

    def _kinds(self, fact: Fact, subject: str, negated: bool = False) -> tuple[str, str]:
        kinds = [int(kind) for kind in fact.numbers]
        words = "real" if len(kinds) == 3 else _or(_KIND_NAMES[kind] for kind in kinds)
        return _among(f"kind({subject})", list(map(str, kinds)), negated), f"is {'not ' * negated}{words}"

    def kind_is(self, fact: Fact) -> Condition:
        test, says = self._kinds(fact, "{}.dtype")
        return self._each("dtype", "dtype", fact.a, test, "{} " + says)

    def kind_not(self, fact: Fact) -> Condition:
        test, says = self._kinds(fact, "{}.dtype", negated=True)
        return self._each("dtype", "dtype", fact.a, test, "{} " + says)

    def promoted_is(self, fact: Fact) -> Condition:
        test = _among(self._promoted(fact.a, widened=False), fact.dtypes)
        return Condition("dtype", (test,), f"the promoted dtype is {_or(fact.dtypes)}")

    def promoted_kind_is(self, fact: Fact) -> Condition:
        test, says = self._kinds(fact, self._promoted(fact.a, widened=False))
        return Condition("dtype", (test,), f"the promoted dtype {says}")

    def unpromotable(self, fact: Fact) -> Condition:
        names = self._having("dtype", fact.a, 2)
        tensors = [name for name in names if self.params[name].kind == "tensor"]
        groups = [tensors, names] if 1 < len(tensors) < len(names) and self.context.table == "scalar" else [names]
        tests, pairs = (
            [f"not {self._promotion('promotable', g)}" for g in gs] for gs in (groups, combinations(names, 2))
        )
        return Condition("promotion", tuple(tests), f"{_and(names)} have no common dtype", tuple(pairs))

    def uncastable(self, fact: Fact) -> Iterable[Condition]:
        for target in self._having("dtype", fact.b):
            sources = [name for name in fact.a if name != target]
            yield self._each(
                "cast",
                "dtype",
                sources,
                f"not castable({{}}.dtype, {target}.dtype)",
                f"{{}} cannot be cast to {target}",
            )

    def unconvertible(self, fact: Fact) -> Iterable[Condition]:
        """Casts run from inputs to outputs; of two inputs, one can always be cast to the other."""
        outputs = tuple(name for name in fact.a if self.params[name].role == "out")
        return self.uncastable(fact._replace(b=outputs)) if outputs else ()

    def uncastable_to(self, fact: Fact) -> Condition:
        dtype = fact.dtypes[0]
        return self._each(
            "cast", "dtype", fact.a, f"not castable({{}}.dtype, {dtype})", f"{{}} cannot be cast to {dtype}"
        )

    def uncastable_from(self, fact: Fact) -> Condition:
        dtype = fact.dtypes[0]
        return self._each(
            "cast", "dtype", fact.a, f"not castable({dtype}, {{}}.dtype)", f"{dtype} cannot be cast to {{}}"
        )

    def promoted_uncastable(self, fact: Fact) -> Condition:
        target = self._target(fact)
        test = f"not castable({self._promoted(fact.a)}, {target}.dtype)"
        return Condition("cast", (test,), f"the promoted dtype cannot be cast to {target}")

    def promoted_misfit(self, fact: Fact) -> Iterable[Condition]:
        return self.promoted_uncastable(fact), self.not_broadcast_shape(fact)

    def uncastable_to_promoted(self, fact: Fact) -> Condition:
        test = f"not castable({{}}.dtype, {self._promoted(fact.a)})"
        return self._each("cast", "dtype", fact.b, test, "{} cannot be cast to the promoted dtype")

    def result_uncastable(self, fact: Fact) -> Condition:
        target = self._target(fact)
        return Condition("cast", (f"not castable(result, {target}.dtype)",), f"the result cannot be cast to {target}")

    def unbroadcastable(self, fact: Fact) -> Condition:
        names = self._having("shape", fact.a + fact.b, 2)
        groups = (group for count in {2, len(names)} for group in combinations(names, count))
        tests = sorted(
            (f"not broadcastable({', '.join(f'{name}.shape' for name in group)})" for group in groups), key=len
        )
        return Condition("broadcast", (tests[-1],), f"{_and(names)} do not broadcast", tuple(tests))

    def unbroadcastable_to(self, fact: Fact) -> Iterable[Condition]:
        both = fact._replace(a=fact.a + fact.b)
        return self.unbroadcastable(both), self.not_broadcast_shape(both)

    def not_broadcast_shape(self, fact: Fact) -> Condition:
        """A list of one is the other half of a sentence whose subject takes part in the broadcast."""
        target = self._target(fact, "shape")
        names = self._having("shape", fact.a if len(fact.a) > 1 else self._tensors("in"))
        shapes = ", ".join(f"{name}.shape" for name in names)
        test = f"broadcast({shapes}) != {target}.shape" if len(names) > 1 else f"{shapes} != {target}.shape"
        return Condition("shape", (test,) * (names != [target]), f"{target} lacks the broadcast shape")

    def rank_above(self, fact: Fact) -> Condition:
        limit = _literal(fact.numbers[0])
        return self._each("rank", "rank", fact.a, f"{{}}.rank > {limit}", f"{{}} has more than {limit} axes")

    def rank_above_any(self, fact: Fact) -> Condition:
        return self.rank_above(fact._replace(a=tuple(self._tensors())))

    def rank_from(self, fact: Fact) -> Condition:
        return self.rank_above(fact._replace(numbers=(fact.numbers[0] - 1,)))

    def rank_below(self, fact: Fact) -> Condition:
        limit = _literal(fact.numbers[0])
        return self._each("rank", "rank", fact.a, f"{{}}.rank < {limit}", f"{{}} has fewer than {limit} axes")

    def rank_outside(self, fact: Fact) -> Condition:
        low, high = map(_literal, fact.numbers)
        return self._each(
            "rank", "rank", fact.a, f"not {low} <= {{}}.rank <= {high}", f"{{}} lacks a rank of {low} to {high}"
        )

    def rank_not(self, fact: Fact) -> Condition:
        ranks = list(map(_literal, fact.numbers))
        return self._each("rank", "rank", fact.a, _among("{}.rank", ranks, True), f"{{}} lacks a rank of {_or(ranks)}")

    def rank_unlisted(self, fact: Fact) -> Condition:
        ranges = {name: self.params[name].rank or (0, USUAL_MAX_RANK) for name in self._having("rank", fact.a)}
        tests = (
            f"not {low} <= {n}.rank <= {high}" if low else f"{n}.rank > {high}" for n, (low, high) in ranges.items()
        )
        return Condition("rank", tuple(tests), f"the rank of {_or(ranges)} is not listed")

    def one_axis_not_single(self, fact: Fact) -> Condition:
        return self._each(
            "shape", "shape", fact.a, "{0}.rank == 1 and {0}.size != 1", "{} has one axis but not one element"
        )

    def not_single(self, fact: Fact) -> Condition:
        return self._each("shape", "shape", fact.a, "{}.size != 1", "{} does not hold exactly one element")

    def private_format(self, fact: Fact) -> Condition:
        names = fact.a or self._tensors()
        return self._each("format", "format", names, "{}.format not in PUBLIC_FORMATS", "{} has a private format")

    def one_empty(self, fact: Fact) -> Condition:
        first, second, *others = self._having("shape", fact.a, 2)
        if others:
            raise Uncheckable
        return Condition(
            "empty", (f"({first}.size == 0) != ({second}.size == 0)",), f"only one of {first} and {second} is empty"
        )

    def is_empty(self, fact: Fact) -> Condition:
        return self._each("empty", "shape", fact.a, "{}.size == 0", "{} is empty")

    def not_empty(self, fact: Fact) -> Condition:
        return self._each("empty", "shape", fact.a, "{}.size != 0", "{} is not empty")

    def is_strided(self, fact: Fact) -> Condition:
        return self._each("view", "shape", fact.a, "{}.strided", "{} is not contiguous")

    def is_contiguous(self, fact: Fact) -> Condition:
        return self._each("view", "shape", fact.a, "not {}.strided", "{} is contiguous")

    def is_true(self, fact: Fact) -> Condition:
        return self._values(fact, str, "is true")

    def is_false(self, fact: Fact) -> Condition:
        return self._values(fact, "not {}".format, "is false")

    def value_is(self, fact: Fact) -> Condition:
        values = list(map(_literal, fact.numbers))
        return self._values(fact, lambda value: _among(value, values), f"is {_or(values)}")

    def value_not(self, fact: Fact) -> Condition:
        values = list(map(_literal, fact.numbers))
        return self._values(fact, lambda value: _among(value, values, negated=True), f"is not {_or(values)}")

    def value_outside(self, fact: Fact) -> Condition:
        low, high = map(_literal, fact.numbers)
        return self._values(fact, f"not {low} <= {{}} <= {high}".format, f"is outside {low} to {high}")

    def _compared(self, fact: Fact, sign: str, words: str) -> Condition:
        bound = _literal(fact.numbers[0])
        return self._values(fact, f"{{}} {sign} {bound}".format, f"is {words} {bound}")

    def value_below(self, fact: Fact) -> Condition:
        return self._compared(fact, "<", "below")

    def value_above(self, fact: Fact) -> Condition:
        return self._compared(fact, ">", "above")

    def value_at_most(self, fact: Fact) -> Condition:
        return self._compared(fact, "<=", "at most")

    def value_exceeds(self, fact: Fact) -> Condition:
        return self._values(fact, f"{{}} > {self._value(fact.b[0])}".format, f"is above {fact.b[0]}")

    def value_misfit(self, fact: Fact) -> Condition:
        test = f"not fits({{}}, {self._promoted(fact.a)})"
        return self._values(fact._replace(a=fact.b), test.format, "does not fit the promoted dtype")

    def axis_outside(self, fact: Fact) -> Condition:
        """Pages differ on whether a tensor of rank 0 has an axis, so that is left open."""
        tensor = self._target(fact, "rank")
        test = f"{tensor}.rank > 0 and not -{tensor}.rank <= {{}} < {tensor}.rank"
        return self._values(fact, test.format, f"is no axis of {tensor}")

    def narrowed(self, condition: Condition, given: Sequence[Fact]) -> Condition:
        """`condition`, in calls for which all of `given` hold."""
        if not given:
            return condition
        test, says = self.conjunction(given)
        return Condition(
            condition.kind, tuple(f"{test} and {one}" for one in condition.tests), f"{says} and {condition.says}"
        )

    def conjunction(self, facts: Sequence[Fact]) -> tuple[str, str]:
        """A list of names in a condition could mean any of them or all of them, and is refused."""
        parts = [condition for fact in facts for condition in self.conditions(fact)]
        if any(len(part.tests) != 1 for part in parts):
            raise Uncheckable
        return " and ".join(part.tests[0] for part in parts), " and ".join(part.says for part in parts)
