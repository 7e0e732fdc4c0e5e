import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.data.inputs import drawn, input_values
from aclnn_cts.cases.files.vendor.ranges import CLIPPED, REVERSED, UNBOUNDED, Ranges
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.cases.model.dtypes import FLOATS, INT_RANGE
from tests.casefiles.helpers import DOCUMENTS, SPECS, load, load_cases, load_real, only_case, traits_of


def item(dtype="fp32", values=(-5, 5), shape=(2,), type="tensor", **more):
    return {"name": "", "type": type, "dtype": dtype, "shape": shape, "range_values": values, **more}


def attr(values, dtype="int", **more):
    return item(dtype, values, None, "attr", **more)


def record(*inputs, api="Abs", **more):
    return {"id": 0, "name": "label", "aclnn_name": api, "standard": {}, "inputs": inputs or [item()], **more}


def loaded_from(folder, *records):
    return load(folder, "[\n" + ",\n".join(map(json.dumps, records)) + "\n]")


def args_of(folder, *inputs, **more):
    return only_case(loaded_from(folder, record(*inputs, **more))).args


def data_of(folder, dtype, values):
    loaded = loaded_from(folder, record(item(dtype, values, [20_000])))
    data = input_values(SPECS["aclnnAbs"], traits_of("aclnnAbs"), only_case(loaded))["self"]
    return np.array(to_numbers(data)), " ".join(loaded.notices)


@pytest.mark.parametrize(
    ("dtype", "values", "seen", "note"),
    [
        ("int8", [-1, 1], {-1, 0, 1}, ""),
        ("uint8", [-5, 1], {0, 1}, CLIPPED),
        ("int8", [2, 1], {1, 2}, REVERSED),
        ("int8", ["inf"], {127}, CLIPPED),
        ("int32", "( 0, 3 ]", {1, 2, 3}, ""),
        ("int64", [2**63 - 2, 2**63 - 1], {2**63 - 2, 2**63 - 1}, ""),
        ("int64", {"name": "nd", "mean": [1e30, 1e30], "std": [1, 1]}, {2**63 - 1024}, CLIPPED),
        ("bool", [True, False], {False, True}, ""),
        ("bool", -3, {True}, ""),
        ("fp16", "-inf", {-math.inf}, ""),
        ("fp16", 70000, {65504}, CLIPPED),
        ("bf16", "(1, 1.015625)", {1.0078125}, ""),
    ],
)
def test_the_values_that_a_range_gives(tmp_path, dtype, values, seen, note):
    data, notices = data_of(tmp_path, dtype, values)
    assert set(data.tolist()) == seen
    assert [each for each in (CLIPPED, REVERSED, UNBOUNDED) if each in notices] == [note] * bool(note)


def test_an_unbounded_range_has_both_infinities_and_otherwise_finite_values(tmp_path):
    data, notices = data_of(tmp_path, "fp64", ["-inf", "inf"])
    assert sorted(data[~np.isfinite(data)]) == [-math.inf, math.inf]
    assert 0.45 < np.mean(data > 0) < 0.55
    assert UNBOUNDED in notices


def test_a_normal_draw_has_its_moments(tmp_path):
    data, _ = data_of(tmp_path, "fp32", {"name": "nd", "mean": [50, 51], "std": [3, 3]})
    assert 49.9 < data.mean() < 51.1
    assert data.std() == pytest.approx(3, rel=0.03)


@given(st.sampled_from(sorted({*INT_RANGE, *FLOATS})), st.lists(st.integers(-(2**70), 2**70), min_size=2, max_size=2))
def test_drawn_values_stay_in_the_clipped_range(dtype, ends):
    draw = Ranges("case", 0).uniform(ends, dtype)
    slack = 0 if dtype in INT_RANGE else max(abs(draw.a), abs(draw.b)) * 2**-8
    assert all(draw.a - slack <= value <= draw.b + slack for value in to_numbers(drawn(draw, dtype, 50, 1)))


def test_outputs_follow_from_the_spec(tmp_path):
    compared = args_of(tmp_path, item(shape=[3, 1]), item("int8", shape=[0]), api="aclnnGtTensor")
    assert compared["out"] == Tensor("BOOL", (3, 0))
    assert args_of(tmp_path, item(), attr(27), api="Retype")["out"] == Tensor("BFLOAT16", (2,))
    assert args_of(tmp_path, item(), api="Widen")["out"] == Tensor("DOUBLE", (2,))
    assert list(args_of(tmp_path, item(), item(), api="InplaceGtTensor")) == ["selfRef", "other"]
    assert args_of(tmp_path, item(), item("int8", shape=[7]))["out"] == Tensor("INT8", (7,))


def test_scalars_attributes_and_omitted_arguments(tmp_path):
    assert args_of(tmp_path, item(), item("double", [3], None, "scalar"), api="Widen")["bias"] == Scalar("DOUBLE", 3)
    assert args_of(tmp_path, item(), item(values="default", type="scalar"), api="Widen")["bias"] is None
    args = args_of(tmp_path, item(), attr([4, 6]), attr(0.5, "float"), attr(["inf"], "bool"), api="Knobs")
    assert args["count"] in (4, 5, 6)
    assert (args["ratio"], args["flag"]) == (0.5, True)


