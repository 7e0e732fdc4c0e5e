"""The files that pytest's own options write. It finds a bad path with an internal error, or only after the run."""

import os
from argparse import Namespace
from pathlib import Path

import pytest

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.plumbing.output import naming_failures
from aclnn_cts.reports.text import whole_line


def _try_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_fifo():  # its reader would take the trial for the end
        path.open("ab").close()


def _try_folder(path: Path) -> None:
    path.mkdir(mode=0o700, exist_ok=True)


def check_outputs(options: Namespace) -> None:
    # Only in --junitxml does pytest expand `~` and variables.
    junit = os.path.expanduser(os.path.expandvars(getattr(options, "xmlpath", None) or ""))  # noqa: PTH111
    for flag, given, attempt in (
        ("--log-file", getattr(options, "log_file", None), _try_file),
        ("--junitxml", junit, _try_file),
        ("--basetemp", getattr(options, "basetemp", None), _try_folder),
    ):
        try:
            if given:
                with naming_failures(Path(given)):
                    attempt(Path(given))
        except (InputError, EnvironmentProblem) as error:
            raise pytest.UsageError(whole_line(f"{flag} {error}")) from None
