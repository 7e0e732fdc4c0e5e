from contextlib import ExitStack, closing

import pytest

from aclnn_cts.backends.npu import installation
from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.protocol import BackendOptions
from tests.device.toolkit import as_release, build_toy, standin_environ, with_toy, write


@pytest.fixture(scope="session")
def toy_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    build_toy(folder)
    return folder


@pytest.fixture
def toy(toy_libraries, tmp_path):
    """The environment of a toy CANN whose home is tmp_path / "cann"."""
    return with_toy(standin_environ(), toy_libraries, tmp_path / "cann")


@pytest.fixture
def posing_as_hardware(toy_libraries, tmp_path, monkeypatch):
    """The toy CANN as release 9.1.0, on a machine whose device files are in tmp_path / "dev"."""
    monkeypatch.setattr(installation, "_DEVICE_FILES", write(tmp_path / "dev/davinci0", "").parent)
    return as_release(with_toy(standin_environ(), toy_libraries, tmp_path / "cann", "9.1.0"), tmp_path / "acl")


@pytest.fixture
def npu():
    """Makes backends, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda environ, **options: stack.enter_context(closing(NpuBackend(BackendOptions(**options), environ)))


@pytest.fixture(scope="module")
def shared_toy(toy_libraries, tmp_path_factory):
    """One backend for all the tests of a module that do not hurt it."""
    environ = with_toy(standin_environ(), toy_libraries, tmp_path_factory.mktemp("cann"))
    with closing(NpuBackend(BackendOptions(), environ)) as backend:
        yield backend
