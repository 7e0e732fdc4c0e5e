"""What the npu adapter measures, held against the stand-in's clock, whose true times are known."""

import json
from contextlib import ExitStack, closing

import numpy as np
import pytest

from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.timed import timed_cases
from aclnn_cts.cases.enumeration.typings import lead_dtypes
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.timing import REPEATS, ROUNDS
from aclnn_cts.oracles.operators import traits_of
from tests.device.toolkit import documented
from tests.timing.clocks import simulated_card

ABS = "aclnnAbs/self:FLOAT:{0}/out:FLOAT:{0}/random"
STRIDED = "aclnnAbs/self:FLOAT:3x5:transposed/out:FLOAT:3x5/random"
IN_PLACE = "aclnnInplaceMul/selfRef:FLOAT:3x5/other:FLOAT:3x5/random"
NONZERO = "aclnnNonzero/self:FLOAT:3x5/out:INT64:15x2/random"
AT_THE_END = """
import json
_finalize = finalize
def finalize():
    json.dump(standin.counters() | {{"seconds": standin.device_seconds()}}, open({!r}, "w"))
    return _finalize()
"""


def timed(case_id, repeats=5, **how):
    return documented(case_id, docs="9.1.0", repeats=repeats, **how)


@pytest.fixture
def card(tmp_path):
    with ExitStack() as stack:

        def backend(code="", **switches):
            environ = simulated_card(tmp_path, AT_THE_END.format(str(tmp_path / "end.json")) + code, **switches)
            return stack.enter_context(closing(NpuBackend(BackendOptions(), environ)))

        yield backend


def at_the_end(backend, folder):
    backend.close()
    return json.loads((folder / "end.json").read_text())


def test_a_time_is_the_kernels_alone_though_a_launch_takes_five_times_as_long(card, tmp_path):
    backend = card(noise=0, stalls=0)
    calls = [timed(ABS.format("3x5")), timed(ABS.format("512x1024")), timed(STRIDED), timed(IN_PLACE)]
    calls += [timed(NONZERO, resized=("out",)), timed(ABS.format("3x5"), 0)]
    *seen, untimed = backend.run(calls)
    for call, each in zip(calls, seen, strict=False):
        gap = 3e-6 * bool(call.resized)  # its second phase waits for the kernel, so the last event comes late
        assert each.times == pytest.approx([2e-6 + 1e-12 * call.case.storage_bytes + gap] * 5, rel=1e-3)
        assert each.control_times == pytest.approx([2e-6 + 1e-12 * (64 << 20)] * 5, rel=1e-3)
        assert each.first_phase_times == pytest.approx([1e-6] * 5)
        assert (each.status, each.stray) == (0, ())
    assert [each.workspace for each in seen[:3]] == [0, 0, 64]
    assert [len(each.second_phase_times) for each in seen] == [5, 5, 5, 5, 0]
    assert (untimed.times, untimed.workspace) == ((), None)
    assert np.array_equal(seen[3].outputs["selfRef"], calls[3].values["selfRef"] * calls[3].values["other"])


def test_the_cache_is_on_and_nothing_is_left_or_misused(card, tmp_path):
    backend = card()
    refused = timed("aclnnAbs/self:FLOAT:3x5/out:FLOAT:3x4/random")
    assert [(each.status, len(each.times)) for each in backend.run([refused, timed(STRIDED)])] == [(161002, 0), (0, 5)]
    counters = at_the_end(backend, tmp_path)
    assert {name for name, count in counters.items() if count} == {"launches", "cache_hits", "seconds"}
    assert counters["cache_hits"] > 5 * 8


WATCH_THE_INPUT = """
import ctypes, sys
_record, _timer = rt.record_event, sys.modules["aclnn_cts.backends.npu.child.timer"]
def _spying(event, stream):
    subject = sys._getframe(2).f_locals["subject"]
    if subject.executors:
        with open({!r}, "a") as log:
            for image in subject.images[: len(subject.executors)]:
                print(image, ctypes.string_at(image + 512, 60).hex(), file=log)
    return _record(event, stream)
rt.record_event = _spying
"""


def test_every_launch_of_an_in_place_call_has_the_cases_own_input(card, tmp_path):
    call = timed(IN_PLACE)
    list(card(WATCH_THE_INPUT.format(str(tmp_path / "log"))).run([call]))
    addresses, contents = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert (len(set(addresses)), set(contents)) == (8, {call.values["selfRef"].tobytes().hex()})


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("del rt.memcpy_async", "this pyACL has no acl.rt.memcpy_async"),
        ("rt.record_event = lambda event, stream: 107000", "acl.rt.record_event returned 107000"),
        ("rt.event_elapsed_time = lambda start, end: (0.0, 107006)", "acl.rt.event_elapsed_time returned 107006"),
    ],
)
def test_a_runtime_that_cannot_time_still_makes_the_call(card, tmp_path, code, message):
    backend, call = card(code), timed(ABS.format("3x5"))
    (seen,) = backend.run([call])
    assert (seen.status, seen.times, seen.message.startswith(message)) == (0, (), True)
    assert np.array_equal(seen.outputs["out"], np.abs(call.values["self"]))
    assert not any(map(at_the_end(backend, tmp_path).get, ("executors", "allocations", "tensors", "misuses")))


def test_a_stream_that_fails_during_the_repeats_costs_that_call_alone(card):
    failing = "_wait = rt.synchronize_stream_with_timeout\nrt.synchronize_stream_with_timeout = "
    failing += "lambda *given: 507035 if standin.counters()['launches'] > 20 else _wait(*given)"
    first, second = card(failing).run([timed(ABS.format("3x5")), timed(ABS.format("3x5"), 1)])
    assert (first.status, first.times, second.status, len(second.times)) == (507035, (), 0, 1)


@pytest.mark.slow
def test_all_entry_points_of_a_product_have_timed_calls_that_take_under_two_minutes(card, tmp_path):
    """The clock knows only bytes, so each call counts as the mean of the three of Abs."""
    counts = {
        api: sum(len(timed_cases(spec, traits, "a2", dtype)) for dtype in lead_dtypes(spec, traits))
        for api, spec in load_documents("9.1.0").specs.items()
        if spec.products.get("a2") and (traits := traits_of(api))
    }
    assert [api for api, count in counts.items() if not count] == []
    backend = card()
    calls = [timed(ABS.format(shape), REPEATS) for shape in ("3x5", "64x1024", "2048x1024")]
    assert [len(each.times) for each in backend.run(calls * ROUNDS)] == [REPEATS] * 3 * ROUNDS
    assert 0 < at_the_end(backend, tmp_path)["seconds"] / len(calls) * sum(counts.values()) < 120


def test_a_malformed_switch_is_named(card):
    with pytest.raises(EnvironmentProblem, match="ACLNN_STANDIN_SLOW=Abs is not like aclnnAbs:20"):
        card(slow="Abs").environment()
