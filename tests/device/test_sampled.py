"""The adapter's path for huge tensors, on tensors of a few tiles."""

from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from aclnn_cts.backends.npu.batches import sampled
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.cases.model import sampling
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.model.sampling import Sampling
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.scoring.modelled import oracle_of
from tests.device.toolkit import documented, standin_environ

TALL = "1201x1021"
NOT = f"aclnnBitwiseNot/self:INT8:{TALL}/out:INT8:{TALL}/sampled"
SOUND = (
    NOT,
    f"aclnnInplaceGtTensor/selfRef:INT8:{TALL}/other:INT8:1201x1/sampled",
    f"aclnnGtTensor/self:FLOAT16:{TALL}/other:FLOAT16:1021/out:BOOL:{TALL}/sampled",
    f"aclnnReduceSum/self:FLOAT:{TALL}/dims:array:1/keepDims:false/dtype:FLOAT/out:FLOAT:1201/sampled",
    "aclnnForeachAddList/x1:{0}/x2:{0}/alpha:FLOAT:1/out:{0}/sampled".format(f"list2:FLOAT:{TALL}__FLOAT:67"),
    "aclnnAbs/self:FLOAT:7/out:FLOAT:7/random",
)


@pytest.fixture(autouse=True)
def small_threshold(monkeypatch):
    monkeypatch.setattr(sampling, "MARKS", (1 << 19, 1 << 20))
    monkeypatch.setattr(sampled, "_TILE_BYTES", 1 << 19)


def judged(backend, *ids):
    loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, False, huge=True)
    return list(loop.results(Task(oracle_of(case.api, "a2"), case) for case in map(parse_id, ids)))


def standin(fault=None):
    return closing(StandinBackend(BackendOptions(release="9.1.0", fault=fault)))


def test_every_row_on_the_device_repeats_the_period(npu):
    period = np.random.default_rng(0).integers(-128, 128, (7, 1021), np.int8)
    call = documented(NOT.replace("sampled", "random"))
    # The sum reads rows that are neither chosen nor in the first tile, so only the repeated copies can have set them.
    case = parse_id(f"aclnnReduceSum/self:INT8:{TALL}/dims:array:0/keepDims:false/dtype:INT32/out:INT32:1021/sampled")
    total = replace(call, case=case, params=oracle_of(case.api, "a2").spec.params)
    calls = [replace(each, values={"self": period}, sampling=Sampling(1201, (0, 600, 1200))) for each in (call, total)]
    inverted, summed = npu(standin_environ(pages="9.1.0")).run(calls)
    whole = np.resize(period, (1201, 1021))
    assert np.array_equal(inverted.outputs["out"], ~whole[[0, 600, 1200]])
    assert np.array_equal(summed.outputs["out"], whole.sum(0))


def test_the_sound_stand_in_passes_and_the_results_name_the_rows():
    with standin() as backend:
        results = judged(backend, *SOUND)
    assert [each.outcome for each in results] == ["pass"] * len(SOUND)
    assert ["of 1201 rows: 0-" in each.why for each in results] == [each.endswith("sampled") for each in SOUND]


def test_a_wrong_element_is_numbered_as_in_the_whole_tensor():
    with standin("tail-not-processed") as backend:
        (result,) = judged(backend, f"aclnnClampMax/self:INT8:{TALL}/clipValueMax:4:INT8/out:INT8:{TALL}/sampled")
    assert (result.outcome, result.detail.mismatches[0].index) == ("fail", divmod(1201 * 1021 // 48 * 48, 1021))


def test_a_device_that_is_too_small_leaves_the_case_unchecked(npu):
    (result,) = judged(npu(standin_environ(memory=1 << 20)), NOT)
    assert (result.outcome, result.kind) == ("unsupported", "no-memory")
