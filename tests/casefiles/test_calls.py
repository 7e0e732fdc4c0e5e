import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.cases.files.calls import from_call, json_number, to_call
from aclnn_cts.cases.model.case import Alias, Case, Draw, Scalar, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, FORMATS, INT_RANGE, KIND
from aclnn_cts.cases.model.ids import RECIPES, SEQUENCES, make_case, parse_id
from aclnn_cts.cases.model.layouts import LAYOUTS, lay_out
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.plumbing.errors import InputError
from tests.casefiles.helpers import SPECS, tensor, unary

dtypes = st.sampled_from(list(DTYPES))
shapes = st.lists(st.integers(0, 3), max_size=3).map(tuple)


def read(call):
    return from_call(call, SPECS[call["api"]])


def numbers(dtype):
    floats = st.floats(width=16)
    kinds = {"bool": st.booleans(), "float": floats, "complex": st.builds(complex, floats, floats)}
    return st.integers(*INT_RANGE[dtype]) if dtype in INT_RANGE else kinds[KIND[dtype]]


@st.composite
def named_tensors(draw):
    shape = draw(shapes)
    layout = draw(st.sampled_from(LAYOUTS)) if shape and 0 not in shape else "dense"
    return lay_out(draw(dtypes), shape, layout, draw(st.sampled_from(list(FORMATS))))


@st.composite
def input_tensors(draw):
    view = draw(named_tensors())
    if draw(st.booleans()):
        strides = tuple(draw(st.integers(0, 9)) for _ in view.shape)
        view = Tensor(
            view.dtype, view.shape, strides, draw(st.integers(0, 5)), draw(st.none() | shapes), layout="custom"
        )
    values = tuple(draw(numbers(view.dtype)) for _ in range(view.size))
    filled = [view, replace(view, draw=Draw("uniform", -math.inf, 3, values[:2]))]
    return draw(st.sampled_from(filled if view.overlaps else [replace(view, values=values), *filled]))


@st.composite
def cases(draw):
    dtype = draw(dtypes)
    args = {
        "self": draw(input_tensors()),
        "clipValueMax": draw(st.builds(Scalar, st.just(dtype), numbers(dtype)) | st.none()),
        "out": draw(named_tensors() | st.sampled_from([None, Alias("self")])),
        **draw(st.sampled_from([{}, {"workspaceSize": None}, {"executor": None}])),
    }
    rest = [draw(st.sampled_from(choices)) for choices in (RECIPES, SEQUENCES, (None, *PRODUCTS), ("", "a reason"))]
    return Case(draw(st.text(min_size=1)), "aclnnClampMax", args, *rest)


@given(cases())
def test_a_case_survives_strict_json(case):
    stored = json.loads(json.dumps(to_call(case), allow_nan=False))
    # repr tells -0.0 from 0.0, and takes NaN for NaN.
    assert repr(from_call(stored, None if case.skip else SPECS[case.api])) == repr(case)


@given(cases())
def test_an_id_depends_on_the_whole_call_and_not_on_its_product(case):
    call = to_call(replace(case, skip="")) | {"id": None}
    named = read(call)
    assert re.fullmatch(r"aclnnClampMax/[\w:/.+-]+", named.id, re.A)
    assert read(call | {"product": "910"}).id == named.id
    view = case.args["self"]
    if view.values is None and view.draw is None and view.layout != "custom":
        assert named.id == make_case(case.api, case.args, case.recipe, case.sequence).id
    else:
        with pytest.raises(InputError):
            parse_id(named.id)


def test_calls_that_differ_in_one_detail_differ_in_id():
    details = [{}, {"values": [0, 1]}, {"values": [-0.0, 1]}, {"offset": 1}, {"strides": [2]}, {"storage_shape": [3]}]
    assert len({read(unary(self=tensor(**detail))).id for detail in details}) == len(details)


def test_spelling_changes_neither_the_case_nor_its_id():
    loose = {"out": tensor("torch.float32"), "self": tensor("fp32", [2.0], format="acl_format_nd", values=[1, "INF"])}
    case = from_call({"args": loose, "product": "A2", "api": "ACLNNABS"}, SPECS["aclnnAbs"])
    assert case == read(unary(self=tensor(values=[1.0, "inf"])) | {"product": "a2"})
    assert list(case.args) == ["self", "out"]


def test_numbers_that_json_lacks():
    given = [math.nan, -math.inf, complex(math.inf, -0.0), -0.0, 2**64 - 1, True]
    assert (
        json.dumps(list(map(json_number, given))) == '["nan", "-inf", ["inf", -0.0], -0.0, 18446744073709551615, true]'
    )


def test_calls_that_test_errors_are_legal():
    case = read(unary(self=tensor(shape=[1] * 9), out=tensor(strides=[5], storage_shape=[2])))
    assert len(case.args["self"].shape) == 9
    assert case.args["out"].beyond_storage
    assert case.args["out"].layout == "custom"


def test_aliases_end_at_an_input():
    args = {"self": {"same_as": "other"}, "other": {"same_as": "out"}, "out": tensor(values=[1, 2])}
    case = read({"api": "aclnnGtTensor", "args": args})
    assert case.args == {"self": Tensor("FLOAT", (2,), values=(1, 2)), "other": Alias("self"), "out": Alias("self")}


def test_values_on_a_pure_output_are_ignored():
    assert read(unary(out=tensor(values=[1, 2]))) == read(unary())


