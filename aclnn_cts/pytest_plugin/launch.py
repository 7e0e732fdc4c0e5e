"""Start pytest on the suite, from a checkout or an installed package."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from aclnn_cts.pytest_plugin.hooks import TEST_MODULE
from aclnn_cts.pytest_plugin.options import attach_values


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
    return int(pytest.main([*isolated, *suite, *attach_values(list(arguments))]))
