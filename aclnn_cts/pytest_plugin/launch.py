"""Start pytest on the suite, from a checkout or an installed package."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from aclnn_cts.pytest_plugin.hooks import TEST_MODULE
from aclnn_cts.pytest_plugin.options import attach_values
from aclnn_cts.reports.text import one_line


def run_suite(arguments: Sequence[str] = ()) -> int:
    """What `aclnn-cts run` does: the options are the suite's and pytest's. Returns the exit status."""
    # The configuration and conftest files of whatever project surrounds the caller stay out of the run.
    isolated = [
        f"--config-file={os.devnull}",
        "--noconftest",
        f"--override-ini=cache_dir={Path.cwd() / '.pytest_cache'}",
    ]
    # That plugin ends a run with five full collections, which is slow once torch is loaded.
    suite = [
        "-p",
        "aclnn_cts.pytest_plugin.hooks",
        "-p",
        "no:unraisableexception",
        "--assert=plain",
        "--pyargs",
        TEST_MODULE,
    ]
    try:
        return int(pytest.main([*isolated, *suite, *attach_values(list(arguments))]))
    except ImportError as error:  # pytest lets this through for a plugin that -p names
        print(one_line(f"ERROR: {error}"), file=sys.stderr)
        return int(pytest.ExitCode.USAGE_ERROR)