def test_an_overlapping_view_takes_values_that_agree():
    view = tensor(shape=[2, 2], strides=[1, 1], values=[1, "nan", "nan", 3])
    assert read(unary(self=view)).args["self"].overlaps


def test_a_named_layout_needs_no_strides_and_yields_to_other_strides():
    assert read(unary(self=tensor(shape=[2, 3], layout="transposed"))).args["self"].strides == (1, 2)
    assert read(unary(self=tensor(shape=[2, 3], layout="transposed", strides=[0, 1]))).args["self"].layout == "custom"


def test_plain_arguments():
    case = read(unary("aclnnKnobs", count=-128.0, ratio="-inf", flag=1))
    assert repr([case.args[name] for name in ("count", "ratio", "flag")]) == "[-128, -inf, True]"
    assert read(to_call(case)) == case
    assert read(unary("aclnnRetype", dtype=27)) == read(unary("aclnnRetype", dtype="bf16"))


@pytest.mark.parametrize(
    ("dtype", "held", "too_large"), [("FLOAT16", 65519, 65520), ("FLOAT", 3.4028235e38, 3.4028236e38)]
)
def test_a_float_may_round_but_not_to_infinity(dtype, held, too_large):
    assert read(unary(self=tensor(dtype, [], values=[held]))).args["self"].values == (held,)
    with pytest.raises(InputError, match="cannot hold"):
        read(unary(self=tensor(dtype, [], values=[too_large])))


def knobs(**changes):
    return unary("aclnnKnobs", **{"count": 1, "ratio": 1, "flag": True} | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (unary() | {"prodcut": "a2"}, 'unknown key "prodcut". Did you mean product?'),
        (unary() | {"product": "a9"}, "unknown product"),
        (unary() | {"recipe": "edge"}, "Did you mean edges?"),
        (unary() | {"id": ["x"]}, '"id" is a string'),
        (unary(slef=tensor()), "Did you mean self?"),
        ({"api": "aclnnAbs", "args": {"self": tensor()}}, "needs out too"),
        (unary(executor=1), "executor may only be null"),
        (unary(self=3), "self: a tensor is"),
        (unary(self={"dtype": "FLOAT"}), 'needs "dtype" and "shape"'),
        (unary(self=tensor(stride=[1])), "Did you mean strides?"),
        (unary(self=tensor("FLAOT")), "Did you mean FLOAT"),
        (unary(self=tensor(format="NCWH")), "unknown format"),
        (unary(self=tensor(values=[1])), "1 values for shape [2], which holds 2"),
        (unary(self=tensor(shape=[1, 2], values=[[1, 2]])), "one flat list"),
        (unary(self=tensor(values=["1", "2"])), "is not a number"),
        (unary(self=tensor("INT8", values=[1, 128])), "INT8 cannot hold 128"),
        (unary(self=tensor("INT8", values=[1, 0.5])), "INT8 cannot hold 0.5"),
        (unary(self=tensor("INT8", values=[1, "nan"])), "INT8 cannot hold"),
        (unary(self=tensor("BOOL", values=[1, 2])), "BOOL cannot hold 2"),
        (unary(self=tensor("DOUBLE", values=[1, 10**400])), "DOUBLE cannot hold"),
        (unary(self=tensor("COMPLEX64", values=[1, [1, 2, 3]])), "[re, im]"),
        (unary(self=tensor(strides=[-1])), "strides: -1 is negative"),
        (unary(self=tensor(strides=[1, 1])), "2 strides for a shape of 1 axes"),
        (unary(self=tensor(shape=[True])), "not a whole number"),
        (unary(self=tensor(shape=[1] * 33)), "above the limit of 32"),
        (unary(self=tensor(shape=[0, 2**40, 2**40])), "above the limit of 2^48"),
        (unary(self=tensor(shape=[2**20], strides=[2**40])), "past the limit of 2^48"),
        (unary(self=tensor(shape=[], layout="stepped")), "needs at least one axis"),
        (unary(self=tensor(strides=[0], values=[0.0, -0.0])), "values 0 and 1 differ"),
        (unary(self=tensor(draw={"kind": "uniform", "a": 2, "b": 1})), "a <= b"),
        (unary(out={"same_as": "slef"}), "Did you mean self?"),
        (unary(out={"same_as": "out"}), "in a circle"),
        (unary(self={"same_as": "out"}, out={"same_as": "self"}), "in a circle"),
        (unary(self=None, out={"same_as": "self"}), "not a tensor"),
        (unary("aclnnClampMax", clipValueMax={"dtype": "UINT8", "value": -1}), "clipValueMax: UINT8 cannot hold -1"),
        (unary("aclnnClampMax", clipValueMax=4), "a scalar is"),
        (unary("aclnnClampMax", clipValueMax=tensor()), "an aclScalar, not a tensor"),
        (knobs(count=128), "count: 128 does not fit the C type int8_t"),
        (knobs(ratio=1e39), "does not fit the C type float"),
        (knobs(flag=None), "does not fit the C type bool"),
        (unary("aclnnRetype", dtype=99), "a dtype is a name"),
    ],
)
def test_a_wrong_call_names_its_cause(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(call)


def test_only_a_skipped_case_needs_no_spec():
    case = Case("aclnnMatmul/x", "aclnnMatmul", {"mode": -math.inf, "to": "INT8"}, skip="not covered")
    assert from_call(to_call(case), None) == case
    with pytest.raises(InputError, match="no spec"):
        from_call(to_call(replace(case, skip="")), None)
