"""Find a backend by name: ours, an installed plugin's, or `package.module:Factory`."""

from importlib.metadata import EntryPoint, entry_points

from aclnn_cts.backends.plugin import PluginBackend
from aclnn_cts.backends.protocol import Backend, BackendOptions
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError, did_you_mean
from aclnn_cts.oracles.judging.result import REFERENCE_BACKEND

PLUGIN_GROUP = "aclnn_cts.backends"
_BUILT_IN = {
    "torch": "aclnn_cts.backends.torch.backend:TorchBackend",
    "npu": "aclnn_cts.backends.npu.backend:NpuBackend",
    "torch_npu": "aclnn_cts.backends.torch_npu.backend:TorchNpuBackend",
    "standin": "aclnn_cts.backends.standin.backend:StandinBackend",
}


def _target(name: str) -> str:
    if name in _BUILT_IN or ":" in name:
        return _BUILT_IN.get(name, name)
    known = {plugin.name.lower(): plugin.value for plugin in entry_points(group=PLUGIN_GROUP)} | _BUILT_IN
    if name not in known:
        raise InputError(
            f"unknown backend {name!r}: choose from {REFERENCE_BACKEND}, {', '.join(known)}.{did_you_mean(name, known)}"
        )
    return known[name]


def open_backend(name: str, options: BackendOptions) -> Backend:
    target = _target(name)
    try:
        factory = EntryPoint(name, target, PLUGIN_GROUP).load()
    except (Exception, SystemExit) as error:  # a plugin may fail in any way
        raise EnvironmentProblem(f"backend {name} cannot be loaded from {target}: {error!r}") from None
    backend: Backend = factory(options)
    return backend if name in _BUILT_IN else PluginBackend(name, backend)
