"""Compiles the stand-in and lays it out like an installed CANN."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

RELEASE = "standin-1.0"
LIBRARIES = ("ascendcl", "nnopbase", "opapi_math", "opapi_nn", "opapi_cv")
SOUND_HOME = "cann"
MISSING_SYMBOL_HOME = "cann-missing-symbol"

_HERE = Path(__file__).resolve().parent
_SOURCES = _HERE / "csrc"
_ENTRY_POINTS = _SOURCES / "entry_points"
# Contraction is off so that x86 and aarch64 round alike.
_FLAGS = (
    *("-std=c11", "-D_DEFAULT_SOURCE", f'-DSTANDIN_RELEASE="{RELEASE}"', "-fPIC", "-pthread"),
    *("-ffp-contract=off", "-fno-strict-aliasing", f"-I{_SOURCES}", f"-I{_HERE / 'include'}"),
)
# Only the inner loops repay the time that optimising takes.
_HOT_SOURCES = {"formulas.c", "lanes.c", "views.c"}


def compiler() -> list[str]:
    try:
        return shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise EnvironmentProblem(f"CC={os.environ['CC']} is not a command: {error}") from None


def fingerprint() -> str:
    """Changes with anything that would change the built files."""
    digest = hashlib.sha256(repr((compiler(), platform.machine(), platform.libc_ver())).encode())
    for path in (*sorted(_HERE.rglob("*.[ch]")), _HERE / "pyacl.py", _HERE / "build.py"):
        digest.update(f"{path.relative_to(_HERE)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def build(folder: Path) -> None:
    """Fill an empty folder with the two homes. They hold no absolute path, so the folder may be moved."""
    home = folder / SOUND_HOME
    objects = folder / "objects"
    objects.mkdir()
    _lay_out(home)
    sources = sorted(_SOURCES.rglob("*.c"), key=lambda source: (source.name not in _HOT_SOURCES, source))
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        compiled = dict(zip(sources, pool.map(lambda source: _compile(source, objects), sources), strict=True))

    def objects_of(*folders: str) -> list[Path]:
        return [path for source, path in compiled.items() if source.relative_to(_SOURCES).parts[0] in folders]

    _link(home, "ascendcl", objects_of("runtime"), "m")
    _link(home, "nnopbase", objects_of("nnopbase"), "ascendcl")
    operators = [*objects_of("opapi", "families", "faults"), compiled[_ENTRY_POINTS / "math.c"]]
    _link(home, "opapi_math", operators, "nnopbase", "ascendcl", "m")
    for name in ("nn", "cv"):
        _link(home, f"opapi_{name}", [compiled[_ENTRY_POINTS / f"{name}.c"]], "opapi_math")

    broken = shutil.copytree(home, folder / MISSING_SYMBOL_HOME, symlinks=True)
    _link(broken, "opapi_nn", [_compile(_ENTRY_POINTS / "nn.c", objects, "-DSTANDIN_MISSING_SYMBOL")], "opapi_math")
    shutil.rmtree(objects)


def _compile(source: Path, objects: Path, *flags: str) -> Path:
    target = objects / f"{source.parent.name}-{source.stem}.o"
    _run_compiler(*_FLAGS, "-O3" if source.name in _HOT_SOURCES else "-O1", *flags, "-c", source, "-o", target)
    return target


def _link(home: Path, name: str, objects: list[Path], *needs: str) -> None:
    libraries = home / "lib64"
    flags = ("-shared", "-pthread", f"-Wl,-soname,lib{name}.so", "-Wl,-rpath,$ORIGIN", "-Wl,-Bsymbolic-functions")
    needed = [f"-l{need}" for need in needs]
    _run_compiler(*flags, *objects, f"-L{libraries}", *needed, "-o", libraries / f"lib{name}.so")


def _run_compiler(*arguments: str | Path) -> None:
    command = compiler()
    try:
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise EnvironmentProblem(
            f"the stand-in needs a C compiler, and {command[0]!r} cannot be run ({error.strerror}). "
            "Install gcc or clang, or name one in CC."
        ) from None
    if done.returncode:
        raise EnvironmentProblem(
            f"{shlex.join(command)} could not build the stand-in (exit status {done.returncode}). "
            f"It needs a C11 compiler and the C library's headers; CC names another.\n{done.stderr[-2000:]}".rstrip()
        )


_SET_ENV = """\
# Source this file from bash to use the stand-in as if it were CANN.
export ASCEND_HOME_PATH="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export PYTHONPATH="$ASCEND_HOME_PATH/python/site-packages${PYTHONPATH:+:$PYTHONPATH}"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
"""


def _lay_out(home: Path) -> None:
    machine = platform.machine()
    version = f"Version={RELEASE}\nversion_dir=cann\n"
    package = f"version={RELEASE}\narch={machine}\nos=linux\n"
    files = {
        "set_env.sh": _SET_ENV,
        "python/site-packages/acl/__init__.py": (_HERE / "pyacl.py").read_text(encoding="utf-8"),
        "opp/version.info": version,
        "share/info/runtime/version.info": version,
        f"{machine}-linux/ascend_toolkit_install.info": f"package_name=aclnn-cts-standin-toolkit\n{package}",
        f"{machine}-linux/ascend_ops_install.info": f"package_name=aclnn-cts-standin-ops\n{package}",
    }
    for header in (_HERE / "include").rglob("*.h"):
        files[str(header.relative_to(_HERE))] = header.read_text(encoding="utf-8")
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    (home / "lib64").mkdir()
    (home / f"{machine}-linux" / "include").symlink_to("../include")
