"""Whatever stands in one field of a file, the answer is a case that can be built, or a message."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.files.calls import from_call, to_call
from tests.casefiles.helpers import SPECS, jsonl, load, tensor, traits_of, unary
from tests.casefiles.test_atk import attr, item, record
from tests.casefiles.test_families import MEDLEY_INPUTS, medley
from tests.casefiles.test_ttk import table

WORDS = ["", "nan", "-inf", "default", "self", "out", "INT8", "bool", "c32", "stepped", "(0, 1)", "(nan, inf)", "é"]
leaves = st.sampled_from([None, True, 0, 1, 2, -1, 0.5, 1e300, 2**64, -(10**400), float("nan"), float("inf"), *WORDS])
junk = leaves | st.lists(leaves, max_size=3) | st.dictionaries(st.sampled_from(["same_as", "name", "self"]), leaves)
DRAW = {"kind": "uniform", "a": 0, "b": 1, "extras": [1]}
NORMAL = {"name": "nd", "mean": [0, 1], "std": [1, 2]}
VIEW = {"strides": [1], "offset": 0, "storage_shape": [2], "format": "ND", "layout": "custom"}
FORMAT = attr("ND", "non_param", name="format")
SAMPLES = {
    "call": [
        unary("aclnnGtTensor", self=tensor(values=[1, 2], **VIEW), other=tensor("INT8", draw=DRAW)),
        unary("aclnnClampMax", clipValueMax={"dtype": "INT8", "value": 1}, out={"same_as": "self"}),
        unary("aclnnKnobs", count=1, ratio=1, flag=True) | {"id": "x", "product": "a2", "recipe": "edges", "skip": ""},
        medley(),
    ],
    "atk": [
        record(item(values=NORMAL, format="ND"), item("int8", type="scalar"), FORMAT, api="ClampMax"),
        record(item("bf16"), attr([1, 2]), attr(1), attr(True), api="Knobs", api_type="function"),
        record(item(), attr(1), api="Retype"),
        record(*MEDLEY_INPUTS, api="Medley"),
    ],
    "ttk": [
        {
            "tensor_view_shapes": [[2], [2]],
            "tensor_dtypes": ["fp16", "int8"],
            "tensor_formats": ["ND"],
            "tensor_view_strides": [[1], [1]],
            "tensor_view_offsets": [0, 0],
            "tensor_storage_shapes": [[2]],
            "input_data_ranges": [[0, 1, 2]],
            "scalar_dtypes": ["int8"],
            "scalar_data_ranges": [[0, 1]],
            "attributes": {"clipValueMax": 1},
            "soc_series": ["Ascend950"],
        },
        {
            "tensor_view_shapes": [[[2], [3]], [[2], [3]]],
            "tensor_dtypes": [["fp16", "fp16"], "fp16"],
            "tensor_view_strides": [[[1], [1]], None],
            "input_data_ranges": [[[0, 1], [1, 2]]],
            "scalar_dtypes": [["int8", "fp32"]],
            "scalar_data_ranges": [[[0, 1]]],
            "attributes": {"weights": [1, 2], "dims": [0], "scales": [0.5], "flags": [True], "mode": "x"},
        },
    ],
}


def _api(row):
    return "aclnnClampMax" if "soc_series" in row else "aclnnMedley"


WRITERS = {
    "call": lambda call: jsonl(unary(), call),
    "atk": lambda case: json.dumps([record(), case]),
    "ttk": lambda row: table({}, {column: repr(cell) for column, cell in row.items()} | {"api_name": _api(row)}),
}


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=400)
@given(data=st.data())
def test_one_spoilt_field(tmp_path_factory, kind, data):
    sample = json.loads(json.dumps(data.draw(st.sampled_from(SAMPLES[kind]))))
    node, key = data.draw(st.sampled_from(list(places(sample))))
    node[key] = copy.deepcopy(data.draw(junk))
    loaded = load(tmp_path_factory.getbasetemp(), WRITERS[kind](sample))
    assert len({case.id for case in loaded.cases}) + len(loaded.problems) == 2
    for case in loaded.cases:
        stored = json.loads(json.dumps(to_call(case), allow_nan=False))
        assert repr(from_call(stored, SPECS.get(case.api))) == repr(case)
        if not case.skip:
            input_values(SPECS[case.api], traits_of(case.api), case)
