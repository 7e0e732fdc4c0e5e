"""Conditions on null pointers and on the values of scalars and plain arguments."""

from collections.abc import Callable

from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.reader.checks.base import BaseWriter, Condition, Uncheckable, among, both, either, literal
from aclnn_cts.cases.reader.wordings import Fact


class ValueWriter(BaseWriter):
    def _value(self, name: str) -> str:
        kind = self.params[name].kind
        if kind not in ("plain", "scalar") or base_type(self.params[name].ctype) == "aclDataType":
            raise Uncheckable
        return name if kind == "plain" else f"{name}.value"

    def _values(self, fact: Fact, test: Callable[[str], str], says: str) -> Condition:
        return Condition("value", tuple(test(self._value(name)) for name in fact.a), f"{either(fact.a)} {says}")

    def is_true(self, fact: Fact) -> Condition:
        return self._values(fact, str, "is true")

    def is_false(self, fact: Fact) -> Condition:
        return self._values(fact, "not {}".format, "is false")

    def value_is(self, fact: Fact) -> Condition:
        values = list(map(literal, fact.numbers))
        return self._values(fact, lambda value: among(value, values), f"is {either(values)}")

    def value_not(self, fact: Fact) -> Condition:
        values = list(map(literal, fact.numbers))
        return self._values(fact, lambda value: among(value, values, negated=True), f"is not {either(values)}")

    def value_no_option(self, fact: Fact) -> Condition:
        (name, *others), options = fact.a, fact.words[0].split("或")
        if others or self.params[name].kind != "text":
            raise Uncheckable
        test = f"not null({name}) and {among(name, list(map(repr, options)), negated=True)}"
        return Condition("value", (test,), f"{name} is not {either(options)}")

    def scalar_not(self, fact: Fact) -> Condition:
        """A value that is given without a name can only be that of the one scalar."""
        scalars = tuple(name for name, param in self.params.items() if param.kind == "scalar")
        if len(scalars) != 1:
            raise Uncheckable
        return self.value_not(fact._replace(a=scalars))

    def value_outside(self, fact: Fact) -> Condition:
        low, high = map(literal, fact.numbers)
        return self._values(fact, f"not {low} <= {{}} <= {high}".format, f"is outside {low} to {high}")

    def _compared(self, fact: Fact, sign: str, words: str) -> Condition:
        bound = literal(fact.numbers[0])
        return self._values(fact, f"{{}} {sign} {bound}".format, f"is {words} {bound}")

    def value_below(self, fact: Fact) -> Condition:
        return self._compared(fact, "<", "below")

    def negative(self, fact: Fact) -> Condition:
        return self.value_below(fact._replace(numbers=(0,)))

    def value_above(self, fact: Fact) -> Condition:
        return self._compared(fact, ">", "above")

    def value_at_most(self, fact: Fact) -> Condition:
        return self._compared(fact, "<=", "at most")

    def value_exceeds(self, fact: Fact) -> Condition:
        return self._values(fact, f"{{}} > {self._value(fact.b[0])}".format, f"is above {fact.b[0]}")

    def value_misfit(self, fact: Fact) -> Condition:
        test = f"not fits({{}}, {self._promoted(fact.a)})"
        return self._values(fact._replace(a=fact.b), test.format, "does not fit the promoted dtype")

    def _axes(self, fact: Fact) -> tuple[str, str]:
        """The parameter that names axes, and the tensor that they are of."""
        arrays = [name for name in self.params if name.lower() in ("dim", "dims", "axes")]
        if len(fact.a or arrays) != 1 or not (tensors := fact.b or self._tensors("in")):
            raise Uncheckable
        return (fact.a or arrays)[0], self._having("rank", tensors[:1])[0]

    def axis_outside(self, fact: Fact) -> Condition:
        """Pages differ on whether a tensor of rank 0 has an axis, so that is left open."""
        name, tensor = self._axes(fact)
        if self.params[name].kind == "array":
            test = f"{tensor}.rank > 0 and not are_axes({name}, {tensor}.rank)"
            return Condition("value", (test,), f"{name} is no axis of {tensor}")
        test = f"{tensor}.rank > 0 and not -{tensor}.rank <= {{}} < {tensor}.rank"
        return self._values(fact, test.format, f"is no axis of {tensor}")

    def axes_repeated(self, fact: Fact) -> Condition:
        name, tensor = self._axes(fact)
        if self.params[name].kind != "array":
            raise Uncheckable
        return Condition("value", (f"repeats({name}, {tensor}.rank)",), f"{name} names an axis twice")

    def axes_unsound(self, fact: Fact) -> list[Condition]:
        return [self.axes_repeated(fact), self.axis_outside(fact)]

    def axis_empty(self, fact: Fact) -> Condition:
        name, tensor = self._axes(fact)
        return Condition("empty", (f"0 in extents({tensor}.shape, {name})",), f"an axis that {name} names is empty")

    def null(self, fact: Fact) -> Condition:
        named = [p for p in self.params.values() if p.name in fact.a and p.kind != "plain"]
        names = [param.name for param in named if not param.optional]
        if not named:
            raise Uncheckable
        return Condition("null", tuple(f"null({name})" for name in names), f"{either(names)} is a null pointer")

    def absent(self, fact: Fact) -> Condition:
        if any(self.params[name].kind == "plain" for name in fact.a):
            raise Uncheckable
        return Condition("null", tuple(f"null({name})" for name in fact.a), f"{either(fact.a)} is a null pointer")

    def null_any(self, fact: Fact) -> Condition:
        return self.null(Fact("null", tuple(self._tensors())))

    def null_all(self, fact: Fact) -> Condition:
        return Condition("null", (" and ".join(f"null({n})" for n in fact.a),), f"{both(fact.a)} are all null pointers")

    def given(self, fact: Fact) -> Condition:
        return Condition("null", tuple(f"not null({name})" for name in fact.a), f"{either(fact.a)} is given")
