import json

import pytest

from aclnn_cts.oracles.reference import expectation


def tensor(dtype, *values, shape=None):
    return {"dtype": dtype, "shape": shape or [len(values) or 3], **({"values": list(values)} if values else {})}


def scalar(dtype, value):
    return {"dtype": dtype, "value": value}


def clamp(self, bound, out, product="a2"):
    call = {"api": "aclnnClampMax", "args": {"self": self, "clipValueMax": bound, "out": out}}
    return call | {"product": product} if product else call


def threshold(*values):
    args = {"threshold": scalar("FLOAT", 0.5), "value": scalar("FLOAT", 9), "out": tensor("FLOAT", shape=[len(values)])}
    return {"api": "aclnnThreshold", "product": "a2", "args": {"self": tensor("FLOAT", *values), **args}}


PLAIN = clamp(tensor("INT8", 1, 4, 7), scalar("INT8", 4), tensor("INT8"))
NARROWED = clamp(tensor("INT32", 1, 300, 7), scalar("INT8", 100), tensor("INT8"))
NULL = {"api": "aclnnBitwiseNot", "product": "a2", "args": {"self": None, "out": tensor("INT8")}}


@pytest.fixture
def answers(command):
    def ask(*calls, options=("--cann=9.1.0",), exits=0):
        lines = "".join((call if isinstance(call, str) else json.dumps(call)) + "\n" for call in calls)
        status, out, _ = command("explain", "-", "--json", *options, stdin=lines.encode())
        assert status == exits
        return [json.loads(line) for line in out.splitlines()]

    return ask


def test_a_success(answers):
    (answer,) = answers(PLAIN)
    assert list(answer.items())[:3] == [("expect", "success"), ("status", 0), ("outputs", {"out": [1, 4, 4]})]
    assert answer["known"] == []
    assert "aclnnClampMax" in answer["why"]


def test_an_error_with_the_known_status(answers):
    (answer,) = answers(NULL)
    (known,) = answer["known"]
    assert (answer["expect"], answer["status"]) == ("error", 161001)
    assert (known["id"], known["status"], known["evidence"]) == ("bitwise-not-null-is-internal", 561103, "executed")
    assert "561103" in known["reason"]


def test_unspecified_has_no_status(answers):
    (answer,) = answers(clamp(tensor("INT8", 1), scalar("INT32", 300), tensor("INT8", shape=[1])))
    assert (answer["expect"], answer["status"], "outputs" in answer) == ("unspecified", None, False)


def test_known_values_are_listed_only_where_they_differ(answers):
    narrowed, kept, alike = answers(NARROWED, threshold("nan", "inf", 0), threshold(1, 0))
    assert (narrowed["outputs"], narrowed["known"][0]["outputs"]) == ({"out": [1, 100, 7]}, {"out": [1, 44, 7]})
    assert (kept["outputs"], kept["also_allowed"][0]["outputs"]) == ({"out": [9, "inf", 9]}, {"out": ["nan", "inf", 9]})
    assert alike["known"] == []


def test_second_readings(answers):
    rounding = threshold(0)
    rounding["args"] |= {"self": tensor("FLOAT16", 0), "value": scalar("FLOAT", 0.1)}
    values, statuses = answers(rounding, NULL | {"args": {"self": None, "out": tensor("FLOAT")}})
    assert [(each["status"], each["outputs"]) for each in values["also_allowed"]] == [(0, {"out": [0.0999755859375]})]
    assert [each["status"] for each in statuses["also_allowed"]] == [161002]


def test_no_values_are_computed_without_inputs(answers, monkeypatch):
    monkeypatch.setattr(expectation, "reference_outputs", None)
    huge = [1 << 20, 1 << 20]
    (answer,) = answers(clamp(tensor("INT32", shape=huge), scalar("INT8", 1), tensor("INT8", shape=huge)))
    assert (answer["status"], "outputs" in answer, answer["known"][0]["compute"]) == (0, False, "INT8")


def test_a_huge_broadcast_of_given_values_is_not_built(answers):
    args = {"self": tensor("INT8", *[1] * 3000, shape=[3000, 1]), "other": tensor("INT8", *[1] * 3000)}
    (answer,) = answers({"api": "aclnnGtTensor", "args": args | {"out": tensor("BOOL", shape=[3000, 3000])}})
    assert (answer["status"], "outputs" in answer, "note" in answer) == (0, False, True)


def test_a_call_that_is_let_through_with_wrong_shapes_has_no_outputs(answers):
    args = {"self": tensor("FLOAT", shape=[0]), "other": tensor("FLOAT", 1, 2), "out": tensor("BOOL")}
    (answer,) = answers({"api": "aclnnLeTensor", "product": "a2", "args": args}, options=["--docs=9.1.0"])
    assert (answer["status"], [(each["status"], "outputs" in each) for each in answer["known"]]) == (
        161002,
        [(0, False)],
    )


