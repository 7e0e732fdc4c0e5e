"""Installs the stand-in into a cache on first use, and says what a process needs in order to run on it."""

import fcntl
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from aclnn_cts.backends.standin import build
from aclnn_cts.backends.standin.faults import MISSING_SYMBOL, find_fault
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.plumbing.cache import cache_folder
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError

RELEASE = build.RELEASE
PAGES = ("baseline", "8.5.0", "9.0.0", "9.1.0")
MAX_DEVICES = 64


def _with_in_place(*operators: str) -> frozenset[str]:
    return frozenset(f"aclnn{form}{operator}" for operator in operators for form in ("", "Inplace"))


_BASELINE = _with_in_place("ClampMax", "GtTensor", "Threshold") | {"aclnnAbs", "aclnnBitwiseNot"}
_ARITHMETIC = _with_in_place("Add", "Adds", "Mul", "Muls", "Log1p", "Exp", "LeakyRelu")
BEYOND_POINTWISE = {
    *("aclnnReduceSum", "aclnnSort", "aclnnForeachAddList", "aclnnForeachAddScalarList", "aclnnNonzero"),
    *("aclnnLayerNorm", "aclnnLayerNormBackward", "aclnnGeluBackwardV2"),
}


def entry_points(pages: str) -> frozenset[str]:
    """The entry points that the stand-in offers when it follows these pages."""
    _check_pages(pages)
    return _BASELINE | _ARITHMETIC | BEYOND_POINTWISE if pages == "9.1.0" else _BASELINE


def install() -> Path:
    """The stand-in's home, compiled now unless the cache has it. Any number of processes may ask at once."""
    cache = cache_folder()
    if os.pathsep in str(cache):
        raise EnvironmentProblem(f"{cache} cannot go on a search path: set ACLNN_CTS_CACHE to a folder without ':'")
    folder = cache / f"standin-{build.fingerprint()}"
    try:
        if not _is_whole(folder):
            _build_once(folder)
    except OSError as error:
        raise EnvironmentProblem(
            f"cannot build the stand-in in {cache}: {error.strerror}. Set ACLNN_CTS_CACHE to a writable folder."
        ) from None
    return folder / build.SOUND_HOME


def environment(
    product: str = "a2",
    *,
    fault: str | None = None,
    pages: str = "baseline",
    devices: int = 1,
    dead_devices: Iterable[int] = (),
    memory: int | None = None,
    die_after: tuple[int, int] | None = None,
    launch_file: Path | None = None,
) -> dict[str, str]:
    """The variables to add to a process's environment.

    `memory` is the bytes on each device. `die_after` is (device, launches): the device is lost once that many kernels
    have run on it, counted over all processes in `launch_file`, which need not exist yet.
    """
    product = parse_product(product)
    _check_pages(pages)
    fault = find_fault(fault).name if fault else ""
    dead = sorted(set(dead_devices))
    if not 0 <= devices <= MAX_DEVICES:
        raise InputError(f"the stand-in has 0 to {MAX_DEVICES} devices, not {devices}")
    for device in (*dead, *(die_after or ())[:1]):
        if not 0 <= device < devices:
            raise InputError(f"there is no device {device} among the stand-in's {devices}")
    if die_after and (die_after[1] < 0 or launch_file is None):
        raise InputError("die_after needs a count of launches from 0 up, and a launch_file to count them in")
    if memory is not None and memory < 0:
        raise InputError(f"a device cannot have {memory} bytes of memory")

    home = install()
    if fault == MISSING_SYMBOL:
        home = home.with_name(build.MISSING_SYMBOL_HOME)
    variables = {
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_TOOLKIT_HOME": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
        "PYTHONPATH": _prepended("PYTHONPATH", home / "python" / "site-packages"),
        "LD_LIBRARY_PATH": _prepended("LD_LIBRARY_PATH", home / "lib64"),
        "ACLNN_STANDIN_PRODUCT": product,
        "ACLNN_STANDIN_FAULT": fault,
        "ACLNN_STANDIN_PAGES": pages,
        "ACLNN_STANDIN_DEVICES": str(devices),
        "ACLNN_STANDIN_DEAD_DEVICES": ",".join(map(str, dead)),
    }
    if memory is not None:
        variables["ACLNN_STANDIN_MEMORY"] = str(memory)
    if die_after and launch_file:
        variables["ACLNN_STANDIN_DIE_AFTER"] = f"{die_after[0]}:{die_after[1]}"
        variables["ACLNN_STANDIN_LAUNCH_FILE"] = str(launch_file.absolute())
    return variables


def _check_pages(pages: str) -> None:
    if pages not in PAGES:
        raise InputError(f"the stand-in does not follow the pages {pages!r}: choose from {', '.join(PAGES)}")


def _prepended(variable: str, folder: Path) -> str:
    return os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))


def _is_whole(folder: Path) -> bool:
    """False too after a cache cleaner has removed some of the files."""
    needed = ("python/site-packages/acl/__init__.py", *(f"lib64/lib{name}.so" for name in build.LIBRARIES))
    homes = (build.SOUND_HOME, build.MISSING_SYMBOL_HOME)
    return all((folder / home / name).is_file() for home in homes for name in needed)


def _build_once(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "standin.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(folder):
            return
        unfinished = folder.with_name("standin-unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            build.build(unfinished)
            shutil.rmtree(folder, ignore_errors=True)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
