"""Each misbehaviour of the look-alike has its outcome. A child takes seconds to start, so they share a few."""

from contextlib import closing
from pathlib import Path

import pytest

from aclnn_cts import Environment
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch_npu.backend import TorchNpuBackend
from aclnn_cts.backends.torch_npu.child import signs
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.torch_npu_backend.machine import with_lookalike


def unary(name, dtype="FLOAT", shape="3x5", out=None):
    first, *others, last = (param.name for param in load_documents("9.1.0").specs[f"aclnn{name}"].params)
    middle = "".join(f"{other}:1/" for other in others)
    return f"aclnn{name}/{first}:{dtype}:{shape}/{middle}{last}:{dtype}:{out or shape}/random"


def judged(environ, ids, product="a2", **options):
    specs, known = load_documents("9.1.0").specs, deviations_for(Environment("torch_npu"), {}, False)
    tasks = [Task(oracle_for(specs[case.api], operator_for(case.api), product), case) for case in map(parse_id, ids)]
    with closing(TorchNpuBackend(BackendOptions(**options), environ)) as backend:
        return list(Loop(backend, Policy(), known, 0, True).results(tasks))


# In the order in which they run: the case, how its operator misbehaves, the outcome, the status, words of the reason.
STORY = {
    "sound": (unary("Neg", shape="3x5:transposed", out="3x5:transposed"), "", "pass", None, ""),
    "wrong values": (unary("Ceil"), "wrong", "fail", None, "launched aclnnCeil"),
    "a refusal": (unary("Floor"), "refuse", "fail", 161002, "not implemented for DT_FLOAT"),
    "a refusal that is due": (unary("Floor", "COMPLEX64"), "refuse", "pass", 161002, ""),
    "an older build's refusal": (unary("Trunc"), "refuse_without_status", "fail", None, "failed, detail"),
    "no symbol": (unary("Round"), "missing", "missing", None, "not in libopapi.so"),
    "no memory": (unary("Tan"), "out_of_memory", "not-run", None, "out of memory"),
    "a fall-back that is refused": (unary("Tanh"), "fallback_switched", "unsupported", None, "back to the CPU"),
    "a fall-back in silence": (unary("Sinh"), "fallback_silent", "unsupported", None, "no aclnn operator but copies"),
    "the compiled path, refused": (unary("Cosh"), "compiled_switched", "unsupported", None, "older compiled path"),
    "the compiled path in silence": (unary("Atan"), "compiled", "unsupported", None, "launched the kernel Atan"),
    "a narrower result": (unary("Softmax", "DOUBLE"), "narrow", "unsupported", None, "gives torch.float32 where"),
    "the same in its own dtype": (unary("Softmax"), "narrow", "pass", None, ""),
    "a widened input": (unary("Inverse", "FLOAT16", "3x3"), "", "unsupported", None, "float16 becomes torch.float32"),
    "an unsafe call": (unary("Neg", out="3x4"), "", "unsupported", None, "cannot stop after the first phase"),
    "a fall-back": (unary("Erf"), "fallback", "unsupported", None, "will fall back to run on the CPU"),
    "the same, now without a warning": (unary("Erf", "FLOAT16"), "fallback", "unsupported", None, "back to the CPU"),
    "a downgrade": (unary("Exp", "DOUBLE"), "downgrade", "unsupported", None, "changes the dtype"),
    "another under the same warning": (unary("Expm1", "DOUBLE"), "downgrade", "unsupported", None, "changes the dtype"),
    "the first in a narrow dtype": (unary("Exp"), "downgrade", "pass", None, ""),
    "a late failure": (unary("Erfc"), "late", "fail", 561000, "Inner error"),
    "after a late failure": (unary("Neg"), "", "pass", None, ""),
    "a crash": (unary("Asin"), "crash", "crash", None, "SIGSEGV"),
    "after a crash": (unary("Neg", "INT32"), "", "pass", None, ""),
}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    ids = [row[0] for row in STORY.values()]
    chosen = " ".join(f"{parse_id(each).api[5:].lower()}:{how}" for each, how, *_ in STORY.values() if how)
    silencers = {"RANK": "3", "TORCH_NPU_WARNING_DISABLE": "1"}
    results = judged(with_lookalike(chosen) | silencers, ids, log_folder=str(tmp_path_factory.mktemp("logs")))
    return dict(zip(STORY, results, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", STORY)
def test_the_outcome_of(story, name):
    result, (*_, outcome, status, words) = story[name], STORY[name]
    assert (result.outcome, result.status) == (outcome, status)
    assert words in (result.detail.error_text if result.detail else "")


@pytest.mark.slow
def test_a_fault_leaves_a_log_and_names_its_card(story):
    late, crash = story["a late failure"], story["a crash"]
    assert (late.detail.phase, crash.detail.signal, crash.origin.card) == ("synchronize", "SIGSEGV", 0)
    assert crash.id in Path(crash.detail.log).read_text()


@pytest.mark.slow
def test_an_old_chip_leaves_its_compiler_and_a_narrow_upload_or_a_hang_costs_one_case():
    """Its JIT compilation is on, and cannot be turned off while the compiled path is refused."""
    environ = with_lookalike("empty:narrow ceil:hang", soc="Ascend310P3")
    results = judged(environ, [unary("Abs"), unary("Abs", "DOUBLE"), unary("Ceil")], "310p", timeout=1)
    assert [result.outcome for result in results] == ["pass", "unsupported", "timeout"]
    assert "torch.float64 arrives on the card as torch.float32" in results[1].detail.error_text


def test_what_would_be_another_call_on_a_card_needs_no_child():
    ids = ["aclnnCast/self:FLOAT8_E4M3FN:3x5/dtype:FLOAT/out:FLOAT:3x5/random"]
    ids += ["aclnnSwiGlu/x:FLOAT:3x4/dim:-1/out:FLOAT:3x2/random"]
    small, composed = (result.detail.error_text for result in judged({}, ids, "950"))
    assert ("in a wider dtype" in small, "no one operator" in composed) == (True, True)


@pytest.mark.parametrize(
    ("text", "state", "status", "fault"),
    [
        ("NPU function error: call aclnnInplaceAbs failed, error code is 161001\n", "returned", 161001, False),
        ("NPU function error: call aclnnCast failed, error code is 161002\n", "raised", None, False),
        ("NPU function error: call aclnnCast failed, error code is 507035\n", "returned", 507035, True),
        ("NPU function error: AclrtSynchronizeStream(stream), error code is 107020", "timeout", 107020, True),
        ("ACL stream synchronize failed, error code:507015", "returned", 507015, True),
        ("call aclnnAbs failed, detail:EZ9999: error code is 0x800000", "raised", None, False),
        ("The Inner error is reported as above. The process exits for this inner error", "raised", None, True),
        ("aclnnCast or aclnnCastGetWorkspaceSize not in libopapi.so", "unsupported", None, False),
        ("Only aclnn here, but aclnnAbs or aclnnAbsGetWorkspaceSize not found", "missing", None, False),
    ],
)
def test_what_an_exception_says_about_abs(text, state, status, fault):
    answer = signs.of_exception(RuntimeError(text), "aclnnAbs")
    assert (answer.seen.state, answer.seen.status, answer.fault) == (state, status, fault)


def test_harmless_warnings_and_records_are_no_detours():
    assert signs.of_exception(RuntimeError("Dimension out of range"), "aclnnAbs") is None
    assert signs.of_warnings("Warning: kernel [ArgSort] is running on AiCpu. Please cast dtype to float32.") is None
    assert not signs.detour_in(["aten::abs", "contiguous_d_Slice", "AbsBackward0", "aclnnAbs"], "aclnnAbs", True)
    assert not signs.detour_in(["aclnnInplaceCopy"], "aclnnCast", True)
    assert not signs.detour_in(["aten::abs"], "aclnnAbs", False)
