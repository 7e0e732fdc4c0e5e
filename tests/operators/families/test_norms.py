"""Norms, quantisation and losses: examples worked by hand, plain loops, and wrong answers that must fail."""

from itertools import groupby, product
from math import exp, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from tests.operators.families.calls import accepts, built, filled, numbers, outputs

F, H = "FLOAT", "FLOAT16"


def test_renorm_gives_the_example_of_its_page():
    (out,) = outputs("Renorm", filled(F, [[1] * 3, [2] * 3, [3] * 3]), Scalar(F, 1), 0, Scalar(F, 5), F)
    assert numbers(out) == pytest.approx([1] * 3 + [5 / 3] * 6)


@pytest.mark.parametrize(("chip", "saved"), [("a2", 4), ("950", 1 / 4.25**0.5)])
def test_batch_norm_saves_the_variance_before_950_and_its_reciprocal_root_there(chip, saved):
    vectors = (filled(F, [value]) for value in (2, 1, 0, 1))
    results = outputs("BatchNorm", filled(F, [[1], [5]]), *vectors, True, 0.5, 0.25, F, F, F, product=chip)
    y = [1 - 4 / 4.25**0.5, 1 + 4 / 4.25**0.5]
    assert [value for each in results for value in numbers(each)] == pytest.approx([1.5, 4.5, *y, 3, saved])


def test_a_tie_may_go_either_way_in_dynamic_quantisation_and_nothing_else_may():
    y, scale = outputs("DynamicQuant", filled(H, [[254, 5, -7.5, 0]]), None, Tensor("INT8", (1, 4)), Tensor(F, (1,)))
    assert numbers(scale) == [2]
    assert accepts(y, [127, 2, -4, 0])
    assert accepts(y, [127, 3, -4, 0])
    assert not accepts(y, [127, 2, -3, 0])
    assert not accepts(y, [126, 2, -4, 0])
    assert not accepts(scale, [254 / 128])


def test_an_mx_block_takes_its_scale_from_its_peak_and_saturates():
    x = filled(H, [[28, -9, 2.25, 0] + [0] * 28 + [0.75, 0.125] + [0] * 30])
    written = Tensor("FLOAT4_E2M1", (1, 64)), Tensor("FLOAT8_E8M0", (1, 1, 2))
    y, scales = outputs("DynamicMxQuant", x, -1, "rint", 40, 32, 0, *written, product="950")
    assert numbers(scales) == [4, 0.125]
    assert (numbers(y)[:4], numbers(y)[32:34]) == ([6, -2, 0.5, 0], [6, 1])


@given(st.lists(st.floats(0.25, 64, width=32), min_size=4, max_size=4), st.sampled_from([H, F]))
def test_the_error_that_is_carried_along_covers_rounded_arithmetic(values, dtype):
    def formula(a, b, c, d):
        return (a * b - c) / d + a

    narrow = np.array(values, np.float16 if dtype == H else np.float32)
    exact = formula(*(exactly(each, dtype) for each in narrow))
    assert abs(float(formula(*narrow)) - exact.values) <= exact.error


@pytest.mark.parametrize("target", [[1, 2], [1, 1], [2]])
def test_the_ctc_loss_sums_over_every_path_that_spells_the_target(target):
    logs = np.log(np.array([[2, 1, 5], [3, 4, 1], [1, 1, 6], [4, 3, 1]]) / 8).astype(np.float32).tolist()
    paths = (path for path in product(range(3), repeat=4) if [label for label, _ in groupby(path) if label] == target)
    chance = sum(exp(sum(step[label] for step, label in zip(logs, path, strict=True))) for path in paths)
    inputs = filled(F, [[step] for step in logs]), filled("INT64", [target]), (4,), (len(target),), 0, False
    loss = outputs("CtcLoss", *inputs, F, F)[0]
    assert accepts(loss, [-log(chance)])
    assert not accepts(loss, [-log(chance) * 1.001])


def test_a_norm_that_divides_by_one_element_too_few_fails():
    call = built("GroupNormSilu", Tensor(F, (2, 6, 5)), Tensor(F, (6,)), Tensor(F, (6,)), 3, 1e-5, F, F, F)
    groups, rstd = call.inputs["self"].astype(float).reshape(6, 10), call.expectation.outputs["rstdOut"]
    assert accepts(rstd, (groups.var(1) + 1e-5) ** -0.5)
    assert not accepts(rstd, (groups.var(1, ddof=1) + 1e-5) ** -0.5)
