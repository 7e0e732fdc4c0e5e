"""Conditions on single axes, and on the arrays that hold extents."""

from collections.abc import Iterable

from aclnn_cts.cases.reader.checks.base import BaseWriter, Condition, Uncheckable, among, both, either, literal
from aclnn_cts.cases.reader.wordings import Fact


class ExtentWriter(BaseWriter):
    def _are(self, kind: str, names: Iterable[str]) -> bool:
        return all(self.params[name].kind == kind for name in names)

    def _only(self, kind: str, names: tuple[str, ...], count: int = 0) -> tuple[str, ...]:
        if not self._are(kind, names) or count not in (0, len(names)):
            raise Uncheckable
        return names

    def _counted(self, fact: Fact, test: str, says: str) -> Condition:
        """A tensor's length could be that of one axis, so only arrays are counted."""
        names = self._only("array", fact.a)
        tests = tuple(test.format(f"len({name})") for name in names)
        return Condition("value", tests, f"the length of {either(names)} {says}")

    def count_not(self, fact: Fact) -> Condition:
        counts = list(map(literal, fact.numbers))
        if counts == ["1"] and self._are("tensor", fact.a):
            return self.conditions(fact._replace(relation="not-single"))[0]
        return self._counted(fact, among("{}", counts, negated=True), f"is not {either(counts)}")

    def count_above(self, fact: Fact) -> Condition:
        limit = literal(fact.numbers[0])
        return self._counted(fact, f"{{}} > {limit}", f"is above {limit}")

    def _some(self, fact: Fact, sign: str, words: str) -> Condition:
        names, bound = self._only("array", fact.a), literal(fact.numbers[0])
        tests = tuple(f"min({name}) {sign} {bound}" for name in names)
        return Condition("value", tests, f"an element of {either(names)} is {words} {bound}")

    def some_at_most(self, fact: Fact) -> Condition:
        return self._some(fact, "<=", "at most")

    def some_below(self, fact: Fact) -> Condition:
        return self._some(fact, "<", "below")

    def member_is_true(self, fact: Fact) -> Condition:
        member = f"{self._only('array', fact.a, 1)[0]}[{literal(fact.numbers[0])}]"
        return Condition("value", (member,), f"{member} is true")

    def _against_array(self, fact: Fact, test: str, says: str) -> Condition:
        (tensor,), (array,) = self._only("tensor", fact.a, 1), self._only("array", fact.b, 1)
        return Condition("shape", (test.format(tensor, array),), says.format(tensor, array))

    def shape_not(self, fact: Fact) -> Condition:
        return self._against_array(fact, "{}.shape != {}", "the shape of {} is not {}")

    def shape_ends_otherwise(self, fact: Fact) -> Condition:
        return self._against_array(
            fact, "len({1}) > 0 and {0}.shape[-len({1}):] != {1}", "the shape of {} does not end in {}"
        )

    def rank_below_that_of(self, fact: Fact) -> Condition:
        return self._against_array(fact, "{}.rank < len({})", "{} has fewer axes than {} has elements")

    def not_result_shape(self, fact: Fact) -> Condition:
        """The operator's family knows the shape that is due."""
        if any(self.params[name].role != "out" for name in fact.a):
            raise Uncheckable
        return self._each("shape", "shape", fact.a, "{0}.shape != {0}_shape", "{} lacks the result's shape")

    def batch_or_channels_differ(self, fact: Fact) -> Condition:
        names = self._only("tensor", fact.a, 2)
        one, other = (f"({name}.shape[0], {name}.shape[-1 if {name}.format in (NHWC, NDHWC) else 1])" for name in names)
        return Condition("shape", (f"{one} != {other}",), f"{both(names)} differ in batch or channels")

    def inner_differ(self, fact: Fact) -> Condition:
        left, right = self._only("tensor", fact.a + fact.b, 2)
        return Condition(
            "shape", (f"{left}.shape[-1] != {right}.shape[-2]",), f"{left} and {right} differ in the summed axis"
        )

    def last_not(self, fact: Fact) -> Condition:
        extents = list(map(literal, fact.numbers))
        test = among("{}.shape[-1]", extents, negated=True)
        return self._each("shape", "shape", fact.a, test, f"the last extent of {{}} is not {either(extents)}")

    def last_indivisible(self, fact: Fact) -> Condition:
        """Without a figure the row calls it odd."""
        step = literal(fact.numbers[0]) if fact.numbers else "2"
        says = f"the last extent of {{}} is no multiple of {step}"
        return self._each("shape", "shape", fact.a, f"{{}}.shape[-1] % {step} != 0", says)

    def empty_item(self, fact: Fact) -> Condition:
        return self._each("empty", "shape", fact.a, "0 in {}.shape[1:]", "an axis of {} after the first is empty")
