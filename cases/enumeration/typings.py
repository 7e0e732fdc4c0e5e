"""Which dtypes go together in a valid call."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import TypeAlias

from aclnn_cts.cases.enumeration.scalars import attribute_values
from aclnn_cts.cases.families.rulebook import result_dtype, rulebook
from aclnn_cts.cases.families.traits import ANY_INPUT, Traits
from aclnn_cts.cases.model.case import Arg, Case
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, BITS, DTYPES, KIND
from aclnn_cts.cases.model.ids import make_case
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Spec

# A dtype for each tensor and scalar parameter.
Typing: TypeAlias = dict[str, str]

# COMPLEX32 is tried only where a page lists it.
COMMON_DTYPES = tuple(dtype for dtype in DTYPES if dtype != "COMPLEX32")
_SEARCH_LIMIT = 300
_USUAL_DTYPES = {"mask": "BOOL", "index": "INT64"}


@lru_cache(maxsize=64)
def lead_param(spec: Spec, traits: Traits) -> Param:
    """The tensor whose dtype files a case in the matrix: the first that is no mask and no index."""
    operands = (p for i, p in enumerate(spec.inputs) if p.holds_tensors and traits.input(i).part not in _USUAL_DTYPES)
    return next(operands, spec.tensor_holders[0])


def _offered(traits: Traits | None) -> Iterable[str]:
    return ALL_DTYPES if traits and traits.family.small_dtypes else DTYPES


@lru_cache(maxsize=64)
def lead_dtypes(spec: Spec, traits: Traits) -> tuple[str, ...]:
    named = " ".join(lead_param(spec, traits).dtypes.values()).split()
    return tuple(dtype for dtype in _offered(traits) if dtype in COMMON_DTYPES or dtype in named)


def listed_dtypes(param: Param, product: str, traits: Traits | None = None) -> tuple[str, ...]:
    """On a product without a list, what any other product has."""
    named = param.dtypes_on(product) or " ".join(param.dtypes.values()).split()
    return tuple(dtype for dtype in _offered(traits) if dtype in named) or COMMON_DTYPES


class Typings(ABC):
    """The dtypes and the everyday attributes that one entry point takes on one product."""

    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        self.spec, self.traits, self.product = spec, traits, product
        self.rules = rulebook(spec, traits, product)
        self.lead = lead_param(spec, traits)
        self.hints = {param.name: traits.input(position) for position, param in enumerate(spec.inputs)}
        self.typed = tuple(param for param in spec.params if param.is_typed)
        self.listed = {param.name: listed_dtypes(param, product, traits) for param in self.typed}
        self.output = spec.outputs[0].name
        self._typings: dict[str, Typing | None] = {}
        self._usual: dict[tuple[str, str], Arg] = {}

    @abstractmethod
    def everyday(self, typing: Typing) -> dict[str, Arg]:
        """A small call with these dtypes, sound in every other way."""

    def usual(self, param: Param, typing: Typing) -> Arg:
        """The everyday value of a scalar or plain argument."""
        key = param.name, typing.get(param.name) or typing[self.output]
        if key not in self._usual:
            self._usual[key] = self.choices(param, key[1])[0]
        return self._usual[key]

    def choices(self, param: Param, dtype: str) -> tuple[Arg, ...]:
        return attribute_values(param, self.hints.get(param.name, ANY_INPUT), self.traits.exact, dtype)

    def case(self, args: dict[str, Arg], recipe: str = "random", sequence: str = "") -> Case:
        return make_case(self.spec.api, args, recipe, sequence)

    def is_valid(self, args: dict[str, Arg]) -> bool:
        return all(check.rule.status is None for check in self.rules.check(args).broken)

    def plain_typing(self, dtype: str) -> Typing:
        """Everything in `dtype` that can be, whether or not that is valid."""
        typing = {p.name: _USUAL_DTYPES.get(self.hints.get(p.name, ANY_INPUT).part, dtype) for p in self.typed}
        return self.with_natural_outputs(typing)

    def with_natural_outputs(self, typing: Typing) -> Typing:
        """Pure outputs in the result's own dtype."""
        result = result_dtype(self.traits, self.rules.compute_dtype(self.everyday(typing)))
        natural = self.traits.family.output_dtype
        return typing | {param.name: natural(param, result) for param in self.typed if param.role == "out" and result}

    def typing(self, dtype: str) -> Typing | None:
        """The valid typing nearest to `plain_typing` whose lead has `dtype`; None where there is none."""
        if dtype not in self._typings:
            self._typings[dtype] = self._search(dtype) if dtype in self.listed[self.lead.name] else None
        return self._typings[dtype]

    def _search(self, dtype: str) -> Typing | None:
        wanted = self.plain_typing(dtype)
        names = [param.name for param in self.typed]
        options = [
            [dtype] if name == self.lead.name else sorted(self.listed[name], key=lambda d: _distance(d, wanted[name]))
            for name in names
        ]
        typings = (dict(zip(names, choice, strict=True)) for choice in islice(product(*options), _SEARCH_LIMIT))
        return next((typing for typing in typings if self.is_valid(self.everyday(typing))), None)

    @cached_property
    def valid_dtypes(self) -> tuple[str, ...]:
        return tuple(dtype for dtype in self.listed[self.lead.name] if self.typing(dtype))

    @cached_property
    def one_per_width(self) -> frozenset[str]:
        """The dtypes that stand for the rest in costly cases: one of each size that is computed as it is."""
        native = [d for d in self.valid_dtypes if not self.traits.floating or KIND[d] in ("float", "complex")]
        return frozenset({BITS[dtype]: dtype for dtype in reversed(native)}.values())


def _distance(dtype: str, wanted: str) -> tuple[bool, bool]:
    return dtype != wanted, KIND[dtype] != KIND[wanted]
