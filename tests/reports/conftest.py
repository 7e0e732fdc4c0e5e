import pytest

from aclnn_cts.cli import main
from tests.reports.runs import SMALL, derive, real_run


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return real_run(tmp_path_factory.mktemp("clean"), "--backend", "numpy,standin", *SMALL)


@pytest.fixture(scope="session")
def tiny(clean, tmp_path_factory):
    """Four items with cases on each of the two backends."""

    def keep(item):
        return item.api in ("aclnnAbs", "aclnnGtTensor") and item.product == "a2" and item.dtype in ("INT8", "FLOAT")

    return derive(clean, tmp_path_factory.mktemp("tiny"), keep=keep, plan={"products": ("a2",)})


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    fault = ("--standin-fault", "operand-strides-ignored")
    return real_run(tmp_path_factory.mktemp("faulty"), "--backend", "numpy,standin", *SMALL, *fault, status=1)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    backends = ("--backend", "standin,tests.reports.wrong_backend:Hostile")
    return real_run(tmp_path_factory.mktemp("hostile"), *backends, *SMALL, "--op", "Abs", status=1)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process; gives its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return stopped.value.code, printed.out + printed.err

    return run
