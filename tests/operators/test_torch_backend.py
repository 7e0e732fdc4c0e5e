import subprocess
import sys

import numpy as np
import pytest

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch import calling
from aclnn_cts.backends.torch.backend import TorchBackend
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Alias, Scalar, Tensor
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.operators.calls import case_of, data_of, spec_of, tensor

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error")
SPECS = load_documents("9.1.0").specs


def observe(case):
    (seen,) = TorchBackend(BackendOptions()).run([Call(case, "a2", SPECS[case.api].params, data_of(case))])
    return seen


def judged(cases, product="a2", listed=True):
    on_cpu = TorchBackend(BackendOptions())
    loop = Loop(on_cpu, Policy(), deviations_for(on_cpu.environment(), {}, listed), 0, False)
    return list(loop.results(Task(oracle_for(SPECS[c.api], operator_for(c.api), product), c) for c in cases))


def test_torch_gets_the_real_views_and_writes_in_place():
    calls = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.mul:
                calls.append((*args, kwargs["out"]))
            return function(*args, **(kwargs or {}))

    apart = case_of("Mul", *(lay_out("FLOAT", (3, 5), layout) for layout in ("transposed", "expanded", "sliced")))
    aliased = case_of("InplaceMul", lay_out("INT32", (3, 5), "stepped"), Alias("selfRef"))
    with Watch():
        outputs = [observe(case).outputs for case in (apart, aliased)]
    assert [(view.stride(), view.storage_offset()) for view in calls[0]] == [((1, 3), 0), ((0, 1), 0), ((8, 1), 2)]
    assert len({view.data_ptr() for view in calls[1]}) == 1
    assert (outputs[0]["out"] == np.multiply(*data_of(apart).values())).all()
    assert (outputs[1]["selfRef"] == data_of(aliased)["selfRef"] ** 2).all()


@pytest.mark.parametrize(
    ("name", "args", "state"),
    [
        ("Abs", (Tensor("BOOL", (2,)), Tensor("BOOL", (2,))), "unsupported"),
        ("Abs", (None, Tensor("FLOAT", (2,))), "unsupported"),
        ("Abs", (Tensor("FLOAT", (2,)), Tensor("FLOAT", (3,))), "raised"),
        ("Exp", (Tensor("FLOAT", (2,)), Tensor("INT8", (2,))), "raised"),
        ("Abs", (Tensor("FLOAT", (9,), storage_shape=(2,)), Tensor("FLOAT", (9,))), "unsupported"),
        ("DivMod", (tensor("INT64", [-(2**63)]), tensor("INT64", [-1]), 1, Tensor("INT64", (1,))), "unsupported"),
        ("FloorDivide", (tensor("INT8", [1]), tensor("INT8", [0]), Tensor("INT8", (1,))), "raised"),
    ],
)
def test_what_torch_lacks_is_unsupported_and_what_it_refuses_is_raised(name, args, state):
    assert observe(case_of(name, *args)).state == state


def test_a_refusal_is_not_tried_again_in_another_form(monkeypatch):
    def refuse_out(*inputs, out=None):
        if out is not None:
            raise RuntimeError("no")
        return inputs[0]

    monkeypatch.setattr(torch, "neg", refuse_out)
    calling._counterpart.cache_clear()
    try:
        assert observe(case_of("Neg", Tensor("FLOAT", (2,)), Tensor("FLOAT", (2,)))).state == "raised"
    finally:
        calling._counterpart.cache_clear()


def out(dtype, count=1):
    return Tensor(dtype, (count,))


def floats(*values):
    return [tensor("FLOAT", [value]) for value in values]


def scalars(*values):
    return [Scalar("FLOAT", value) for value in values]


