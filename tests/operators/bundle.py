"""The bundled entry points, for the tests that walk through all of them."""

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.specs.releases import bundled_releases

*OLDER, NEWEST = bundled_releases()


def usual_product(spec):
    return "a2" if "a2" in spec.supported else spec.supported[-1]


def everyday_typing(calls):
    return calls.typing("FLOAT") or calls.typing(calls.valid_dtypes[0])


def _claims(spec, product):
    params = [
        (p.name, p.kind, p.role, p.optional, p.rank, p.formats, p.is_typed and p.dtypes_on(product))
        for p in spec.params
    ]
    return params, {(rule.when, rule.status) for rule in spec.rules if holds_on(rule.products, product)}


def is_repeated(spec, release, product):
    """Whether the next release claims the same, so that testing it there is enough."""
    releases = bundled_releases()
    later = release != NEWEST and load_documents(releases[releases.index(release) + 1]).specs.get(spec.api)
    return bool(later) and product in later.supported and _claims(spec, product) == _claims(later, product)
