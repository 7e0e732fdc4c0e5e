"""Pools, resampling and boxes: examples worked by hand, and laws that need no second opinion."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.oracles.operators.pools.spans import adaptive, sliding, window_of, window_sums
from aclnn_cts.oracles.operators.vision.resampling.scaling import Blend, Nearest, Stretch
from aclnn_cts.oracles.operators.vision.stencils import LINEAR, cubic
from tests.operators.families.calls import accepts, filled, numbers, outputs

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # the engine silences numpy around a reference

METHODS = st.sampled_from([Nearest(0), Nearest(0.5), Blend(LINEAR), Blend(cubic(-0.75)), Blend(LINEAR, antialias=True)])
STRETCHES = st.builds(Stretch, st.integers(1, 40), st.integers(1, 40), st.just(0), st.just(False))
QUICK = settings(max_examples=40, derandomize=True, deadline=None)


def values_of(answer):
    return getattr(answer, "values", answer)


@QUICK
@given(METHODS, STRETCHES)
def test_resampling_keeps_a_constant(method, stretch):
    resampled = method.forward(np.full(stretch.source, 3.0), {0: stretch}, "FLOAT")
    assert values_of(resampled) == pytest.approx(np.full(stretch.target, 3.0))


@QUICK
@given(METHODS, STRETCHES)
def test_a_gradient_is_the_transpose_of_its_resampling(method, stretch):
    forward = method.forward(np.eye(stretch.source), {0: stretch}, "FLOAT")
    backward = method.backward(np.eye(stretch.target), {0: stretch}, "FLOAT")
    assert values_of(forward) == pytest.approx(values_of(backward).T)


@QUICK
@given(st.integers(1, 30), st.integers(1, 30))
def test_adaptive_windows_cover_every_element(extent, count):
    held = window_sums(np.eye(extent), adaptive((count,), (extent,)))
    assert held.any(0).all()
    assert held.any(1).all()


def test_the_last_window_in_ceil_mode_starts_within_the_input():
    (span,) = sliding(window_of(1, (2,), (2,), (1,)), (5,), ceil=True).values()
    assert (span.first.tolist(), span.held.tolist()) == ([0, 1, 3], [1, 2, 2])


def test_either_of_equal_maxima_is_a_right_index():
    image = filled("FLOAT", [[[1, 7], [7, 2]]])
    greatest, places = outputs("MaxPool2dWithIndices", image, (2,), (2,), (0,), (1,), False, "FLOAT", "INT32")
    assert numbers(greatest) == [7]
    assert [accepts(places, [place]) for place in range(-1, 5)] == [False, False, True, True, False, False]


def test_a_large_window_meets_data_that_is_all_negative():
    (greatest,) = outputs("GlobalMaxPool", Tensor("FLOAT", (1, 3, 6, 67)), "FLOAT")
    assert np.sign(numbers(greatest)).tolist() == [-1, 1, 1]


def test_overlap_over_union():
    boxes = filled("FLOAT", [[0, 0, 2, 2]]), filled("FLOAT", [[1, 1, 3, 3], [0, 0, 2, 2], [5, 5, 6, 6]])
    (overlap,) = outputs("Iou", *boxes, "iou", 0.0, False, "FLOAT")
    assert accepts(overlap, [1 / 7, 1, 0])
    assert not accepts(overlap, [1 / 4, 1, 0])


def test_a_full_alpha_may_lose_one_level_and_none_may_not():
    front, back = filled("UINT8", [[[176] * 3] * 2]), filled("UINT8", [[[9] * 3] * 2])
    (blend,) = outputs("BlendImagesCustom", front, filled("UINT8", [[[255], [0]]]), back, "UINT8", product="310p")
    assert accepts(blend, [175, 176, 176, 9, 9, 9])
    assert not accepts(blend, [174, 176, 176, 9, 9, 9])
    assert not accepts(blend, [176, 176, 176, 8, 9, 9])
