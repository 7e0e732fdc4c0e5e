"""Where the suite keeps what it can make again: the compiled stand-in and pages already read."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("ACLNN_CTS_CACHE") or platformdirs.user_cache_dir("aclnn-cts")).expanduser().absolute()
