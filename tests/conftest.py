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
