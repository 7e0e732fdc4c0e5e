from collections import Counter
from functools import cache
from typing import NamedTuple, get_args

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.dtypes import DTYPES, KIND
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.definition import Depth
from aclnn_cts.oracles.operators.unjudged import reasons
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.manual.reference.markdown import page, table

RELEASE = "9.1.0"
DEEP = ("values", "properties")


class Row(NamedTuple):
    api: str
    depth: str
    products: str
    family: str = ""
    judging: str = ""
    note: str = ""


def depth_of(api):
    return operator_for(api).depth if api in load_documents(RELEASE).specs else "symbol"


def _is_judged(oracle, builder, dtype):
    """Whether the plainest case of every level has a value that must be right."""
    typing = builder.typing(dtype)
    outputs = typing and prepare(oracle, builder.case(builder.everyday(typing)), 0).expectation.outputs
    return bool(outputs) and any(each.open is None or not each.open.all() for each in outputs.values())


def _unjudged_dtypes(spec, operator):
    """The leading tensor's real dtypes that lack a judged value case. One product speaks for all with its dtypes."""
    calls, alike, lacking = builder_for if isinstance(operator.traits.family, Pointwise) else Assembler, {}, {}
    for product in filter(spec.products.get, PRODUCTS):
        alike.setdefault(str([param.dtypes_on(product) for param in spec.params]), []).append(product)
    for products in alike.values():
        oracle, builder = oracle_for(spec, operator, products[-1]), calls(spec, operator.traits, products[-1])
        for dtype in builder.lead.dtypes_on(products[-1]) or ():
            if dtype in DTYPES and KIND[dtype] != "complex" and not _is_judged(oracle, builder, dtype):
                lacking.setdefault(dtype, []).extend(products)
    by_products = {}
    for dtype, products in lacking.items():
        by_products.setdefault(" ".join(each for each in PRODUCTS if each in products), []).append(dtype)
    return "; ".join(f"{', '.join(dtypes)} on {products}" for products, dtypes in by_products.items())


def _row(api, supported):
    depth, operator = depth_of(api), operator_for(api)
    row = Row(api, depth, " ".join(each for each in PRODUCTS if each in supported))
    if depth not in DEEP:
        return row._replace(family=operator.traits.family.name if operator else "", note=reasons().get(api, ""))
    judging = "exact" if operator.traits.exact else "arithmetic"
    judging += "" if operator.exact_on_complex else "; complex: arithmetic"
    judging += "; composed in torch" if getattr(operator.torch, "composed", False) else ""
    judging += "; no second opinion" if operator.torch is None else ""
    dtypes = _unjudged_dtypes(load_documents(RELEASE).specs[api], operator)
    return row._replace(family=operator.traits.family.name, judging=judging, note=dtypes)


@cache
def rows():
    """Those of the release, and those of the later pages."""
    documents = load_documents(RELEASE)
    found = [_row(api, supported) for api, supported in sorted(documents.supported_products().items())]
    return [row for row in found if row.api not in documents.later], [r for r in found if r.api in documents.later]


def _section(title, remark, found):
    depths, deep = Counter(row.depth for row in found), [row for row in found if row.depth in DEEP]
    counts = ", ".join(f"{depths[depth]} at `{depth}`" for depth in get_args(Depth))
    yield f"## {title}"
    yield (
        f"{len(found)} entry points: {counts}. Of the {len(deep)} at the first two depths, "
        f"{sum(not row.note for row in deep)} have a judged value case for every real dtype of the leading tensor. "
        f"{remark}"
    ).strip()
    yield table(
        ("Entry point", "Depth", "Products", "Why its outputs are not judged"),
        [(*row[:3], row.note) for row in found if row.depth not in DEEP],
    )
    yield table(("Entry point", "Depth", "Products", "Family", "Class", "Dtypes without a judged value case"), deep)


def text():
    own, later = rows()
    return page(
        "Entry points",
        "The manual explains [depths](../accuracy.md#depths) and [classes](../accuracy.md#standards). "
        '"Composed in torch" marks a second opinion that is put together from several of torch\'s operators. '
        "A dtype lacks a judged value case where its page lists it but allows no call with it (an integer `selfRef` "
        "cannot take a FLOAT result), or only in a mode that is not modelled.",
        *_section(f"ops-math, ops-nn and ops-cv {RELEASE}", "", own),
        *_section("ops-transformer", f"These pages are later than {RELEASE}.", later),
    )
