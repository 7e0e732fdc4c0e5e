import pytest

from tests.reports.conftest import cli

__all__ = ["cli"]


@pytest.fixture(scope="package", autouse=True)
def _a_torch_that_takes_devices_written_in_python():
    if not hasattr(pytest.importorskip("torch._C"), "_acc"):
        pytest.skip("this torch cannot host the look-alike of torch_npu")
