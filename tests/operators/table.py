"""Rewrites the table in docs/operators.md: python -m tests.operators.table"""

from pathlib import Path

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.model.dtypes import DTYPES, KIND
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.operators import FAMILIES, operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
MARK = "<!-- Generated from here on. -->\n"
RELEASE = "9.1.0"


def is_judged(oracle, builder, dtype):
    """Whether the plainest case of every level has a value that must be right."""
    typing = builder.typing(dtype)
    outputs = typing and prepare(oracle, builder.case(builder.args(typing)), 0).expectation.outputs
    return bool(outputs) and any(each.open is None or not each.open.all() for each in outputs.values())


def unjudged_dtypes(spec, operator):
    """The leading tensor's real dtypes that lack a judged value case on some product that documents them."""
    lacking = {}
    for product in filter(spec.products.get, PRODUCTS):
        oracle, builder = oracle_for(spec, operator, product), builder_for(spec, operator.traits, product)
        for dtype in builder.lead.dtypes_on(product) or ():
            if dtype in DTYPES and KIND[dtype] != "complex" and not is_judged(oracle, builder, dtype):
                lacking.setdefault(dtype, []).append(product)
    by_products = {}
    for dtype, products in lacking.items():
        by_products.setdefault(" ".join(products), []).append(dtype)
    return "; ".join(f"{', '.join(dtypes)} on {products}" for products, dtypes in by_products.items())


def rows():
    family_of = {each.names: module.__name__.rpartition(".")[2] for module in FAMILIES for each in module.OPERATORS}
    for api, spec in sorted(load_documents(RELEASE).specs.items()):
        operator = operator_for(api)
        if operator is None:
            yield api, "left out: it has no reference", "", "", "all"
            continue
        accuracy = "exact" if operator.traits.exact else "arithmetic"
        accuracy += "" if operator.exact_on_complex else "; complex: arithmetic"
        accuracy += "; composed in torch" if getattr(operator.torch, "composed", False) else ""
        products = " ".join(filter(spec.products.get, PRODUCTS))
        yield api, family_of[operator.names], accuracy, products, unjudged_dtypes(spec, operator)


def generated(table):
    whole = sum(not row[-1] for row in table)
    running = sum(bool(row[2]) for row in table)
    header = ("Entry point", "Family", "Class", "Products", "Dtypes without a judged value case")
    lines = [f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *table)]
    summary = (
        f"Of the {len(table)} entry points of {RELEASE}, {running} run. {whole} ({whole / len(table):.1%}) have a "
        "judged value case for every real dtype\nof the leading tensor, on every product that documents it."
    )
    return "\n".join([MARK, summary, "", *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + generated(list(rows())))
