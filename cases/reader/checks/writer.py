"""Conditions that span several aspects, and the writer that joins all kinds."""

from collections.abc import Iterable
from itertools import combinations

from aclnn_cts.cases.reader.checks.base import Condition, Uncheckable, both, either
from aclnn_cts.cases.reader.checks.dtypes import DTypeWriter
from aclnn_cts.cases.reader.checks.extents import ExtentWriter
from aclnn_cts.cases.reader.checks.geometry import GeometryWriter
from aclnn_cts.cases.reader.checks.lists import ListWriter
from aclnn_cts.cases.reader.checks.values import ValueWriter
from aclnn_cts.cases.reader.wordings import Fact
from aclnn_cts.cases.specs.spec import RuleKind

_DIFFERENCES: dict[str, RuleKind] = {"dtype": "same-dtype", "shape": "shape", "format": "format", "rank": "rank"}


class Writer(DTypeWriter, ExtentWriter, GeometryWriter, ValueWriter):
    def conditions(self, fact: Fact) -> list[Condition]:
        if any(map(self.is_list, fact.a + fact.b)) and fact.relation not in ("null", "null-all", "absent", "given"):
            return ListWriter(self.context).conditions(fact)
        return super().conditions(fact)

    def unlisted(self, fact: Fact) -> Iterable[Condition]:
        for aspect in fact.words:
            names = [self.params[name] for name in self._having(aspect, fact.a)]
            if aspect == "dtype":
                subjects = {p.name: self._promoted(()) if p.promoted_list else f"{p.name}.dtype" for p in names}
                tests = tuple(f"{subject} not in {name}_dtypes" for name, subject in subjects.items())
                yield Condition("dtype", tests, f"the dtype of {either(subjects)} is not listed")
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
        return self.conditions(fact._replace(relation="unlisted", a=tuple(self._tensors())))

    def differ(self, fact: Fact) -> Iterable[Condition]:
        named = fact.a + fact.b
        if fact.words == ("shape",) and [self.params[name].kind for name in named] == ["tensor", "array"]:
            yield self.shape_not(fact._replace(a=named[:1], b=named[1:]))
            return
        for aspect in fact.words:
            names = self._having(aspect, fact.a + fact.b, 2)
            pairs = [f"{one}.{aspect} != {other}.{aspect}" for one, other in combinations(names, 2)]
            yield Condition(
                _DIFFERENCES[aspect], tuple(pairs[: len(names) - 1]), f"{both(names)} differ in {aspect}", tuple(pairs)
            )

    def unlike_input(self, fact: Fact) -> Iterable[Condition]:
        inputs = self._tensors("in")
        if len(inputs) != 1:
            raise Uncheckable
        return self.differ(fact._replace(b=tuple(inputs)))

    def differ_unless(self, fact: Fact) -> Iterable[Condition]:
        other = fact._replace(relation="dtype-not")
        return [self.narrowed(condition, [other]) for condition in self.differ(fact._replace(words=("dtype",)))]

    def promoted_misfit(self, fact: Fact) -> Iterable[Condition]:
        return self.promoted_uncastable(fact), self.not_broadcast_shape(fact)
