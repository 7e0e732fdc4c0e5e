"""Conditions on dtypes, promotion and casts."""

from collections.abc import Iterable
from itertools import combinations

from aclnn_cts.cases.reader.checks.base import BaseWriter, Condition, among, both, either
from aclnn_cts.cases.reader.wordings import Fact

_KIND_NAMES = ("boolean", "an integer", "a float", "complex")


class DTypeWriter(BaseWriter):
    def promoted_unlisted(self, fact: Fact) -> Condition:
        first = self._having("rank", fact.a or self.context.operands or self._tensors("in"))[0]
        test = f"{self._promoted(fact.a)} not in {first}_dtypes"
        return Condition("dtype", (test,), "the promoted dtype is not listed")

    def dtype_not(self, fact: Fact) -> Condition:
        test = among("{}.dtype", fact.dtypes, negated=True)
        return self._each("dtype", "dtype", fact.a, test, f"{{}} is not {either(fact.dtypes)}")

    def dtype_is(self, fact: Fact) -> Condition:
        return self._each("dtype", "dtype", fact.a, among("{}.dtype", fact.dtypes), f"{{}} is {either(fact.dtypes)}")

    def input_dtype_is(self, fact: Fact) -> Condition:
        return self.dtype_is(fact._replace(a=tuple(self._tensors("in"))))

    def output_dtype_is(self, fact: Fact) -> Condition:
        return self.dtype_is(fact._replace(a=tuple(self._tensors("out"))))

    def converts(self, fact: Fact) -> Iterable[Condition]:
        return self.input_dtype_is(fact), self.output_dtype_is(fact._replace(dtypes=fact.words))

    def all_dtype(self, fact: Fact) -> Condition:
        names = self._having("dtype", fact.a + fact.b, 2)
        test = " and ".join(among(f"{name}.dtype", fact.dtypes) for name in names)
        return Condition("dtype", (test,), f"{both(names)} are all {either(fact.dtypes)}")

    def _kinds(self, fact: Fact, subject: str, negated: bool = False) -> tuple[str, str]:
        kinds = [int(kind) for kind in fact.numbers]
        words = "real" if len(kinds) == 3 else either(_KIND_NAMES[kind] for kind in kinds)
        return among(f"kind({subject})", list(map(str, kinds)), negated), f"is {'not ' * negated}{words}"

    def kind_is(self, fact: Fact) -> Condition:
        test, says = self._kinds(fact, "{}.dtype")
        return self._each("dtype", "dtype", fact.a, test, "{} " + says)

    def kind_not(self, fact: Fact) -> Condition:
        test, says = self._kinds(fact, "{}.dtype", negated=True)
        return self._each("dtype", "dtype", fact.a, test, "{} " + says)

    def promoted_is(self, fact: Fact) -> Condition:
        test = among(self._promoted(fact.a, widened=False), fact.dtypes)
        return Condition("dtype", (test,), f"the promoted dtype is {either(fact.dtypes)}")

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
        return Condition("promotion", tuple(tests), f"{both(names)} have no common dtype", tuple(pairs))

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
        if not fact.a and not self.context.operands:  # nothing is promoted, so the result is meant
            return self.result_uncastable(fact)
        target = self._target(fact)
        test = f"not castable({self._promoted(fact.a)}, {target}.dtype)"
        return Condition("cast", (test,), f"the promoted dtype cannot be cast to {target}")

    def not_promoted(self, fact: Fact) -> Condition:
        target = self._target(fact)
        test = f"{self._promoted(fact.a)} != {target}.dtype"
        return Condition("same-dtype", (test,), f"{target} lacks the promoted dtype")

    def uncastable_to_promoted(self, fact: Fact) -> Condition:
        test = f"not castable({{}}.dtype, {self._promoted(fact.a)})"
        return self._each("cast", "dtype", fact.b, test, "{} cannot be cast to the promoted dtype")

    def result_uncastable(self, fact: Fact) -> Condition:
        target = self._target(fact)
        return Condition(
            "cast", (f"not castable(result_dtype, {target}.dtype)",), f"the result cannot be cast to {target}"
        )
