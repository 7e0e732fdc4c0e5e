"""The rules that a parameter table implies, and how any rule is cited."""

from collections.abc import Iterator
from typing import NamedTuple

from aclnn_cts.cases.model.dtypes import DTYPES
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.conditions import Expression
from aclnn_cts.cases.specs.spec import INVALID_STATUS, NULL_STATUS, Rule, RuleKind, Spec

USUAL_MAX_RANK = 8
_DTYPE_KINDS = ("dtype", "same-dtype", "promotion", "cast")


class Check(NamedTuple):
    key: str  # names the claim within its entry point, in stored runs too
    rule: Rule
    condition: Expression
    clause: str  # the page, the release, the place and the claim


def implied(kind: RuleKind, when: str, says: str, source: str, status: int | None = INVALID_STATUS) -> Rule:
    return Rule(kind=kind, when=when, says=says, source=source, status=status, inferred=status is not None)


def required(spec: Spec, kind: RuleKind, when: str, says: str, source: str = "formula") -> Rule:
    """A call must not be so. The status is the one that the page gives for whatever has no error row of its own."""
    return implied(kind, when, says, source, spec.other_faults if kind not in _DTYPE_KINDS else INVALID_STATUS)


def open_rule(kind: RuleKind, when: str, says: str) -> Rule:
    """The documents do not say what becomes of such a call."""
    return implied(kind, when, says, "formula", None)


def listed_on(param: Param, product: str) -> tuple[str, ...]:
    """Where the page has no list for this product, whatever it lists for any."""
    anywhere = tuple(dict.fromkeys(" ".join(param.dtypes.values()).split()))
    return param.dtypes_on(product) or anywhere or tuple(DTYPES)


def _list_rules(spec: Spec, param: Param, product: str) -> Iterator[Rule]:
    name, source = param.name, f"parameter {param.name}"
    yield implied("null", f"has_null({name})", f"a member of {name} is a null pointer", source, None)
    yield implied("shape", f"len({name}) == 0", f"{name} has no member", source, None)
    if param.dtypes:
        yield implied("dtype", f"not all_in({name}.dtypes, {name}_dtypes)", f"a dtype of {name} is not listed", source)
    if not param.holds_tensors:
        return
    low, high = param.rank or (0, USUAL_MAX_RANK)
    stated = any(rule.kind == "rank" and f"{name}.ranks" in rule.when for rule in spec.rules)
    when, says = f"min({name}.ranks) < {low} or max({name}.ranks) > {high}", f"a member of {name} lacks a rank of"
    yield implied(
        "rank", when, f"{says} {low} to {high}", source, INVALID_STATUS if param.rank and not stated else None
    )
    when, says = f"not all_in({name}.formats, {name}_formats)", f"a format of {name} is not listed"
    yield implied("format", when, says, source, INVALID_STATUS if param.formats else None)
    if param.empty is False:
        yield implied("empty", f"0 in {name}.sizes", f"a member of {name} may not be empty", source)
    yield from _view_rules(param)


def _view_rules(param: Param) -> Iterator[Rule]:
    name, source = param.name, f"parameter {param.name}"
    if not param.strided:
        # Strides are how a matrix in tiles is said to be transposed.
        when = f"{name}.strided" + f" and not {name}.tiled" * (param.formats == "FRACTAL_NZ" and not param.is_list)
        yield implied("view", when, f"{name} is not said to take a non-contiguous view", source, None)
    if param.empty is False and not param.is_list:
        yield implied("empty", f"{name}.size == 0", f"{name} may not be empty", source)
    yield implied("view", f"{name}.beyond_storage", f"{name} reaches beyond its storage", "rules on views", None)
    if param.role != "in":
        yield implied("view", f"{name}.overlaps", f"elements of the output {name} overlap", "rules on views", None)


def param_rules(spec: Spec, param: Param, product: str) -> Iterator[Rule]:
    name, source = param.name, f"parameter {param.name}"
    if param.kind == "plain":
        return
    if not param.optional:
        yield implied("null", f"null({name})", f"{name} is a null pointer", source, NULL_STATUS)
    if param.is_list:
        yield from _list_rules(spec, param, product)
    elif param.dtypes and param.is_typed:
        subject, says = (
            ("compute", "the promoted dtype") if param.promoted_list else (f"{name}.dtype", f"the dtype of {name}")
        )
        yield implied("dtype", f"{subject} not in {name}_dtypes", f"{says} is not listed", source)
        if param.dtypes_on(product) is None:
            # BFLOAT16 is what most often sets one product's list apart from another's.
            lists = [set(names.split()) for names in param.dtypes.values()]
            doubtful = ", ".join(sorted(set.union(*lists) - (set.intersection(*lists) - {"BFLOAT16"})))
            if doubtful:
                says = f"{says} is listed only for other products"
                yield implied("dtype", f"{subject} in ({doubtful},)", says, source, None)
    if param.kind != "tensor":
        return
    if param.rank is None:
        yield implied("rank", f"{name}.rank > {USUAL_MAX_RANK}", f"no rank limit is stated for {name}", source, None)
    else:
        low, high = param.rank
        yield implied("rank", f"not {low} <= {name}.rank <= {high}", f"{name} lacks a rank of {low} to {high}", source)
    if param.formats is None:
        yield implied("format", f"{name}.format != ND", f"no format is stated for {name}", source, None)
    else:
        yield implied("format", f"{name}.format not in {name}_formats", f"the format of {name} is not listed", source)
    yield from _view_rules(param)


def clause(spec: Spec, product: str, rule: Rule) -> str:
    origin = f"{spec.page} ({spec.borrowed.get(product, spec.release)}), {rule.source}"
    notes = [f"taken from the {rule.taken_from}"] * bool(rule.taken_from) + ["status inferred"] * rule.inferred
    return f"{origin}: {rule.says}" + (f" ({'; '.join(notes)})" if notes else "")
