"""The reader against a separate, model-labelled reading of forty random pages."""

import random
from pathlib import Path

import msgspec

from aclnn_cts.cases.plumbing.textfile import read_text
from aclnn_cts.cases.reader.claims import read_page

LABELS = msgspec.toml.decode((Path(__file__).parent / "labels.toml").read_bytes())
FOLDERS = ("8.5.0", "9.0.0", "9.1.0", "english", "newer-layout")


def comparisons(pages):
    """What is compared, the label and the reading: a product list for each page, and each dtype list."""
    for name, label in LABELS.items():
        specs = {spec.api: spec for spec in read_page(read_text(pages / name, 1 << 20), name, "any").specs}
        supported = label["supported"].split()
        products = dict.fromkeys(supported, True) | dict.fromkeys(label["unsupported"].split(), False)
        yield name, products, next(iter(specs.values())).products
        for api, params, on, dtypes in label["lists"]:
            for param in params.split():
                for product in on.split() or supported:
                    read = specs[api].by_name[param].dtypes_on(product)
                    yield (name, api, param, product), set(dtypes.split()), set(read or ())


def test_the_labelled_pages_are_the_stated_draw(reference):
    pages = reference / "pages"
    pool = sorted(page.relative_to(pages).as_posix() for folder in FOLDERS for page in (pages / folder).rglob("*.md"))
    assert list(LABELS) == random.Random(20261225).sample(pool, 40)


def test_products_and_dtypes_agree_with_the_labels(reference):
    compared = list(comparisons(reference / "pages"))
    assert len(compared) > 400
    assert [(what, label, read) for what, label, read in compared if label != read] == []
