"""What one set of documents claims and another does not."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.model.products import PRODUCTS, holds_on
from aclnn_cts.cases.specs.releases import BUNDLED
from aclnn_cts.cases.specs.spec import Documents, Spec

Subject: TypeAlias = Literal[
    "entry point", "prototype", "product", "dtype", "parameter", "error", "limit", "determinism"
]
Sign: TypeAlias = Literal["added", "withdrawn", "changed"]
_LEAST_OF_A_REPOSITORY = 20
_SUPPORT = {True: "supported", False: "unsupported", None: "not stated"}


class SpecChange(NamedTuple):
    api: str
    subject: Subject
    change: Sign
    what: str
    products: tuple[str, ...] = ()


def _by_position(spec: Spec, when: str) -> frozenset[str]:
    """A condition's alternatives, so spelled that a renamed parameter or a reworded row is no change."""
    places = {param.name: f"${position}" for position, param in enumerate(spec.params)}
    spelled = re.sub(r"(?<![.\w])\w+?(?=\b|_dtypes|_formats)", lambda word: places.get(word[0], word[0]), when)
    return frozenset(spelled.split(" or "))


def _claims(spec: Spec, product: str) -> dict[tuple[Subject, str], set[tuple[object, ...]]]:
    """Each claim in words, with the parts that it consists of."""
    found: dict[tuple[Subject, str], set[tuple[object, ...]]] = {}
    for rule in spec.rules:
        if holds_on(rule.products, product):
            words = f"{rule.status or 'unspecified'} when {rule.when}"
            found["error", words] = {(rule.status, part) for part in _by_position(spec, rule.when)}
    for limit in spec.limits:
        if holds_on(limit.products, product):
            words = limit.says + (f" (when {limit.when})" if limit.when != "True" else "")
            found["limit", words] = {(limit.kind, limit.low, limit.high, _by_position(spec, limit.when))}
    return found


def _only_in(spec: Spec, other: Spec, product: str) -> Iterator[tuple[Subject, str]]:
    known = {part for parts in _claims(other, product).values() for part in parts}
    yield from (claim for claim, parts in _claims(spec, product).items() if not parts <= known)


def _pairs(old: Spec, new: Spec) -> list[tuple[Param, Param]]:
    if len(old.params) == len(new.params):
        return list(zip(old.params, new.params, strict=True))
    return [(old.by_name[param.name], param) for param in new.params if param.name in old.by_name]


def _on_product(old: Spec, new: Spec, product: str) -> Iterator[tuple[Subject, Sign, str]]:
    was, now = old.products.get(product), new.products.get(product)
    if was != now:
        sign: Sign = "changed" if was is None or now is None else "added" if now else "withdrawn"
        yield "product", sign, f"{_SUPPORT[was]}, now {_SUPPORT[now]}"
    if not (was and now):
        return
    for before, after in _pairs(old, new):
        listed, lists = before.dtypes_on(product), after.dtypes_on(product)
        if listed is None or lists is None:
            if listed != lists:
                yield "dtype", "changed", f"{after.name}: {'now' if lists else 'no longer'} has a list"
            continue
        if added := [dtype for dtype in lists if dtype not in listed]:
            yield "dtype", "added", f"{after.name}: {' '.join(added)}"
        if withdrawn := [dtype for dtype in listed if dtype not in lists]:
            yield "dtype", "withdrawn", f"{after.name}: {' '.join(withdrawn)}"
    yield from ((subject, "added", words) for subject, words in _only_in(new, old, product))
    yield from ((subject, "withdrawn", words) for subject, words in _only_in(old, new, product))


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(str, value))
    return "not stated" if value is None else ("no", "yes")[value] if isinstance(value, bool) else str(value)


def _spec_changes(old: Spec, new: Spec) -> Iterator[SpecChange]:
    was, now = (", ".join(base_type(param.ctype) for param in spec.params) for spec in (old, new))
    if was != now:
        yield SpecChange(new.api, "prototype", "changed", f"({was}), now ({now})")
    holders: dict[tuple[Subject, Sign, str], list[str]] = {}
    for product in PRODUCTS:
        for change in _on_product(old, new, product):
            holders.setdefault(change, []).append(product)
    yield from (SpecChange(new.api, *change, tuple(products)) for change, products in holders.items())
    for before, after in _pairs(old, new):
        for field in ("role", "rank", "formats", "strided", "empty", "optional"):
            if getattr(before, field) != getattr(after, field):
                words = f"{after.name}: {field} {_shown(getattr(before, field))}, now {_shown(getattr(after, field))}"
                yield SpecChange(new.api, "parameter", "changed", words)
    yield from (SpecChange(new.api, "error", "added", f"status {s}") for s in new.statuses if s not in old.statuses)
    yield from (SpecChange(new.api, "error", "withdrawn", f"status {s}") for s in old.statuses if s not in new.statuses)
    if old.deterministic != new.deterministic:
        yield SpecChange(
            new.api, "determinism", "changed", f"{_shown(old.deterministic)}, now {_shown(new.deterministic)}"
        )


@cache
def repositories() -> dict[str, frozenset[str]]:
    """The entry points of each of the vendor's repositories."""
    names = msgspec.toml.decode((BUNDLED / "repositories.toml").read_bytes(), type=dict[str, str])
    return {repository: frozenset(f"aclnn{name}" for name in text.split()) for repository, text in names.items()}


def uncompared(old: Documents, new: Documents) -> dict[str, set[str]]:
    """By repository, the entry points that one side lacks because it holds less than half of what the other does.

    No release withdraws or adds so many: that side is another repository, a subfolder or a few pages.
    """
    was, now, left_out = old.supported_products().keys(), new.supported_products().keys(), {}
    for repository, own in repositories().items():
        fewer, more = sorted((set(was & own), set(now & own)), key=len)
        if len(more) >= _LEAST_OF_A_REPOSITORY and 2 * len(fewer) < len(more):
            left_out[repository] = more - fewer
    return left_out


def changes(old: Documents, new: Documents) -> Iterator[SpecChange]:
    """Of an entry point that has no spec on one side, only the supported products are known."""
    was, now = old.supported_products(), new.supported_products()
    for api in sorted({*was, *now}.difference(*uncompared(old, new).values())):
        if api not in was:
            yield SpecChange(api, "entry point", "added", "", now[api])
        elif api not in now:
            yield SpecChange(api, "entry point", "withdrawn", "", was[api])
        elif api in old.specs and api in new.specs:
            yield from _spec_changes(old.specs[api], new.specs[api])
        else:
            if added := tuple(product for product in now[api] if product not in was[api]):
                yield SpecChange(api, "product", "added", "now listed as supported", added)
            if withdrawn := tuple(product for product in was[api] if product not in now[api]):
                yield SpecChange(api, "product", "withdrawn", "no longer listed as supported", withdrawn)
