"""Passing cases a second at the smoke level on torch, whole process, against pytest's empty items and OpInfo."""

from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean, mean
from tempfile import TemporaryDirectory

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.oracles.operators import traits_of
from benchmarks.process import SuiteCost, python, suite

_EMPTY_ITEMS, _ROUNDS = 20_000, 3
_SMOKE = ("--backend=torch", "--docs=9.1.0", "--level=smoke")


def _empty_items_a_second() -> float:
    with TemporaryDirectory() as folder:
        source = f"import pytest\n@pytest.mark.parametrize('i', range({_EMPTY_ITEMS}))\ndef test_nothing(i): pass\n"
        Path(folder, "test_empty.py").write_text(source)
        return _EMPTY_ITEMS / python("-m", "pytest", "-q", cwd=folder).seconds


def _elementwise() -> str:
    specs = load_documents("9.1.0").specs
    return ",".join(api for api in specs if (traits := traits_of(api)) and type(traits.family) is Pointwise)


def _mean(costs: Sequence[SuiteCost]) -> SuiteCost:
    return costs[0]._replace(seconds=mean(cost.seconds for cost in costs))


def measure() -> dict[str, float]:
    """The elementwise figures are means of alternating rounds, since a host's speed wanders."""
    elementwise = (*_SMOKE, f"--op={_elementwise()}")
    products = f"--product={','.join(PRODUCTS)}"
    rounds = [(_empty_items_a_second(), suite(*elementwise), suite(*elementwise, products)) for _ in range(_ROUNDS)]
    empties, ones, sixes = zip(*rounds, strict=True)
    empty, one, six = harmonic_mean(empties), _mean(ones), _mean(sixes)
    figures = {"pytest, empty items a second": empty, "elementwise: six products over one": six.seconds / one.seconds}
    costs = {"elementwise": one, "elementwise, -n 2": suite(*elementwise, "-n2"), "all families": suite(*_SMOKE)}
    for label, cost in costs.items():
        figures[f"{label}: passing cases"] = cost.passed
        figures[f"{label}: a second"] = cost.passed / cost.seconds
        figures[f"{label}: ratio"] = cost.passed / cost.seconds / empty
    opinfo = python("-m", "benchmarks.opinfo", cwd=Path(__file__).parents[1])
    samples = int(opinfo.output.split()[-1])
    return figures | {"OpInfo, five operators: samples": samples, "OpInfo: ratio": samples / opinfo.seconds / empty}
