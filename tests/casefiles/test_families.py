"""Arrays, lists, text and several outputs, in every format."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.files.vendor.atk import SURPLUS
from aclnn_cts.cases.model.case import Alias, Draw, Scalar, Tensor
from aclnn_cts.cases.model.ids import make_case, parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from tests.casefiles.helpers import SPECS, jsonl, load, load_real, only_case, tensor
from tests.casefiles.test_atk import attr, item, record
from tests.casefiles.test_calls import dtypes, input_tensors, named_tensors, numbers
from tests.casefiles.test_ttk import table


def medley(**changes):
    args = {"x": [tensor(), None], "weights": [{"dtype": "INT8", "value": 1}], "dims": [0], "scales": [0.5]}
    return {"api": "aclnnMedley", "args": args | {"flags": [True], "mode": "x", "out": [tensor()]} | changes}


def attrs(*values, dtype="int", type="attrs"):
    return [item(dtype, value, None, type) for value in values]


def tensors(*shapes, dtype="fp16"):
    return [item(dtype, shape=shape, type="tensors") for shape in shapes]


MEDLEY_INPUTS = (
    tensors([2], [1, 3]),
    [item("int8", 3, None, "scalars"), item("fp32", [0.5], None, "scalars")],
    attrs(1, -1, type="attr_tuple"),
    attrs(0.5, dtype="float"),
    attrs(True, False, dtype="bool"),
    attr("tanh", "string"),
)
MEDLEY_ROW = {
    "api_name": "aclnnMedley",
    "tensor_view_shapes": "(((2,), (1, 3)), ((2,), (1, 3)))",
    "input_data_ranges": "((-5, 5),)",
    "scalar_dtypes": "(('int8', 'fp32'),)",
    "attributes": "{'weights': [3, 0.5], 'dims': [1, -1], 'scales': [0.5], 'flags': [True, False], 'mode': 'tanh'}",
}


def medleys(inputs):
    def lists(members):
        return st.none() | st.lists(members, max_size=4).map(tuple)

    # An id does not spell the sign of a complex number's zero parts.
    scalars = dtypes.filter(lambda name: "COMPLEX" not in name).flatmap(
        lambda d: st.builds(Scalar, st.just(d), numbers(d))
    )
    return st.fixed_dictionaries(
        {
            "x": st.lists(inputs | st.none(), max_size=4).map(tuple),
            "weights": lists(scalars | st.none()),
            "dims": lists(numbers("INT64")),
            "scales": lists(st.floats(width=32)),
            "flags": lists(st.booleans()),
            "mode": st.none()
            | st.sampled_from(["FLOAT", "null", "nan", "1"])
            | st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=6),
            "out": lists(named_tensors()) | st.just(Alias("x")),
        }
    ).map(lambda args: make_case("aclnnMedley", {name: args[name] for name in SPECS["aclnnMedley"].by_name}))


@given(medleys(input_tensors()))
def test_every_kind_of_argument_survives_a_call_file(case):
    assert repr(from_call(json.loads(json.dumps(to_call(case), allow_nan=False)), SPECS[case.api])) == repr(case)


@given(medleys(named_tensors()))
def test_every_kind_of_argument_survives_its_id(case):
    assert re.fullmatch(r"[\w:/.+-]+", case.id, re.A)
    assert repr(parse_id(case.id)) == repr(case)


def test_lists_that_differ_in_one_member_differ_in_id():
    lists = [[tensor(), tensor(**detail)] for detail in ({}, {"values": [0, 1]}, {"values": [1, 0]}, {"offset": 1})]
    lists += [members[::-1] for members in lists[1:]]
    assert len({from_call(medley(x=members), SPECS["aclnnMedley"]).id for members in lists}) == len(lists)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": tensor()}, "x: an aclTensorList is a JSON list"),
        ({"x": [tensor(), 3]}, "x: member 1: a tensor is"),
        ({"x": [tensor()] * 4097}, "above the limit of 4096"),
        ({"weights": [1]}, "weights: member 0: a scalar is"),
        ({"dims": 1}, "an aclIntArray is a JSON list"),
        ({"dims": [0.5]}, "does not fit the C type int64_t"),
        ({"flags": [2]}, "does not fit the C type bool"),
        ({"mode": 1}, "a char* is a JSON string"),
        ({"mode": "a\0"}, "NUL"),
        ({"out": {"same_as": "dims"}}, "not a tensor list"),
    ],
)
def test_a_wrong_list_names_its_cause(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        from_call(medley(**change), SPECS["aclnnMedley"])


@pytest.mark.parametrize(
    "text", [json.dumps([record(*MEDLEY_INPUTS, api="Medley")]), table(MEDLEY_ROW)], ids=["atk", "ttk"]
)
def test_the_vendor_formats_give_every_kind_of_argument(tmp_path, text):
    shapes = ((2,), (1, 3))
    assert only_case(load(tmp_path, text)).args == {
        "x": tuple(Tensor("FLOAT16", shape, draw=Draw("uniform", -5, 5)) for shape in shapes),
        "weights": (Scalar("INT8", 3), Scalar("FLOAT", 0.5)),
        "dims": (1, -1),
        "scales": (0.5,),
        "flags": (True, False),
        "mode": "tanh",
        "out": tuple(Tensor("FLOAT16", shape) for shape in shapes),
    }


def test_atk_lists_may_be_empty_or_omitted(tmp_path):
    inputs = (*MEDLEY_INPUTS[:2], [], attrs("default"))
    args = only_case(load(tmp_path, json.dumps([record(*inputs, api="Medley")]))).args
    assert [args[name] for name in ("dims", "scales", "flags", "mode")] == [(), None, None, None]


def test_ttk_columns_reach_each_member(tmp_path):
    cells = {
        "tensor_dtypes": "(('int8', 'int16'), ('int32',))",
        "tensor_view_strides": "(((2,), None), None)",
        "input_data_ranges": "(((1, 2), (3, 4)),)",
        "scalar_data_ranges": "(((7, 7), (8, 8)),)",
        "attributes": "{'dims': (), 'scales': None}",
    }
    args = only_case(load(tmp_path, table(MEDLEY_ROW | cells))).args
    assert [(x.dtype, x.strides, x.draw.a) for x in args["x"]] == [("INT8", (2,), 1), ("INT16", None, 3)]
    assert [out.dtype for out in args["out"]] == ["INT32", "INT32"]
    assert [weight.value for weight in args["weights"]] == [7, 8]
    assert [args[name] for name in ("dims", "scales", "flags", "mode")] == [(), None, None, None]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"tensor_view_shapes": "((2, 3), ((2,),))"}, "x: a list is a tuple with a shape for each member"),
        ({"tensor_dtypes": "(('int8', 'int8', 'int8'), 'int8')"}, "has 2 members, and 3 entries for their dtype"),
        ({"attributes": "{'weights': [1]}"}, "has 2 members, and attributes gives it [1]"),
        ({"attributes": "{'dims': 1}"}, "dims: an array is a list"),
        ({"attributes": "{}"}, "dims: attributes gives it no value"),
    ],
)
def test_a_ttk_list_that_does_not_add_up(tmp_path, cells, cause):
    assert cause in load(tmp_path, table(MEDLEY_ROW | cells)).problems[0]


X = item("fp16", shape=[2, 3, 4])


@pytest.mark.parametrize(
    ("api", "inputs", "outputs"),
    [
        ("ReduceSum", [X, attrs(0, -1), attr(True), attr(0)], "out:FLOAT:1x3x1"),
        ("Any", [X, attrs(1), attr(False)], "out:BOOL:2x4"),
        ("ArgMax", [X, attr(1), attr(False)], "out:INT64:2x4"),
        ("Topk", [X, attr(2), attr(-1), attr(True), attr(True)], "valuesOut:FLOAT16:2x3x2/indicesOut:INT64:2x3x2"),
        ("RmsNorm", [X, item("fp16", shape=[4]), attr(1e-6)], "yOut:FLOAT16:2x3x4/rstdOut:FLOAT:2x3x1"),
        ("Cat", [tensors([2, 3], [2, 5]), attr(1)], "out:FLOAT16:2x8"),
        ("ForeachAbs", [tensors([2, 3], [5])], "out:list2:FLOAT16:2x3__FLOAT16:5"),
        ("IndexSelect", [X, attr(1), item("int32", [0, 2], [7])], "out:FLOAT16:2x7x4"),
        ("Nonzero", [X], "out:INT64:24x3"),
        ("Matmul", [X, item("fp16", shape=[4, 5]), attr(0)], "out:FLOAT16:2x3x5"),
        ("GeluBackwardV2", [X, X, attr("tanh", "string")], "gradInput:FLOAT16:2x3x4"),
    ],
)
def test_outputs_follow_from_the_family(tmp_path, api, inputs, outputs):
    loaded = load_real(tmp_path, json.dumps([record(*inputs, api=api)]), products=["a2"])
    assert f"/{outputs}/" in make_case(api, only_case(loaded).args).id
    assert loaded.notices == []


def test_a_vendor_case_that_the_documents_refuse_gets_a_notice(tmp_path):
    cases = [record(X, X, attr(format, "non_param", name="format"), api="Mul") for format in ("ND", "NCL", "NCL")]
    (notice,) = load_real(tmp_path, json.dumps(cases), products=["a2"]).notices
    assert "a refusal is expected on a2, since by the documents the format of self is not listed (2 cases" in notice
    (notice,) = load_real(tmp_path, json.dumps([record(X, attr(3), api="Softmax")]), products=["a2"]).notices
    assert "a refusal is expected" in notice


def test_names_keep_atk_inputs_from_being_misread(tmp_path):
    def named(*names, **more):
        inputs = [(attr(1) if name == "kernelType" else X) | {"name": name} for name in names]
        return load_real(tmp_path, json.dumps([record(*inputs, api="Mul", aclnn_api_type="ours", **more)]))

    assert "in another order" in only_case(named("other", "self")).skip
    assert "only its executor" in only_case(named("a", "b", "kernelType")).skip
    surplus = named("self", "other", "kernelType")
    assert not only_case(surplus).skip
    assert SURPLUS in " ".join(surplus.notices)
    assert "tensor_input" in only_case(named("self", "other", tensor_input=X)).skip


LONG = 10**6


@pytest.mark.parametrize(
    ("api", "args", "runs"),
    [
        ("ForeachAbs", {"x": [tensor(shape=[LONG])] * 100, "out": {"same_as": "x"}}, False),
        ("ForeachAbs", {"x": [tensor(shape=[LONG])] * 60, "out": {"same_as": "x"}}, True),
        ("Sum", {"tensors": [tensor(shape=[LONG, 1]), tensor(shape=[LONG])], "out": tensor()}, False),
        ("Matmul", {"self": tensor(shape=[LONG, 2]), "mat2": tensor(shape=[2, LONG]), "out": tensor()}, False),
        (
            "Matmul",
            {"self": tensor(shape=[1, LONG]), "mat2": tensor(shape=[LONG, 1]), "out": tensor(shape=[1, 1])},
            True,
        ),
        ("Amax", {"self": tensor(shape=[0, LONG, LONG]), "dim": [0], "keepDim": False, "out": tensor()}, False),
    ],
)
def test_the_size_limit_counts_members_and_the_familys_result(tmp_path, api, args, runs):
    call = {"api": api, "args": args | ({"cubeMathType": 0} if api == "Matmul" else {})}
    skip = only_case(load_real(tmp_path, jsonl(call))).skip
    assert not skip if runs else "--max-case-size" in skip
