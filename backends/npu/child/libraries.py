"""The aclnn C ABI through ctypes: descriptors from libnnopbase.so, entry points from the operator libraries."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ctypes import c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

from aclnn_cts.backends.device.child import SetupFailure

C_TYPES: dict[str, Any] = {
    "pointer": c_void_p,
    "bool": ctypes.c_bool,
    "int": c_int,
    "int8_t": ctypes.c_int8,
    "int32_t": c_int32,
    "int64_t": c_int64,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "aclDataType": c_int,
}
_FIRST_PHASE = "GetWorkspaceSize"
_SEQUENCES = ("IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
# Lazy, because one unresolved function must not fail a whole library. Local, because global loading of a custom
# library beside a built-in one has ended in a double free.
_MODE = os.RTLD_LAZY | os.RTLD_LOCAL


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("base", c_void_p), ("symbol", c_char_p), ("address", c_void_p))


def _declare(library: ctypes.CDLL, name: str, restype: Any, *argtypes: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = restype, argtypes
    return function


def _provider(function: Any, library: ctypes.CDLL) -> str:
    """A handle also finds the symbols of its dependencies, so ask the loader whose this one is."""
    info = _SymbolInfo()
    for holder in (None, "libdl.so.2"):
        with suppress(OSError, AttributeError):
            dladdr = _declare(ctypes.CDLL(holder), "dladdr", c_int, c_void_p, c_void_p)
            if dladdr(ctypes.cast(function, c_void_p), ctypes.byref(info)) and info.file:
                return os.fsdecode(info.file)
    return library._name


def _array_deleter(base: ctypes.CDLL) -> Any:
    """C++'s `operator delete[]` as the library sees it. Where there is none, `new[]` can only have been `malloc`."""
    for library in (base, ctypes.CDLL(None)):
        with suppress(AttributeError):
            return _declare(library, "_ZdaPv", None, c_void_p)
    return _declare(ctypes.CDLL(None), "free", None, c_void_p)


class Libraries:
    def __init__(self, base: str, built_in: Sequence[str], custom: Sequence[str]) -> None:
        """Built-in libraries are loaded first and searched last."""
        self._foundation = built_in[0] if built_in else None
        self.unloadable: dict[str, str] = {}
        self._bound: dict[tuple[str, tuple[str, ...]], tuple[Any, Any, str] | None] = {}
        try:
            self._declare_descriptors(ctypes.CDLL(base, _MODE))
        except (OSError, AttributeError) as error:
            raise SetupFailure("loader", f"{base} cannot be used: {error}") from None
        # Beside the split libraries, the deprecated ones hold the same operators again. They wait until one is needed.
        current = [path for path in built_in if path.rpartition("/")[2].startswith("libopapi_")] or built_in[:1]
        self._reserve = [path for path in built_in if path not in current]
        loaded = {path: self._load(path) for path in (*current, *custom)}
        # Going on without a custom library would test the built-in operator under its name.
        for path in custom if any(loaded[path] for path in current) else loaded:
            if path in self.unloadable:
                raise SetupFailure("loader", f"{path} cannot be loaded: {self.unloadable[path]}")
        self._search = [library for path in current if (library := loaded[path])]
        self._custom = [library for path in custom if (library := loaded[path])]

    def prefer_custom(self) -> None:
        """Until now only the vendor's operators were found, which is what makes a call known to be good."""
        self._search = [*self._custom, *self._search]
        self._bound.clear()

    def _declare_descriptors(self, base: ctypes.CDLL) -> None:
        dims = (c_char_p, c_uint64)  # int64 arrays arrive packed
        view = (*dims, c_int, c_char_p, c_int64, c_int)
        self.create_tensor = _declare(base, "aclCreateTensor", c_void_p, *view, *dims, c_void_p)
        self.create_scalar = _declare(base, "aclCreateScalar", c_void_p, c_char_p, c_int)
        self.destroy_tensor = _declare(base, "aclDestroyTensor", c_int32, c_void_p)
        self.destroy_scalar = _declare(base, "aclDestroyScalar", c_int32, c_void_p)
        # An old release that lacks one of the rest still runs the calls that do not need it.
        self.sequences: dict[str, tuple[Any, Any]] = {}  # by C type: how to create and to destroy one
        for kind in _SEQUENCES:
            with suppress(AttributeError):
                self.sequences[f"acl{kind}*"] = (
                    _declare(base, f"aclCreate{kind}", c_void_p, c_void_p, c_uint64),
                    _declare(base, f"aclDestroy{kind}", c_int32, c_void_p),
                )
        self.view_shape: Any = None
        with suppress(AttributeError):
            self.view_shape = _declare(base, "aclGetViewShape", c_int32, c_void_p, c_void_p, c_void_p)
        self.delete_array = _array_deleter(base)
        self.destroy_executor = None
        with suppress(AttributeError):
            self.destroy_executor = _declare(base, "aclDestroyAclOpExecutor", c_int32, c_void_p)

    def _load(self, path: str) -> ctypes.CDLL | None:
        try:
            try:
                return ctypes.CDLL(path, _MODE)
            except OSError as error:
                if "undefined symbol" not in str(error) or self._foundation in (None, path):
                    raise
                ctypes.CDLL(self._foundation, os.RTLD_LAZY | os.RTLD_GLOBAL)
                return ctypes.CDLL(path, _MODE)
        except OSError as error:
            self.unloadable[path] = str(error)
            return None

    def bind(self, api: str, signature: tuple[str, ...]) -> tuple[Any, Any, str] | None:
        """Both phases, from the first library that has both, and the file that they are in."""
        key = (api, signature)
        if key not in self._bound:
            self._bound[key] = self._look_up(api, signature)
        return self._bound[key]

    def _in_lookup_order(self) -> Iterator[ctypes.CDLL]:
        yield from self._search
        while self._reserve:
            if library := self._load(self._reserve.pop(0)):
                self._search.append(library)
                yield library

    def _look_up(self, api: str, signature: tuple[str, ...]) -> tuple[Any, Any, str] | None:
        arguments = [C_TYPES[name] for name in signature]
        for library in self._in_lookup_order():
            with suppress(AttributeError):
                first = _declare(library, api + _FIRST_PHASE, c_int32, *arguments, c_void_p, c_void_p)
                second = _declare(library, api, c_int32, c_void_p, c_uint64, c_void_p, c_void_p)
                return first, second, _provider(first, library)
        return None

    def absence(self, api: str) -> str:
        failures = "".join(f"; {path} did not load: {why}" for path, why in self.unloadable.items())
        return f"no library has both {api}{_FIRST_PHASE} and {api}{failures}"
