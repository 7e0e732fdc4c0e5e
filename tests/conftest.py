import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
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
