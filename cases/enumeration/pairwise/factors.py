"""What can vary between the valid calls of an entry point, and the call that a choice of each makes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.typings import Typing
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.families.rulebook import result_dtype
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Alias, Arg, Case, resolved, tensors_in, with_leaves
from aclnn_cts.cases.model.dtypes import DTYPES, FORMAT_RANKS, KIND
from aclnn_cts.cases.model.layouts import RARE_VIEWS, VIEWS
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.rules import Check
from aclnn_cts.cases.specs.spec import Spec

_MOST_VALUES, _FEW_MEMBERS = 8, 20


class Choice(NamedTuple):
    """One level of one factor. A value of None is the usual one."""

    factor: Literal["sample", "probe", "dtype", "value", "layout", "alias", "recipe", "format"]
    name: str  # of the parameter, for a dtype, a value or a layout
    value: Any


class Factors(Assembler):
    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        super().__init__(spec, traits, product)
        self._single = [p.name for p in spec.input_tensors if p.rank == (0, 0) or self.hints[p.name].single]
        self.first = {**self.first, **dict.fromkeys(self._single, ())}
        self.probes = list(traits.family.probes(spec))
        self._usable: dict[str, list[list[Choice]]] = {}

    def _paired_samples(self) -> list[int]:
        """Long lists are costly, so one stands for them."""
        members = {
            at: max((len(shapes) for shapes in sample.args.values() if isinstance(shapes, list)), default=0)
            for at, sample in enumerate(self.samples)
            if at and sample.level != "nightly"
        }
        longest = max((count for at, count in members.items() if not self.samples[at].large), default=0)
        return [at for at, count in members.items() if count <= _FEW_MEMBERS or count == longest]

    @cached_property
    def apart(self) -> list[tuple[Choice, Choice]]:
        """Pairs that are plainly no call, so that no time goes on trying them."""
        first = self.valid_dtypes[0]
        choices = [choice for factor in self.usable(first) for choice in factor if choice.value is not None]
        samples, aliases, layouts = (
            [each for each in choices if each.factor == kind] for kind in ("sample", "alias", "layout")
        )
        pairs = []
        for sample in samples:
            args = self.args(self.typing(first) or {}, self.samples[sample.value].args)
            pairs += [(sample, each) for each in layouts if not any(_shapes(args[each.name]) or ())]
            pairs += [
                (sample, each) for each in aliases if _shapes(args[each.value[0]]) != _shapes(args[each.value[1]])
            ]
        for name, other in self._aliases():
            own = [
                *(Choice("dtype", name, dtype) for dtype in DTYPES),
                *(each for each in layouts if each.name == name),
            ]
            pairs += [(Choice("alias", "", (name, other)), each) for each in own]
        return pairs

    def _aliases(self) -> Iterator[tuple[str, str]]:
        """An output may be an input only where each element depends on the matching ones alone."""
        holders = self.spec.tensor_holders if self.traits.family.in_pieces else ()
        for first, param in combinations(holders, 2):
            if param.kind == first.kind and first.role != "out" and (param.role == "in" or param.name == self.output):
                yield param.name, first.name

    def _values(self, param: Param, typing: Typing) -> list[int | str]:
        count = min(len(self.choices(param, typing.get(param.name, ""))), _MOST_VALUES)
        return [*range(count), *["null"] * (param.optional and param.kind != "plain")]

    def _offered(self, typing: Typing) -> Iterator[list[Choice]]:
        def factor(kind: Any, name: str, values: Iterable[Any]) -> list[Choice]:
            return [Choice(kind, name, value) for value in (None, *values)]

        family, floats = self.traits.family, KIND[typing[self.lead.name]] in ("float", "complex")
        yield factor("sample", "", self._paired_samples())
        yield factor("alias", "", self._aliases())
        yield from (factor("value", param.name, self._values(param, typing)) for param in self.attributes)
        for name in (param.name for param in self.typed if param is not self.lead):
            yield factor("dtype", name, (dtype for dtype in self.listed[name] if dtype != typing[name]))
        for param in self.spec.tensor_holders:
            yield factor("layout", param.name, suiting(param, VIEWS))
        recipes = dict.fromkeys((*family.recipes(self.traits), *family.rare_recipes(self.traits, floats)))
        yield factor("recipe", "", (recipe for recipe in recipes if recipe != "random"))

    def usable(self, dtype: str) -> list[list[Choice]]:
        """The factors of a valid lead dtype, with those levels that give a valid call by themselves."""
        if dtype not in self._usable:
            first = self.valid_dtypes[0]
            # Geometry is tried in one dtype for all.
            known = {choice for factor in self.usable(first) for choice in factor} if dtype != first else None
            self._usable[dtype] = [
                [
                    choice
                    for choice in factor
                    if choice.value is None
                    or (
                        choice in known
                        if known and choice.factor in ("sample", "layout")
                        else self.made(dtype, [choice])
                    )
                ]
                for factor in self._offered(self.typing(dtype) or {})
            ]
        return self._usable[dtype]

    @cached_property
    def formats(self) -> list[Choice]:
        return [Choice("format", "", name) for name in (None, *FORMAT_RANKS)]

    @cached_property
    def rare_views(self) -> list[list[Choice]]:
        """For each tensor that may be strided."""
        dtype = self.valid_dtypes[0]
        offered = (
            [Choice("layout", p.name, view) for view in suiting(p, RARE_VIEWS)] for p in self.spec.tensor_holders
        )
        usable = ([choice for choice in factor if self.made(dtype, [choice])] for factor in offered)
        return [factor for factor in usable if factor]

    def row_recipes(self, dtype: str) -> list[Choice]:
        return [Choice("recipe", "", recipe) for recipe in self.traits.family.row_recipes(dtype)]

    @lru_cache(maxsize=16)  # noqa: B019  (`factors_for` keeps few of these)
    def _usual_setting(self, dtype: str) -> dict[str, Any]:
        """Of the plain attributes, where their first values are not valid in this dtype."""
        args = self.everyday(self.typing(dtype) or {})
        return {param.name: args[param.name] for param in self.attributes if not param.is_typed}

    def _args(self, dtype: str, chosen: dict[str, dict[str, Any]], sample: Sample) -> dict[str, Arg]:
        typing = {**(self.typing(dtype) or {}), **chosen["dtype"]}
        for name, first in chosen["alias"].values():
            typing[name] = typing[first]
        given = {**self._usual_setting(dtype), **sample.args, **dict.fromkeys(self._single, ())}
        for name, at in chosen["value"].items():
            values = self.choices(self.spec.by_name[name], typing.get(name, ""))
            given[name] = None if at == "null" else values[at % len(values)]
        args = self.args(typing, given, chosen["layout"])
        if chosen["dtype"].keys() <= {self.output} and not chosen["value"]:
            return args
        result = result_dtype(self.traits, self.rules.compute_dtype(args))
        fixed = {*chosen["dtype"], *(name for name, _ in chosen["alias"].values())}
        natural = {
            param.name: own
            for param in self.spec.outputs
            if param.role == "out" and result and param.name not in fixed and self.traits.result != "converted"
            if (own := self.traits.family.output_dtype(param, result)) != typing[param.name]
            if own in self.listed[param.name]
        }
        return self.args(typing | natural, given, chosen["layout"]) if natural else args

    def made(self, dtype: str, row: Iterable[Choice], sample: Sample | None = None) -> Case | None:
        """None unless every choice shows in the call and the documents give it outputs, an unlisted format aside."""
        chosen: dict[str, dict[str, Any]] = defaultdict(dict)
        for choice in row:
            if choice.value is not None:
                chosen[choice.factor][choice.name] = choice.value
        format_ = chosen["format"].get("")
        if chosen["probe"]:
            sample = self.probes[chosen["probe"][""]]
        sample = sample or (
            self._of_rank(FORMAT_RANKS[format_]) if format_ else self.samples[chosen["sample"].get("", 0)]
        )
        if sample is None or any(
            name in chosen["layout"] or name in chosen["dtype"] for name, _ in chosen["alias"].values()
        ):
            return None
        args = self._args(dtype, chosen, sample)
        for name, layout in chosen["layout"].items():
            if all(tensor.layout != layout for tensor in tensors_in({name: args[name]}).values()):
                return None
        aliases = {name: Alias(first) for name, first in chosen["alias"].values()}
        if any(_shapes(args[name]) != _shapes(args[alias.same_as]) for name, alias in aliases.items()):
            return None
        if self._broken(args, aliases):
            return None
        if format_:
            fitting = {
                leaf: each
                for leaf, each in tensors_in(args).items()
                if len(each.shape) == FORMAT_RANKS[format_] and not each.tiled
            }
            args = with_leaves(args, {leaf: replace(each, format=format_) for leaf, each in fitting.items()})
            # Where a format says which axis is which, the shapes may no longer fit.
            if any(check.rule.kind == "shape" for check in self._broken(args, aliases)):
                return None
        return self.case(args | aliases, chosen["recipe"].get("") or next(iter(sample.recipes), "random"))

    def _broken(self, args: dict[str, Arg], aliases: dict[str, Alias]) -> tuple[Check, ...]:
        return self.rules.check(resolved(args | aliases)).broken

    def _of_rank(self, rank: int) -> Sample | None:
        """The largest small one whose lead has it."""
        shapes = ((sample.args.get(self.lead.name), sample) for sample in self.samples if not sample.large)
        fitting = [
            (sorted(shape), sample) for shape, sample in shapes if isinstance(shape, tuple) and len(shape) == rank
        ]
        return max(fitting, key=lambda pair: pair[0], default=(None, None))[1]


def suiting(param: Param, views: Iterable[str]) -> list[str]:
    return [view for view in views if param.role == "in" or not view.startswith("expanded")]


def _shapes(arg: Arg) -> list[tuple[int, ...]] | None:
    return None if arg is None else [tensor.shape for tensor in tensors_in({"": arg}).values()]


@lru_cache(maxsize=6)  # one for each product
def factors_for(spec: Spec, traits: Traits, product: str) -> Factors:
    return Factors(spec, traits, product)
