"""A described family whose data has a structure, such as a sorted row or a well-conditioned matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from aclnn_cts.cases.families.described import Described
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.specs.spec import Rule, Spec


@dataclass(frozen=True, eq=False)
class Fitted(Described):
    """`fills` make the data, so only the recipes that they heed are run."""

    heeded: tuple[str, ...] = field(default=(), kw_only=True)  # beside `random`
    # By position among the outputs: the condition under which a flag asks for it. Otherwise any shape will do.
    wanted: Mapping[int, str] = field(default_factory=dict, kw_only=True)

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return self.heeded

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        for position, rule in enumerate(super().output_rules(spec)):
            flag = self.wanted.get(position)
            yield replace(rule, when=f"({flag}) and {rule.when}") if flag else rule
