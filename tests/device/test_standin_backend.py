import os
from contextlib import closing

import pytest
from msgspec.structs import replace

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin import install
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from tests.device.toolkit import documented, standin_environ, write

ABS = "aclnnAbs/self:FLOAT:7/out:FLOAT:7/random"
NARROW = "aclnnAbs/self:INT8:1048576x1x2/out:INT8:1048576x1x2/random"
THRESHOLD = "aclnnThreshold/self:{0}/threshold:1:INT8/value:2:INT8/out:{0}/random"


def standin(**options):
    return closing(StandinBackend(BackendOptions(**options)))


def test_it_says_of_every_product_what_the_adapter_would(npu):
    before = dict(os.environ)
    with standin() as backend:
        environment = backend.environment()
    assert dict(os.environ) == before
    assert (environment.backend, environment.version, environment.product) == ("standin", "standin-1.0", None)
    assert (environment.has_statuses, environment.hardware) == (True, False)
    posed = [npu(standin_environ(product)).environment() for product in PRODUCTS]
    assert tuple(each.product for each in posed) == PRODUCTS
    assert environment.saturating == tuple(product for each in posed for product in each.saturating)


@pytest.mark.parametrize(("release", "pages"), [("baseline", "baseline"), ("8.5.0", "8.5.0"), ("my pages", "9.1.0")])
def test_the_pages_that_it_follows(release, pages):
    with standin(release=release) as backend:
        assert backend.environment().facts["pages"] == pages


def test_it_poses_as_each_calls_product():
    calls = [documented("aclnnAbs/self:BFLOAT16:7/out:BFLOAT16:7/random", product) for product in ("a2", "910", "a2")]
    with standin() as backend:
        assert [each.status for each in backend.run(calls)] == [0, 161002, 0]


def test_a_real_installation_does_not_leak_into_it(monkeypatch, tmp_path):
    write(tmp_path / "op_api/lib/libcust_opapi.so", "for another machine")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "6,7")
    with standin(devices=(1,)) as backend:
        assert [each.status for each in backend.run([documented(ABS)])] == [0]


def test_what_it_does_not_implement_is_unsupported_but_what_it_lost_is_missing():
    with standin(fault="broken-install:missing-symbol") as backend:
        (lost,) = (api for api, library in backend.symbols(install.entry_points("baseline")).items() if not library)
        call = documented(ABS)
        calls = [replace(call, case=replace(call.case, api=api)) for api in ("aclnnSin", "aclnnExp", "aclnnAbs", lost)]
        assert [each.state for each in backend.run(calls)] == ["unsupported", "unsupported", "returned", "missing"]


def test_a_broken_install_is_one_problem():
    with standin(fault="broken-install") as backend, pytest.raises(EnvironmentProblem, match="known-good call"):
        backend.environment()


@pytest.mark.parametrize(
    ("fault", "case_id", "expected"),
    [
        (
            "null-crash",
            "aclnnInplaceThreshold/selfRef:null/threshold:1:FLOAT/value:2:FLOAT/random",
            ("crash", None, "first"),
        ),
        ("sticky-device-error", THRESHOLD.format("INT16:2x3:transposed"), ("returned", 507015, "synchronize")),
        ("empty-mishandled:stall", THRESHOLD.format("FLOAT16:0"), ("timeout", 507046, "synchronize")),
        ("narrow-shape-hang:aicore-timeout", NARROW, ("timeout", 507014, "synchronize")),
        ("narrow-shape-hang:ignores-timeout", NARROW, ("timeout", None, "synchronize")),
    ],
)
def test_its_process_faults_cost_one_call(fault, case_id, expected):
    fine = ("returned", 0, "")
    with standin(fault=fault, timeout=1.0) as backend:
        observations = backend.run(map(documented, (ABS, case_id, ABS)))
        assert [(each.state, each.status, each.phase) for each in observations] == [fine, expected, fine]
