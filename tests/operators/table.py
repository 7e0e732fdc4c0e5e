"""Rewrites the table in docs/operators.md: python -m tests.operators.table"""

from collections import Counter
from pathlib import Path

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.dtypes import DTYPES, KIND
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
MARK = "<!-- Generated from here on. -->\n"
RELEASE = "9.1.0"


def is_judged(oracle, builder, dtype):
    """Whether the plainest case of every level has a value that must be right."""
    typing = builder.typing(dtype)
    outputs = typing and prepare(oracle, builder.case(builder.everyday(typing)), 0).expectation.outputs
    return bool(outputs) and any(each.open is None or not each.open.all() for each in outputs.values())


def unjudged_dtypes(spec, operator):
    """The leading tensor's real dtypes that lack a judged value case on some product that documents them."""
    lacking, calls = {}, builder_for if isinstance(operator.traits.family, Pointwise) else Assembler
    for product in filter(spec.products.get, PRODUCTS):
        oracle, builder = oracle_for(spec, operator, product), calls(spec, operator.traits, product)
        for dtype in builder.lead.dtypes_on(product) or ():
            if dtype in DTYPES and KIND[dtype] != "complex" and not is_judged(oracle, builder, dtype):
                lacking.setdefault(dtype, []).append(product)
    by_products = {}
    for dtype, products in lacking.items():
        by_products.setdefault(" ".join(products), []).append(dtype)
    return "; ".join(f"{', '.join(dtypes)} on {products}" for products, dtypes in by_products.items())


def rows():
    for api, spec in sorted(load_documents(RELEASE).specs.items()):
        operator = operator_for(api)
        accuracy = "exact" if operator.traits.exact else "arithmetic"
        accuracy += "" if operator.exact_on_complex else "; complex: arithmetic"
        accuracy += "; composed in torch" if getattr(operator.torch, "composed", False) else ""
        products = " ".join(filter(spec.products.get, PRODUCTS))
        yield api, operator.traits.family.name, operator.depth, accuracy, products, unjudged_dtypes(spec, operator)


def generated(table):
    whole = sum(not row[-1] for row in table)
    depths = ", ".join(f"{count} at `{depth}`" for depth, count in Counter(row[2] for row in table).most_common())
    header = ("Entry point", "Family", "Depth", "Class", "Products", "Dtypes without a judged value case")
    lines = [f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *table)]
    summary = (
        f"Of {RELEASE}, {len(table)} entry points run: {depths}. {whole} ({whole / len(table):.1%}) have a "
        "judged value case\nfor every real dtype of the leading tensor, on every product that documents it."
    )
    return "\n".join([MARK, summary, "", *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + generated(list(rows())))
