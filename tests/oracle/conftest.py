"""Run the command line in this process."""

import io
import sys

import pytest

from aclnn_cts.cli import main


@pytest.fixture
def command(capfd, monkeypatch):
    """Returns the exit status, the output and the error output."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code, *capfd.readouterr())

    return run
