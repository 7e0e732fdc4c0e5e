"""What one set of documents claims about an entry point. The file format is these classes as JSON."""

from functools import cached_property
from typing import Literal, TypeAlias

from msgspec import Struct

from aclnn_cts.cases.model.parameters import Param

NULL_STATUS = 161001
INVALID_STATUS = 161002

RuleKind: TypeAlias = Literal[
    "null",
    "dtype",
    "same-dtype",
    "promotion",
    "cast",
    "rank",
    "shape",
    "broadcast",
    "format",
    "empty",
    "view",
    "value",
    "length",
]


class Claim(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    products: str = ""  # "a2 a3"; empty for all
    source: str = ""  # where on the page, such as "error row 2" or "parameter out"
    taken_from: str = ""  # the other page that filled a gap in this one


class Rule(Claim, frozen=True, kw_only=True):
    """A call for which `when` holds breaks the rule. `conditions.py` defines the language."""

    kind: RuleKind
    when: str
    says: str  # what is wrong with such a call, in our own short words
    status: int | None = INVALID_STATUS  # None: the documents leave such a call open
    inferred: bool = False  # a stated requirement that no error row gives a status


class Promotion(Claim, frozen=True, kw_only=True):
    """These inputs are converted to one dtype by the tensor-tensor or the tensor-scalar table."""

    params: tuple[str, ...]
    table: Literal["tensor", "scalar"]


class Limit(Claim, frozen=True, kw_only=True):
    """A caveat: calls for which `when` holds may time out, or are accurate only for inputs from `low` to `high`."""

    kind: Literal["timeout", "accuracy"]
    when: str = "True"
    says: str
    low: float | None = None
    high: float | None = None


class Spec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, eq=False, dict=True):
    """Compared and hashed by identity, so that it is a cheap cache key."""

    api: str
    page: str
    release: str
    products: dict[str, bool]  # False is the page's cross; a product left out is not stated
    params: tuple[Param, ...]
    rules: tuple[Rule, ...] = ()
    promotions: tuple[Promotion, ...] = ()
    limits: tuple[Limit, ...] = ()
    deterministic: bool | None = None
    statuses: tuple[int, ...] = ()  # every status that the error list names, checkable or not
    unread: tuple[str, ...] = ()  # places such as "error row 5" whose condition did not become a rule
    borrowed: dict[str, str] = {}  # product: the release whose claims stand in where this one states none
    taken_from: dict[str, str] = {}  # field name: the other page that filled it
    other_faults: int = INVALID_STATUS  # the status for a broken requirement that has no error row of its own
    later: bool = False  # its page is later than the release under test, which may rightly lack the symbol

    @cached_property
    def supported(self) -> tuple[str, ...]:
        """The products that the page ticks."""
        return tuple(product for product, ticked in self.products.items() if ticked)

    @cached_property
    def by_name(self) -> dict[str, Param]:
        return {param.name: param for param in self.params}

    @cached_property
    def inputs(self) -> tuple[Param, ...]:
        """In the prototype's order: all but the pure outputs."""
        return tuple(param for param in self.params if param.role != "out")

    @cached_property
    def outputs(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.role != "in")

    @cached_property
    def tensors(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind == "tensor")

    def named(self, *names: str) -> str:
        """The first parameter that has one of these names, in any letter case; empty if there is none."""
        return next((self._by_lower_case[name] for name in names if name in self._by_lower_case), "")

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        return {param.name.lower(): param.name for param in self.params}

    @cached_property
    def tensor_holders(self) -> tuple[Param, ...]:
        """Tensors and lists of tensors."""
        return tuple(param for param in self.params if param.holds_tensors)

    @cached_property
    def input_tensors(self) -> tuple[Param, ...]:
        return tuple(param for param in self.tensors if param.role != "out")


class Documents(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that one release, or one folder of pages, claims."""

    release: str
    specs: dict[str, Spec]
    documented: dict[str, str] = {}  # every entry point, with a spec here or not: its supported products
    notices: tuple[str, ...] = ()  # for the user: borrowed products, pages that were not read
    broken: dict[str, str] = {}  # each page that was not read, with the cause
    later: tuple[str, ...] = ()  # the entry points, with a spec here or not, whose pages are later than the release

    def supported_products(self) -> dict[str, tuple[str, ...]]:
        """For every entry point, with a spec here or not."""
        listed = {api: tuple(products.split()) for api, products in self.documented.items()}
        return listed | {api: spec.supported for api, spec in self.specs.items()}
