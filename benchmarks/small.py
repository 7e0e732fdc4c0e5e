"""Judged cases a second on torch, whole process, against pytest's empty items and torch's OpInfo."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import python, suite

_EMPTY_ITEMS = 20_000
# At most 381 elements an operand: the edge values, which every dtype combination gets, and the layouts.
_SMALL = ("--case=*:127/*edges", "--case=*:3x127/*edges", "--case=*:3x5*", "--case=*:2x3x7*")
_SELECTING = (
    "--op=*Abs,*Bitwise*,*Clamp*,*Threshold,*[GL][te]Tensor,*[GL][te]Scalar,*Eq*,*Ne[TS]*,*Logical*,*imum,SWhere"
)


def _empty_items_a_second() -> float:
    with TemporaryDirectory() as folder:
        source = f"import pytest\n@pytest.mark.parametrize('i', range({_EMPTY_ITEMS}))\ndef test_nothing(i): pass\n"
        Path(folder, "test_empty.py").write_text(source)
        return _EMPTY_ITEMS / python("-m", "pytest", "-q", cwd=folder).seconds


def measure() -> dict[str, float]:
    empty = _empty_items_a_second()
    figures = {"pytest, empty items a second": empty}
    workloads = {
        "small cases of the exact operators": ("--docs=9.1.0", _SELECTING, *_SMALL),
        "baseline, standard level, all sizes": (),
    }
    for label, options in workloads.items():
        cost = suite("--backend=torch", *options)
        figures[f"{label}: judged"] = cost.judged
        figures[f"{label}: a second"] = cost.judged / cost.seconds
        figures[f"{label}: ratio"] = cost.judged / cost.seconds / empty
    opinfo = python("-m", "benchmarks.opinfo", cwd=Path(__file__).parents[1])
    samples = int(opinfo.output.split()[-1])
    return figures | {"OpInfo, five operators: samples": samples, "OpInfo: ratio": samples / opinfo.seconds / empty}
