import hashlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.data.edges import edge_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import Alias, Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.cases.model.dtypes import DTYPES
from aclnn_cts.cases.model.ids import RECIPES
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.outputs import Reading
from tests.operators import exact
from tests.operators.calls import case_of, data_of, expected_of


def binary(name, dtype, recipe, shape=(3, 127), other=None):
    return case_of(name, Tensor(dtype, shape), other or Tensor(dtype, shape), Tensor(dtype, shape), recipe=recipe)


@given(st.integers(0, 2**64 - 1))
def test_noise_is_splitmix64(seed):
    def mixed(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    places = [0, 1, 2, 16383, 16384, 32768, 39999]
    due = [mixed((seed + (n + 1) * 0x9E3779B97F4A7C15) % 2**64) for n in places]
    assert noise.random_bits(40000, seed)[places].tolist() == due
    assert noise.unit(40000, seed)[places].tolist() == [(bits >> 11) / 2**53 for bits in due]


TRAPPING = ("zeros", "lowest")


@pytest.mark.parametrize(
    ("recipes", "pinned"),
    [
        (("random", "edges", "sweep", "patterns"), "32eb738f693b3f22"),
        (("whole", "ties", "specials"), "599c9fd0a637d0e5"),
        (("nans", "scaled", *TRAPPING), "4f229d86c5b661e9"),
    ],
)
def test_the_data_is_the_same_on_every_host_and_numpy(recipes, pinned):
    """Stored runs are compared by case id, so a change here must be deliberate."""
    digest = hashlib.sha256()
    for dtype in DTYPES:
        for recipe in recipes:
            for name in ("GtTensor", "PowTensorTensor"):
                for array in data_of(binary(name, dtype, recipe)).values():
                    digest.update(repr(to_numbers(array)).encode())
    assert digest.hexdigest()[:16] == pinned


def test_the_seed_and_the_parameter_change_ordinary_data():
    case = binary("Mul", "FLOAT", "random")
    (a, b), (again, _), (reseeded, _) = (data_of(case, seed).values() for seed in (0, 0, 1))
    assert (a == again).all()
    assert (a != b).all()
    assert (a != reseeded).all()


@pytest.mark.parametrize("dtype", exact.FLOATS)
def test_float_edges_hold_the_specials_and_both_neighbours_of_a_bound(dtype):
    case = case_of("ClampMax", Tensor(dtype, (127,)), Scalar("DOUBLE", 2.7), Tensor(dtype, (127,)), recipe="edges")
    values = to_numbers(data_of(case)["self"])
    bound, least = exact.nearest(2.7, dtype), float(exact.ulp(0, dtype))
    step = float(exact.ulp(bound, dtype))
    for wanted in (math.nan, 0.0, -0.0, math.inf, -math.inf, least, -least, bound - step, bound, bound + step):
        assert any(exact.same(value, wanted) for value in values), wanted


def test_integer_edges_hold_what_a_float_would_spoil():
    assert {-(2**63), 2**63 - 1, 2**24 + 1, -(2**24) - 1, 2**53 + 1, -(2**53) - 1} <= set(edge_values("INT64").tolist())


def test_every_operators_edge_values_fit_the_edge_shape():
    for api, spec in load_documents("9.1.0").specs.items():
        points = [point for hint in operator_for(api).traits.inputs for point in hint.points]
        bounds = [1.0 for param in spec.inputs if param.kind == "scalar"]
        assert edge_values("FLOAT", (*bounds, *points)).size <= 127, api


@pytest.mark.parametrize("dtype", ["INT8", "FLOAT16", "BFLOAT16"])
def test_patterns_are_exhaustive(dtype):
    shape = (256, 256)
    a, b = (array.view(f"u{array.itemsize}") for array in data_of(binary("Mul", dtype, "patterns", shape)).values())
    assert np.unique(a.astype(int) * 256 + b if dtype == "INT8" else a).size == 65536


def test_a_sweep_reaches_every_binade_of_the_domain_and_stays_inside():
    def swept(name):
        return data_of(case_of(name, Tensor("FLOAT", (4099,)), Tensor("FLOAT", (4099,)), recipe="sweep"))["self"]

    assert set(np.frexp(swept("Log"))[1].tolist()) >= set(range(-147, 129))
    assert swept("Log").min() > 0
    assert np.abs(swept("Asin")).max() <= 1


@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES if recipe not in TRAPPING])
@pytest.mark.parametrize("dtype", ["INT8", "UINT8", "INT32", "INT64", "BOOL"])
def test_integer_division_stays_judged(dtype, recipe):
    for other in (None, Alias("self"), Tensor(dtype, ())):
        for name in ("FloorDivide", "FmodTensor", "RemainderTensorTensor"):
            assert expected_of(binary(name, dtype, recipe, (127, 127), other), Reading(dtype)).open is None
    if dtype.startswith("INT"):
        assert expected_of(binary("FloorDivides", dtype, recipe, other=Scalar(dtype, -1)), Reading(dtype)).open is None


@pytest.mark.parametrize("recipe", RECIPES)
def test_integer_exponents_stay_far_from_the_documented_time_out(recipe):
    assert np.abs(data_of(binary("PowTensorTensor", "INT32", recipe))["exponent"]).max() <= 300


def test_a_lone_element_is_one_that_promotion_can_spoil():
    data = data_of(binary("GtTensor", "FLOAT16", "edges", other=Tensor("FLOAT", ())))
    assert data["other"] == np.float32(0.9999)
    assert 1 in data["self"]
