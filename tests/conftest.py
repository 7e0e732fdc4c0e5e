import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from aclnn_cts.cases.plumbing.garbage import collecting_rarely
from tests.browser import browser, offline_page, viewer

__all__ = ["browser", "offline_page", "viewer"]

# pytest loads this file for the conformance suite too, which needs no hypothesis.
if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    quick = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
    settings.register_profile("quick", max_examples=100, **quick)
    settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    """The folder of vendor pages and recorded statuses, which the project may not contain."""
    folder = os.environ.get("ACLNN_CTS_REFERENCE")
    if not folder:
        pytest.skip("ACLNN_CTS_REFERENCE does not name the folder of vendor pages and recorded statuses")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """One for all of a session's workers, so that the stand-in is compiled once and the user's cache is left alone."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACLNN_CTS_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


@pytest.fixture(scope="session", autouse=True)
def _rare_collections():
    with collecting_rarely():
        yield
