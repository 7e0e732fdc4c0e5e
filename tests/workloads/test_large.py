"""Large calls, with numpy's own product as the backend."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts import Observation
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.answers import InRows
from aclnn_cts.oracles.operators.large import _as_float, chosen_rows
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.oracles.reference.part import Part
from tests.workloads.profiles import load


def large(api, args):
    oracle = oracle_for(load_documents("9.1.0").specs[api], operator_for(api), "a2")
    return prepare(oracle, parse_id(f"{api}/{args}/cubeMathType:0/large"), 0)


def matmul(dtype, left="3x37x4100", right="4100x70:transposed", out="3x37x70"):
    built = large("aclnnMatmul", f"self:{dtype}:{left}/mat2:{dtype}:{right}/out:{dtype}:{out}")
    a, b = built.inputs.values()
    return built, (a.astype(float) @ b.astype(float)).astype(a.dtype)


def verdict(built, out):
    return judge(built, Observation(status=0, outputs={"out": out}), Policy(), KnownDeviations([]))


PRODUCTS = {dtype: matmul(dtype) for dtype in ("FLOAT16", "BFLOAT16", "FLOAT")}


@settings(max_examples=40)
@given(st.sampled_from([*PRODUCTS]), st.integers(0, 3 * 37 * 70 - 1), st.sampled_from([1, -1, np.inf, np.nan, "bit"]))
def test_one_wrong_element_is_found_wherever_it_is(dtype, place, error):
    built, right = PRODUCTS[dtype]
    wrong = right.copy()
    if error == "bit":
        wrong.view(f"u{wrong.itemsize}").flat[place] += 1
    else:
        wrong.flat[place] += error
    result = verdict(built, wrong)
    assert result.outcome == "fail"
    assert [each.index for each in result.detail.mismatches] == [np.unravel_index(place, right.shape)]


@pytest.mark.parametrize("dtype", PRODUCTS)
def test_a_right_product_passes_and_the_result_says_how(dtype):
    result = verdict(*PRODUCTS[dtype])
    assert result.outcome == "pass"
    assert "on every element, by a randomised identity" in result.why


def test_errors_that_cancel_in_a_row_and_a_dropped_term_are_found():
    built, right = matmul("BFLOAT16", "1x4100", "4100x70", "1x70")
    a, b = (each.astype(float) for each in built.inputs.values())
    for wrong in (right[:, ::-1], a[:, :-1] @ b[:-1], np.zeros_like(right)):
        assert verdict(built, wrong.astype(right.dtype)).outcome == "fail"


def test_a_sum_that_its_dtype_rounds_is_computed_and_passes():
    built, _ = matmul("BFLOAT16", "2x4100", "4100x3", "2x3")
    a, b = built.inputs["self"].copy(), built.inputs["mat2"]
    a[0] = b[:, 0]
    a[0, np.flatnonzero(b[:, 0])[: 1 - np.count_nonzero(b[:, 0]) % 2]] = 0  # an odd sum, far above 256
    inputs = {"self": a, "mat2": b}
    built = built._replace(inputs=inputs, expectation=built.oracle.expect(built.case, inputs))
    exact = a.astype(float) @ b.astype(float)
    assert exact.astype(a.dtype)[0, 0] != exact[0, 0]
    assert verdict(built, exact.astype(a.dtype)).outcome == "pass"


def test_a_bias_counts():
    shapes = "self:FLOAT16:9/mat1:FLOAT16:5x40/mat2:FLOAT16:40x9/beta:1:FLOAT/alpha:1:FLOAT/out:FLOAT16:5x9"
    built = large("aclnnAddmm", shapes)
    bias, a, b = (built.inputs[name] for name in ("self", "mat1", "mat2"))
    assert [verdict(built, out).outcome for out in (a @ b + bias, a @ b)] == ["pass", "fail"]


def test_the_quick_widening_is_numpys_for_every_finite_float16():
    every = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    finite = np.isfinite(every)
    assert np.array_equal(_as_float(every)[finite], every[finite].astype(np.float32))
    assert np.abs(_as_float(every)[~finite]).min() > 65504


def test_chosen_rows_hold_the_ends_the_edges_of_tiles_and_any_that_was_not_written():
    rows = set(chosen_rows(8192).tolist())
    assert {0, 15, 16, 127, 128, 4095, 4096, 8063, 8064, 8191} <= rows
    assert len(rows) < 64
    skipped, output = min(set(range(3000, 8192)) - rows), np.zeros((8192, 8), np.float16)
    output[skipped].view(np.uint8)[:] = JUNK
    assert {*np.concatenate([*Part(InRows(8192, None), None).batches(output)])} == rows | {skipped}


def test_a_call_that_names_no_recipe_gets_the_one_for_its_size(tmp_path):
    def call(m, k, n):
        shapes = {"self": [m, k], "mat2": [k, n], "out": [m, n]}
        tensors = ", ".join(f'"{name}": {{"dtype": "FLOAT16", "shape": {shape}}}' for name, shape in shapes.items())
        return f'{{"api": "aclnnMatmul", "args": {{{tensors}, "cubeMathType": 0}}}}\n'

    (tmp_path / "calls.jsonl").write_text(call(4096, 4096, 14336) + call(64, 64, 64))
    assert [(case.recipe, case.skip) for case in load(tmp_path / "calls.jsonl").cases] == [
        ("large", ""),
        ("random", ""),
    ]
