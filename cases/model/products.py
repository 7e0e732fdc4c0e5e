"""The Ascend product families that the pages distinguish."""

from aclnn_cts.cases.plumbing.errors import InputError

PRODUCT_NAMES = {
    "910": "Atlas training products",
    "310p": "Atlas inference products",
    "310b": "Atlas 200I/500 A2 inference products",
    "a2": "Atlas A2",
    "a3": "Atlas A3",
    "950": "Ascend 950PR/950DT",
}
PRODUCTS = tuple(PRODUCT_NAMES)


def parse_product(text: str) -> str:
    product = text.strip().lower()
    if product not in PRODUCTS:
        raise InputError(f"unknown product {text!r}: choose from {', '.join(PRODUCTS)}")
    return product


def holds_on(products: str, product: str) -> bool:
    """`products` lists product keys between spaces; empty means all."""
    return not products or product in products.split()