@pytest.mark.parametrize(
    ("difference", "name", "args"),
    [
        ("rounds-twice", "Cast", (tensor("INT64", [2**30 + 2**22 + 1]), "BFLOAT16", out("BFLOAT16"))),
        ("rounds-twice", "Cast", (tensor("COMPLEX128", [1 + 2**-8 + 2**-40]), "BFLOAT16", out("BFLOAT16"))),
        ("rounds-twice", "InplaceCopy", (out("BFLOAT16"), tensor("INT64", [2**30 + 2**22 + 1]))),
        ("rank-0-is-weak", "GtTensor", (tensor("FLOAT16", [1]), Tensor("FLOAT", (), values=(0.9999,)), out("BOOL"))),
        ("scalar-is-weak", "LtScalar", (tensor("UINT8", [3]), Scalar("INT64", -1), out("BOOL"))),
        ("bound-overflows", "ClampMax", (tensor("FLOAT16", [1]), Scalar("DOUBLE", 1e5), out("FLOAT16"))),
        ("upper-bound-last", "Clamp", (tensor("INT8", [0]), Scalar("INT8", 3), Scalar("INT8", 1), out("INT8"))),
        ("negative-shift", "RightShift", (tensor("INT8", [8]), tensor("INT8", [-1]), out("INT8"))),
        ("sigmoid-gradient-is-conjugated", "SigmoidBackward", (*[tensor("COMPLEX64", [1 + 2j])] * 2, out("COMPLEX64"))),
        ("gelu-gradient-of-huge-values", "GeluBackwardV2", (*floats(1, 1e30), "tanh", out("FLOAT"))),
        ("mish-gradient-loses-a-term", "MishBackward", (*floats(3e38, -89), out("FLOAT"))),
        ("softplus-gradient-overflows", "SoftplusBackward", (*floats(3e38, 1), *scalars(1, 20), out("FLOAT"))),
        ("erf-of-small-values", "Erf", (tensor("BFLOAT16", [1e-30] * 63 + [1]), out("BFLOAT16", 64))),
        (
            "elu-gradient-vanishes-early",
            "EluBackward",
            (*floats(np.inf), *scalars(1.5, 2, 1), False, *floats(-104), out("FLOAT")),
        ),
        ("selu-gradient-at-zero", "SeluBackward", (*floats(1, 0), out("FLOAT"))),
        ("hardswish-gradient-selects", "HardswishBackwardV2", (*floats(np.inf, -4), out("FLOAT"))),
        ("hardtanh-gradient-selects", "HardtanhBackward", (*floats(1, 2), *scalars(-2, 2), out("FLOAT"))),
        (
            "rounds-twice",
            "SWhere",
            (tensor("BOOL", [False]), out("BFLOAT16"), tensor("INT32", [2**30 + 2**22 + 1]), out("BFLOAT16")),
        ),
        ("rounds-twice", "Cat", ((tensor("DOUBLE", [1 + 2**-11 + 2**-40]),), 0, out("FLOAT16"))),
        (
            "remainder-by-zero",
            "RemainderTensorTensor",
            (tensor("INT32", [5, 5]), tensor("INT32", [3, 0]), out("INT32", 2)),
        ),
        (
            "filler-tensor-overflows",
            "InplaceMaskedFillTensor",
            (out("INT8"), tensor("BOOL", [True]), Tensor("INT32", (), values=(128,))),
        ),
        ("shrink-gradient-limit", "HardshrinkBackward", (*floats(1, 0), *scalars(-1), out("FLOAT"))),
    ],
)
def test_a_listed_difference_is_a_real_one(difference, name, args):
    case = case_of(name, *args)
    assert [result.outcome for result in judged([case], listed=False)] == ["fail"]
    assert [result.known for result in judged([case])] == [(f"torch-{difference}",)]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Lerp", (*floats(1 - 2**-24, 2, -3.4028234663852886e38), out("FLOAT"))),
        ("LogicalAnd", (tensor("FLOAT16", [1]), Tensor("DOUBLE", (), values=(1e-30,)), out("BOOL"))),
        ("LogicalXor", (Tensor("INT32", (), values=(256,)), tensor("INT8", [0]), out("BOOL"))),
        ("Softshrink", (*floats(np.nan), *scalars(0.5), out("FLOAT"))),
        ("ThresholdBackward", (*floats(1, np.nan), *scalars(0), out("FLOAT"))),
    ],
)
def test_torch_needs_no_listed_difference(name, args):
    assert [result.outcome for result in judged([case_of(name, *args)], listed=False)] == ["pass"]


def test_a_buffer_without_stated_content_is_not_judged():
    assert len(spec_of("LogSigmoidForward").outputs) == 2
    (result,) = judged([case_of("LogSigmoidForward", *[out("FLOAT", 9)] * 3)])
    assert result.outcome == "pass"


def test_the_backend_loads_neither_the_judge_nor_torch_nor_scipy_until_it_must():
    program = "import sys, aclnn_cts.backends.torch.backend; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split())
    assert "aclnn_cts.oracles.operators" in loaded
    assert not loaded & {
        "torch",
        "scipy",
        *(f"aclnn_cts.oracles.{name}" for name in ("reference.expectation", "judging.verdict", "known")),
    }