@pytest.mark.parametrize(
    ("setting", "formats"),
    [("NCL", "NCL NCL NCL"), ("ND_NCL", "ND NCL ND"), ("FRACTAL_NZ_nd", "FRACTAL_NZ ND FRACTAL_NZ")],
)
def test_the_format_attribute_is_no_argument(tmp_path, setting, formats):
    args = args_of(tmp_path, item(), item(), attr(setting, "non_param", name="format"), api="GtTensor")
    assert [arg.format for arg in args.values()] == formats.split()


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (record(item(values=["null"])), "null pointer or an empty tensor"),
        (record(item(values=[1, 2, 3])), "is not known"),
        (record(item(shape=[2**31])), "--max-case-size"),
        (record(api=None), "no aclnn_name"),
        (record([item()], api="Matmul"), "does not cover"),
        (record(item(), attr(1), aclnn_api_type="ours"), "only its executor"),
    ],
)
def test_cases_that_are_listed(tmp_path, case, reason):
    assert reason in only_case(loaded_from(tmp_path, case)).skip


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (record(item(), attr(1)), "case 0: aclnnAbs takes (tensor, tensor), and the case gives (tensor, attr)"),
        (record(item("fp17")), "self: unknown dtype"),
        (record(item(shape=None)), "shape is a list"),
        (record(item(values=None)), "range_values is missing"),
        (record(item(values=[0, "nan"])), "NaN at one end"),
        (record(item("int8", "(0, 1)")), "INT8 has no value in (0, 1)"),
        (record(item(values={"name": "nd", "mean": 0, "std": -1})), "deviation of at least 0"),
    ],
)
def test_a_bad_case_is_reported_and_the_rest_load(tmp_path, case, cause):
    loaded = loaded_from(tmp_path, record(id=1), case, record(id=2))
    assert [case.id for case in loaded.cases] == ["aclnnAbs/cases/1", "aclnnAbs/cases/2"]
    (problem,) = loaded.problems
    assert "cases.txt:3: " in problem
    assert cause in problem


def test_a_cut_file_keeps_its_whole_cases_and_says_so(tmp_path):
    loaded = load(tmp_path, json.dumps([record(), record()])[:-20])
    assert len(loaded.cases) == 1
    assert "not read past this point" in loaded.problems[0]


@pytest.mark.parametrize("labels", [(7, 7.0), ("caf\u00e9", "cafe\u0301")])
def test_a_label_gives_one_id_however_it_was_saved(tmp_path, labels):
    assert len({only_case(loaded_from(tmp_path, record(id=label))).id for label in labels}) == 1


def test_files_of_one_name_keep_their_ids_apart(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        loaded_from(tmp_path / folder, record())
    ids = [case.id for case in load_cases([tmp_path], DOCUMENTS, traits_of).cases]
    assert ids == ["aclnnAbs/cases/0", "aclnnAbs/cases/0-2"]


@pytest.mark.parametrize(
    ("case", "note"),
    [
        (record(item(fromat="NCL")), 'the key "fromat" of an input is not read'),
        (record(item(), attr(True, "non_param", name="transpose")), 'non_param attribute "transpose"'),
        (record(outputs=[item()]), "outputs is not read"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, case, note):
    assert note in loaded_from(tmp_path, case).notices[0]


def real_args(folder, *inputs, **more):
    return only_case(load_real(folder, json.dumps([record(*inputs, **more)]))).args


def interpolation(folder, api, *inputs):
    image = item(shape=[2, 3, 5, 8], name="input")
    return real_args(folder, image, *inputs, api=api, name="torch.nn.functional.interpolate")


def members(name, *values, dtype="int"):
    return [item(dtype, value, None, "attr_tuple", name=name) for value in values]


@pytest.mark.parametrize(("written", "meant"), [("true", True), ("False", False), (True, True)])
def test_a_truth_value_may_be_text(tmp_path, written, meant):
    assert args_of(tmp_path, item(), attr(1), attr(0.5, "float"), attr(written, "bool"), api="Knobs")["flag"] is meant


def test_a_scale_factor_gives_the_size_rounded_down(tmp_path):
    args = interpolation(tmp_path, "UpsampleBicubic2d", members("scale_factor", 1.5, 0.3, dtype="float"))
    assert (args["outputSize"], args["scalesH"], args["scalesW"]) == ((7, 2), 1.5, 0.3)
    assert args["out"].shape == (2, 3, 7, 2)


def test_a_gradient_of_interpolate_has_the_new_size(tmp_path):
    args = interpolation(tmp_path, "UpsampleBicubic2dBackward", members("size", 4, 9))
    assert (args["gradOut"].shape, args["gradInput"].shape) == ((2, 3, 4, 9), (2, 3, 5, 8))
    assert args["inputSize"] == (2, 3, 5, 8)


def test_interpolate_without_a_size_is_a_bad_row(tmp_path):
    case = record(
        item(shape=[2, 3, 5, 8], name="input"), api="UpsampleBicubic2d", name="torch.nn.functional.interpolate"
    )
    (problem,) = load_real(tmp_path, json.dumps([case])).problems
    assert "needs a size or a scale_factor" in problem


def test_boxes_are_left_to_their_family(tmp_path):
    plain = attr(2), attr(2), attr(0.5, "float"), attr(0), attr(True, "bool")
    args = real_args(tmp_path, item(shape=[2, 3, 5, 8]), item(shape=[4, 5]), *plain, api="RoiAlignV2")
    assert args["boxes"].draw is None
    assert args["self"].draw is not None
    assert [args[name].format for name in ("self", "boxes", "out")] == ["NCHW", "ND", "NCHW"]