def test_a_bad_line_is_answered_in_place(answers):
    first, broken, unknown, last = answers(PLAIN, "{oops", {"api": "aclnnAbz", "args": {}}, NULL, exits=4)
    assert (first["status"], last["status"]) == (0, 161001)
    assert broken["error"].startswith("stdin:2: ")
    assert "aclnnAbs" in unknown["error"]


@pytest.mark.parametrize(
    ("options", "listed"), [((), False), (("--docs=9.0.0",), True), (("--cann=8.5.0",), True), (("--cann=9.3",), True)]
)
def test_the_release_defaults_to_that_of_the_documents(answers, options, listed):
    assert bool(answers(NULL, options=options)[0]["known"]) is listed


def test_a_call_without_a_product(answers):
    call = clamp(tensor("BFLOAT16"), scalar("INT8", 1), tensor("BFLOAT16"), None)
    (answer,) = answers(call)
    assert (answer["product"], answer["status"], answer["differs_on"]) == ("a2", 0, ["910", "310p"])
    assert [each["status"] for each in answers(call, call | {"product": "a3"}, options=["--product=910"])] == [
        161002,
        0,
    ]


def test_a_users_file(answers, tmp_path):
    (path := tmp_path / "known.toml").write_text('[[deviation]]\nid = "mine"\nreason = "seen"\nstate = "crash"')
    (known,) = answers(PLAIN, options=[f"--known={path}"])[0]["known"]
    assert (known["id"], known["state"], known["status"]) == ("mine", "crash", None)


def test_a_case_id_shows_its_data(command):
    status, out, _ = command("explain", "aclnnAbs/self:INT32:5/out:INT32:5/random", "--json")
    answer = json.loads(out)
    assert (status, answer["outputs"]["out"]) == (0, [abs(number) for number in answer["inputs"]["self"]])


def test_text(command, tmp_path):
    (path := tmp_path / "calls.jsonl").write_text(json.dumps(NARROWED))
    status, out, _ = command("explain", path, "--cann=9.1.0")
    lines = [line.strip() for line in out.splitlines()]
    assert (status, lines[0]) == (0, f"{path}:1: aclnnClampMax on a2: success, status 0")
    assert lines.index("out = [1, 100, 7]") < lines.index("out = [1, 44, 7]")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.jsonl"], "cannot be read"),
        (["-"], "no call"),
        (["-", "--cann=latest"], "such as 9.1.0"),
        (["-", "--product=a9"], "unknown product"),
        (["aclnnAbs/self:FLOAT:3/random"], "out"),
        (["aclnnSin/self:FLOAT:3/out:FLOAT:3/random"], "--docs"),
    ],
)
def test_wrong_usage(command, arguments, cause):
    status, out, error = command("explain", *arguments)
    assert (status, out) == (4, "")
    assert cause in error


def family_call(api, **args):
    return {"api": f"aclnn{api}", "product": "a2", "args": args}


def test_lists_are_lists_of_flat_lists(answers, command):
    pair, out = [tensor("FLOAT", 1, 2), tensor("FLOAT", 5)], [tensor("FLOAT", shape=[2]), tensor("FLOAT", shape=[1])]
    call = family_call("ForeachAddScalarList", x=pair, scalars=[scalar("FLOAT", 10), scalar("FLOAT", 20)], out=out)
    (answer,) = answers(call, options=["--docs=9.1.0"])
    assert answer["outputs"] == {"out": [[11, 12], [25]]}
    assert "out[1] = [25.0]" in command("explain", "-", "--docs=9.1.0", stdin=json.dumps(call).encode())[1]


def test_every_output_is_given_and_one_of_many_is_called_so(answers):
    outputs = {"valuesOut": tensor("FLOAT"), "indicesOut": tensor("INT64")}
    sort = family_call("Sort", self=tensor("FLOAT", 2, 1, 2), stable=False, dim=0, descending=True, **outputs)
    (answer,) = answers(sort, options=["--docs=9.1.0"])
    assert answer["outputs"] == {"valuesOut": [2, 2, 1], "indicesOut": [0, 2, 1]}
    assert answer["one_of_many"] == ["indicesOut"]


def test_a_sum_has_bounds_and_a_resized_output_its_shape(answers):
    x, out = tensor("FLOAT", 1e8, 0.5, -1e8), tensor("FLOAT", shape=[1])
    total = family_call("ReduceSum", self=x, dims=[0], keepDims=True, dtype="FLOAT", out=out)
    found = family_call("Nonzero", self=tensor("INT8", 0, 3, 4, 0, shape=[2, 2]), out=tensor("INT64", shape=[4, 2]))
    summed, resized = answers(total, found, options=["--docs=9.1.0"])
    (low,), (high,) = summed["between"]["out"]
    assert low < 0 < summed["outputs"]["out"][0] == 0.5 < high < 100
    assert (resized["outputs"], resized["shapes"]) == ({"out": [0, 1, 1, 0]}, {"out": [2, 2]})
