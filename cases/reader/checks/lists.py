"""Conditions on lists of tensors or scalars, which may stand beside single ones."""

from collections.abc import Iterable
from itertools import combinations

from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.reader.checks.base import BaseWriter, Condition, Uncheckable, among, both, either, literal
from aclnn_cts.cases.reader.wordings import Fact


class ListWriter(BaseWriter):
    def _data(self, fact: Fact) -> list[str]:
        named = [param for param in self.params.values() if param.name in fact.a + fact.b]
        return [param.name for param in named if param.is_typed]

    def _tensor_lists(self, fact: Fact) -> list[str]:
        names = self._data(fact)
        if any(base_type(self.params[name].ctype) != "aclTensorList*" for name in names):
            raise Uncheckable
        return names

    def _first_dtype(self, name: str) -> str:
        return f"{name}.dtypes[0]" if self.is_list(name) else f"{name}.dtype"

    def unlisted(self, fact: Fact) -> Condition:
        if fact.words != ("dtype",):
            raise Uncheckable
        names = self._data(fact)
        forms = {True: "not all_in({0}.dtypes, {0}_dtypes)", False: "{0}.dtype not in {0}_dtypes"}
        tests = tuple(forms[self.is_list(name)].format(name) for name in names)
        return Condition("dtype", tests, f"a dtype of {either(names)} is not listed")

    def differ(self, fact: Fact) -> Iterable[Condition]:
        """Of two lists the first dtypes are compared: that a list has only one is a requirement of its own."""
        for aspect in fact.words:
            if aspect not in ("dtype", "shape"):
                raise Uncheckable
            names = self._data(fact) if aspect == "dtype" else self._tensor_lists(fact)
            if len(names) < 2:
                raise Uncheckable
            subjects = [self._first_dtype(name) if aspect == "dtype" else f"{name}.shapes" for name in names]
            pairs = tuple(f"{one} != {other}" for one, other in combinations(subjects, 2))
            says = f"{both(names)} differ in {aspect}"
            yield Condition("same-dtype" if aspect == "dtype" else "shape", pairs[: len(names) - 1], says, pairs)

    def mixed_dtypes(self, fact: Fact) -> Condition:
        names = [name for name in self._data(fact) if self.is_list(name)]
        tests = tuple(f"not all_in({name}.dtypes, {name}.dtypes[:1])" for name in names)
        return Condition("same-dtype", tests, f"{either(names)} holds several dtypes")

    def dtype_is(self, fact: Fact) -> Condition:
        tests = tuple(among(self._first_dtype(name), fact.dtypes) for name in fact.a)
        return Condition("dtype", tests, f"{either(fact.a)} is {either(fact.dtypes)}")

    def dtype_not(self, fact: Fact) -> Condition:
        listed = f"({', '.join(fact.dtypes)},)"
        tests = tuple(f"not all_in({name}.dtypes, {listed})" for name in fact.a)
        return Condition("dtype", tests, f"a dtype of {either(fact.a)} is not {either(fact.dtypes)}")

    def too_many(self, fact: Fact) -> Condition:
        names, limit = self._tensor_lists(fact), literal(fact.numbers[0])
        return Condition(
            "length", tuple(f"len({name}) > {limit}" for name in names), f"{either(names)} has over {limit} members"
        )

    def rank_above(self, fact: Fact) -> Condition:
        limit = literal(fact.numbers[0])
        names = [name for name in self._data(fact) if "Tensor" in self.params[name].ctype]
        tests = tuple(
            (f"max({name}.ranks)" if self.is_list(name) else f"{name}.rank") + f" > {limit}" for name in names
        )
        return Condition("rank", tests, f"a tensor of {either(names)} has more than {limit} axes")

    def smaller(self, fact: Fact) -> Condition:
        self._tensor_lists(fact)
        tests = tuple(f"any_below({one}.sizes, {other}.sizes)" for one in fact.a for other in fact.b)
        return Condition("shape", tests, f"a tensor of {either(fact.a)} is smaller than its match in {either(fact.b)}")
