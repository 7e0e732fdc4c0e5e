"""Conditions on shapes, ranks, formats and views."""

from collections.abc import Iterable
from itertools import combinations

from aclnn_cts.cases.reader.checks.base import BaseWriter, Condition, Uncheckable, among, both, either, literal
from aclnn_cts.cases.reader.wordings import Fact

USUAL_MAX_RANK = 8


class GeometryWriter(BaseWriter):
    def unbroadcastable(self, fact: Fact) -> Condition:
        names = self._having("shape", fact.a + fact.b, 2)
        groups = (group for count in {2, len(names)} for group in combinations(names, count))
        tests = sorted(
            (f"not broadcastable({', '.join(f'{name}.shape' for name in group)})" for group in groups), key=len
        )
        return Condition("broadcast", (tests[-1],), f"{both(names)} do not broadcast", tuple(tests))

    def unbroadcastable_to(self, fact: Fact) -> Iterable[Condition]:
        joint = fact._replace(a=fact.a + fact.b)
        return self.unbroadcastable(joint), self.not_broadcast_shape(joint)

    def not_broadcast_shape(self, fact: Fact) -> Condition:
        """A list of one is the other half of a sentence whose subject takes part in the broadcast."""
        target = self._target(fact, "shape")
        names = self._having("shape", fact.a if len(fact.a) > 1 else self._tensors("in"))
        shapes = ", ".join(f"{name}.shape" for name in names)
        test = f"broadcast({shapes}) != {target}.shape" if len(names) > 1 else f"{shapes} != {target}.shape"
        return Condition("shape", (test,) * (names != [target]), f"{target} lacks the broadcast shape")

    def rank_above(self, fact: Fact) -> Condition:
        limit = literal(fact.numbers[0])
        return self._each("rank", "rank", fact.a, f"{{}}.rank > {limit}", f"{{}} has more than {limit} axes")

    def rank_above_any(self, fact: Fact) -> Condition:
        return self.rank_above(fact._replace(a=tuple(self._tensors())))

    def rank_above_in(self, fact: Fact) -> Iterable[Condition]:
        for name in fact.a:
            one = fact._replace(a=(name,))
            yield self.narrowed(self.rank_above(one), [one._replace(relation="dtype-is")])

    def rank_from(self, fact: Fact) -> Condition:
        return self.rank_above(fact._replace(numbers=(fact.numbers[0] - 1,)))

    def rank_below(self, fact: Fact) -> Condition:
        limit = literal(fact.numbers[0])
        if [self.params[name].kind for name in fact.a] == ["array"]:
            return Condition("value", (f"len({fact.a[0]}) < {limit}",), f"the length of {fact.a[0]} is below {limit}")
        return self._each("rank", "rank", fact.a, f"{{}}.rank < {limit}", f"{{}} has fewer than {limit} axes")

    def rank_outside(self, fact: Fact) -> Condition:
        low, high = map(literal, fact.numbers)
        return self._each(
            "rank", "rank", fact.a, f"not {low} <= {{}}.rank <= {high}", f"{{}} lacks a rank of {low} to {high}"
        )

    def rank_beyond(self, fact: Fact) -> Iterable[Condition]:
        low, high = sorted(fact.numbers)
        return self.rank_above(fact._replace(numbers=(high,))), self.rank_below(fact._replace(numbers=(low,)))

    def rank_is(self, fact: Fact) -> Condition:
        rank = literal(fact.numbers[0])
        return self._each("rank", "rank", fact.a, f"{{}}.rank == {rank}", f"{{}} has {rank} axes")

    def rank_not(self, fact: Fact) -> Condition:
        ranks = list(map(literal, fact.numbers))
        return self._each(
            "rank", "rank", fact.a, among("{}.rank", ranks, True), f"{{}} lacks a rank of {either(ranks)}"
        )

    def rank_unlisted(self, fact: Fact) -> Condition:
        ranges = {name: self.params[name].rank or (0, USUAL_MAX_RANK) for name in self._having("rank", fact.a)}
        tests = (
            f"not {low} <= {n}.rank <= {high}" if low else f"{n}.rank > {high}" for n, (low, high) in ranges.items()
        )
        return Condition("rank", tuple(tests), f"the rank of {either(ranges)} is not listed")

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

    def input_strided(self, fact: Fact) -> Condition:
        return self.is_strided(fact._replace(a=tuple(self._tensors("in"))))

    def is_contiguous(self, fact: Fact) -> Condition:
        return self._each("view", "shape", fact.a, "not {}.strided", "{} is contiguous")
