"""Find a CANN installation's libraries and versions from its files alone, without loading anything."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text

BASE_LIBRARY = "libnnopbase.so"
STANDIN_RELEASE_PREFIX = "standin"
_CUSTOM_LIBRARY = "op_api/lib/libcust_opapi.so"
_CUSTOM_KERNELS = "op_impl"
_SYSTEM_ROOT = Path("/usr/local/Ascend")
_DEVICE_FILES = Path("/dev")
_DRIVER_RECORD = Path("/etc/ascend_install.info")


def _settings(path: Path) -> dict[str, str]:
    """The `key=value` lines of a file, with keys in lower case. A file that cannot be read has none."""
    try:
        lines = read_text(path, MEBIBYTE).splitlines()
    except InputError:
        return {}
    pairs = (line.partition("=") for line in reversed(lines))
    return {key.strip().lower(): value.strip().strip('"') for key, equals, value in pairs if equals}


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(path for path in paths if os.access(path, os.F_OK)))


class Installation:
    """What a process with these environment variables would see."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        homes = _existing([*self._paths("ASCEND_HOME_PATH"), *self._paths("ASCEND_TOOLKIT_HOME")])[:1]
        folders = [*(home / "lib64" for home in homes), *self._paths("LD_LIBRARY_PATH")]
        self.base_library = next(iter(_existing(folder / BASE_LIBRARY for folder in folders)), None)
        self.home = homes[0] if homes else self.base_library.parent.parent if self.base_library else None

    def _paths(self, variable: str) -> list[Path]:
        return [Path(entry).absolute() for entry in self.environ.get(variable, "").split(":") if entry]

    def setup_scripts(self) -> list[Path]:
        """The `set_env.sh` of this installation, then those in the usual places."""
        roots = [_SYSTEM_ROOT, *(home / "Ascend" for home in self._paths("HOME"))]
        own = [self.home, self.home.parent] if self.home else []
        usual = [root / layout for root in roots for layout in ("cann", "ascend-toolkit")]
        return _existing(folder / "set_env.sh" for folder in (*own, *usual))

    def built_in_libraries(self) -> list[Path]:
        """In lookup order. The others build on math, and legacy ranks last among the split libraries."""
        if self.base_library is None:
            return []
        folder = self.base_library.parent
        rank = {"libopapi_math.so": -1, "libopapi_legacy.so": 1}
        split = sorted(folder.glob("libopapi_*.so"), key=lambda path: (rank.get(path.name, 0), path.name))
        return _existing([*split, folder / "libopapi.so", *sorted(folder.glob("libaclnn_*.so"))])

    def custom_packages(self) -> list[Path]:
        """In lookup order. CANN takes kernels from one that has no library too, for any built-in operator."""
        vendors = self._paths("ASCEND_CUSTOM_OPP_PATH")
        for opp in self._paths("ASCEND_OPP_PATH"):
            names = _settings(opp / "vendors/config.ini").get("load_priority", "").split(",")
            vendors += [opp / "vendors" / name.strip() for name in names if name.strip()]
        return [each for each in dict.fromkeys(vendors) if _existing([each / _CUSTOM_LIBRARY, each / _CUSTOM_KERNELS])]

    def custom_libraries(self) -> list[Path]:
        """In lookup order; they all outrank the built-in ones."""
        return _existing(package / _CUSTOM_LIBRARY for package in self.custom_packages())

    def foreign_files(self, loaded: Iterable[Path]) -> dict[Path, str]:
        """Those of the loaded files, and the kernels' folder, that lie in a toolkit of another release, with that."""

        @cache
        def release_around(folder: Path) -> str:
            if folder == folder.parent:
                return ""
            return Installation({"ASCEND_HOME_PATH": str(folder)}).release() or release_around(folder.parent)

        own, paths = self.release(), sorted({*loaded, *self._paths("ASCEND_OPP_PATH")})
        releases = {path: release_around(Path(os.path.realpath(path)).parent) for path in paths}
        return {path: release for path, release in releases.items() if own and release not in ("", own)}

    def dump_variables(self) -> list[str]:
        """Those that ask for CANN's exception dump, with which it caches no executor."""
        wanted = {
            "NPU_COLLECT_PATH": "NPU_COLLECT_PATH" in self.environ,
            "ASCEND_DUMP_SCENE": self.environ.get("ASCEND_DUMP_SCENE") == "aic_err_norm_dump",
        }
        return [name for name, is_set in wanted.items() if is_set]

    def _package_record(self, name: str) -> dict[str, str]:
        if self.home is None:
            return {}
        paths = (self.home / f"{platform.machine()}-linux" / name, *sorted(self.home.glob(f"*-linux/{name}")))
        return next(filter(None, map(_settings, paths)), {})

    def release(self) -> str:
        """Such as 8.1.RC1 or 9.1.0; empty when no file says."""
        if self.home is None:
            return ""
        running = _settings(self.home / "version.cfg").get("runtime_running_version", "")
        candidates = (
            self._package_record("ascend_toolkit_install.info").get("version"),
            _settings(self.home / "share/info/runtime/version.info").get("version"),
            # In the old layout `Version` is an internal number, and the folder's name is the release.
            _settings(self.home / "runtime/version.info").get("version_dir"),
            _settings(self.home / "opp/version.info").get("version_dir"),
            match[1] if (match := re.search(r":([^\]]+)\]", running)) else None,
        )
        return next((name for name in candidates if name and any(map(str.isdigit, name))), "")

    def operator_package(self) -> str:
        record = self._package_record("ascend_ops_install.info")
        return f"{record.get('package_name', '')} {record.get('version', '')}".strip()

    def driver_version(self) -> str:
        root = Path(_settings(_DRIVER_RECORD).get("driver_install_path_param", _SYSTEM_ROOT))
        return _settings(root / "driver/version.info").get("version", "")

    def logical_device(self, index: int) -> int:
        """The runtime renumbers the visible devices from 0. Outside a container this is the physical number."""
        listed = re.findall(r"\d+", self.environ.get("ASCEND_RT_VISIBLE_DEVICES", ""))
        return int(listed[index]) if index < len(listed) else index


def has_device_files() -> bool:
    """No process reaches a card without them."""
    return any(_DEVICE_FILES.glob("davinci*"))


def cann_installed() -> bool:
    """Also true when `set_env.sh` was not sourced: then the backend says so, rather than a run passing without it."""
    installation = Installation(os.environ)
    return installation.base_library is not None or bool(installation.setup_scripts())
