"""Where a release does not state a product, the claims of another release stand in."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.model.products import PRODUCTS, holds_on
from aclnn_cts.cases.specs.spec import Claim, Documents, Promotion, Rule, Spec

SomeClaim = TypeVar("SomeClaim", bound=Claim)


def _renamed(claim: SomeClaim, names: dict[str, str]) -> SomeClaim:
    if not names:
        return claim
    if isinstance(claim, Promotion):
        return replace(claim, params=tuple(names.get(name, name) for name in claim.params))
    word = re.compile(rf"(?<![.\w])({'|'.join(names)})(?=\b|_dtypes|_formats)")
    fields = {field: word.sub(lambda name: names[name[1]], getattr(claim, field)) for field in ("when", "says")}
    return replace(claim, **fields)


def _claims(
    own: Iterable[SomeClaim], theirs: Iterable[SomeClaim], stated: str, taken: Sequence[str], names: dict[str, str]
) -> tuple[SomeClaim, ...]:
    kept = [claim if claim.products else replace(claim, products=stated) for claim in own] if stated else []
    lent = ((claim, " ".join(p for p in taken if holds_on(claim.products, p))) for claim in theirs)
    return (*kept, *(replace(_renamed(claim, names), products=products) for claim, products in lent if products))


def _param(own: Param, theirs: Param, taken: Sequence[str]) -> Param:
    lent = {" ".join(p for p in taken if holds_on(key, p)): dtypes for key, dtypes in theirs.dtypes.items()}
    return replace(own, dtypes={key: dtypes for key, dtypes in (own.dtypes | lent).items() if key})


def _rank_rules(pairs: Iterable[tuple[Param, Param]]) -> Iterator[Rule]:
    """A parameter has one range of ranks for all products, so the donor's becomes a rule, if the two overlap."""
    for own, theirs in pairs:
        least, most = own.rank or theirs.rank or (0, 0)
        if theirs.rank and theirs.rank != own.rank and theirs.rank[0] <= most and least <= theirs.rank[1]:
            name, (low, high) = theirs.name, theirs.rank
            when, says = f"not {low} <= {name}.rank <= {high}", f"{name} lacks a rank of {low} to {high}"
            yield Rule(kind="rank", when=when, says=says, source=f"parameter {name}", inferred=True)


def _borrow(spec: Spec, donor: Spec) -> Spec:
    taken = [product for product in donor.products if product not in spec.products]
    if not taken or [base_type(p.ctype) for p in spec.params] != [base_type(p.ctype) for p in donor.params]:
        return spec
    pairs = list(zip(spec.params, donor.params, strict=True))
    names = {theirs.name: own.name for own, theirs in pairs if own.name != theirs.name}
    products = donor.products | spec.products
    stated = " ".join(spec.products)
    return replace(
        spec,
        products={product: products[product] for product in PRODUCTS if product in products},
        params=tuple(_param(own, theirs, taken) for own, theirs in pairs),
        rules=_claims(spec.rules, [*donor.rules, *_rank_rules(pairs)], stated, taken, names),
        promotions=_claims(spec.promotions, donor.promotions, stated, taken, names),
        limits=_claims(spec.limits, donor.limits, stated, taken, names),
        borrowed=spec.borrowed | dict.fromkeys(taken, donor.release),
    )


def with_borrowed(documents: Documents, donors: Iterable[Documents]) -> Documents:
    """`donors` come nearest first, and are loaded only while a product is still not stated."""
    specs = dict(documents.specs)
    remaining = iter(donors)
    while any(len(spec.products) < len(PRODUCTS) for spec in specs.values()) and (donor := next(remaining, None)):
        specs = {api: _borrow(spec, donor.specs[api]) if api in donor.specs else spec for api, spec in specs.items()}
    counts = Counter((release, product) for spec in specs.values() for product, release in spec.borrowed.items())
    notices = []
    for release in dict.fromkeys(release for release, _ in counts):
        products = ", ".join(f"{p} ({counts[release, p]} entry points)" for p in PRODUCTS if counts[release, p])
        notices.append(f"the pages of {documents.release} do not state {products}: those of {release} stand in")
    return replace(documents, specs=specs, notices=(*documents.notices, *notices))
