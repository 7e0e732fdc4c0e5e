"""A toy CANN for the adapter's tests: the stand-in's runtime, with descriptors and operators that a test controls."""

import os
import shutil
import subprocess
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aclnn_cts.backends.standin import build, install
from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.call import Call, through_storage
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.dtypes import NUMPY
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.model.parameters import Param

TOY = Path(__file__).parent / "toy"
_ACL = "python/site-packages/acl/__init__.py"
Deed = IntEnum(
    "Deed",
    "COPY IDLE REPORT CHATTER CRASH_FIRST CRASH_SECOND HANG_FIRST HANG_SECOND EXIT STATUS_FIRST STATUS_SECOND "
    "POKE_OUT POKE_SELF POKE_WORKSPACE POKE_AND_RETURN POKE_EARLIER_OUT REUSE_EARLIER_WORKSPACE WANT_WORKSPACE "
    "DAWDLE_FIRST FORK_AND_CRASH FORGET_EXECUTOR",
    start=0,
)
ACT = (
    Param("self", "const aclTensor*", "in"),
    Param("deed", "int64_t", "in"),
    Param("amount", "int64_t", "in"),
    Param("out", "aclTensor*", "out"),
)
SMALL = Tensor("INT32", (5,))


class Report(NamedTuple):
    """What aclnnAct saw."""

    pid: int
    cache_on: int
    address: int
    workspace: int
    workspace_size: int
    junk_in_workspace: int
    byte_after_input: int
    byte_after_workspace: int
    launches: int
    destroyed_executors: int


def compile_library(target, source, *flags):
    """`source` is a file or C text."""
    target.parent.mkdir(parents=True, exist_ok=True)
    text = source if isinstance(source, str) else source.read_text()
    command = [*build.compiler(), "-shared", "-fPIC", f"-I{TOY}", "-o", target, "-xc", "-", "-xnone", *flags]
    subprocess.run(command, input=text, text=True, check=True)
    return target


def build_toy(folder):
    base = compile_library(folder / "libnnopbase.so", TOY / "descriptors.c", "-Wl,-soname,libnnopbase.so")
    compile_library(folder / "libopapi_math.so", TOY / "operators.c", base, "-Wl,-soname,libopapi_math.so")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def bare_environ():
    """This process's variables, without any CANN that the machine may have."""
    hidden = ("ASCEND_", "ACLNN_STANDIN", "PYTHONPATH", "LD_LIBRARY_PATH")
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)}


def standin_environ(product="a2", **settings):
    return bare_environ() | install.environment(product, **settings)


def with_toy(environ, libraries, home, release="standin-0.1"):
    """A whole toolkit, with a copy of the stand-in's runtime."""
    shutil.copytree(libraries, home / "lib64", dirs_exist_ok=True)
    for name in ("lib64/libascendcl.so", _ACL):
        write(home / name, (install.install() / name).read_bytes())
    write(home / "share/info/runtime/version.info", f"Version={release}\n")
    paths = {"ASCEND_HOME_PATH": "", "ASCEND_OPP_PATH": "opp", "PYTHONPATH": "python/site-packages"}
    return environ | {variable: str(home / path) for variable, path in paths.items()}


def with_patched_acl(environ, folder, code):
    """An `acl` module that is the toolkit's, followed by `code`."""
    original = f"{environ['ASCEND_HOME_PATH']}/{_ACL}"
    write(folder / "acl.py", f"__file__ = {original!r}\nexec(open(__file__).read())\n{code}\n")
    return environ | {"PYTHONPATH": str(folder)}


def as_release(environ, folder, release="9.1.0", code=""):
    """The stand-in's runtime no longer gives itself away."""
    return with_patched_acl(environ, folder, f"get_version_str = lambda package: ({release!r}, 0)\n{code}")


def some_bits(tensor, seed=0):
    """Values of any bit pattern that an overlapping view can hold."""
    dtype = NUMPY[tensor.dtype]
    raw = np.random.default_rng(seed).integers(0, 2 if tensor.dtype == "BOOL" else 0xEE, tensor.size * dtype.itemsize)
    values = raw.astype(np.uint8).view(dtype).reshape(tensor.shape)
    return through_storage(tensor, values) if tensor.overlaps else values


def act(deed=Deed.COPY, amount=0, self=SMALL, out=SMALL, product="a2", seed=0, **how):
    case = Case(
        f"act/{deed.name}/{amount}", "aclnnAct", {"self": self, "deed": int(deed), "amount": amount, "out": out}
    )
    return Call(case, product, ACT, {"self": some_bits(self, seed)}, **how)


def report(workspace_size=0, **how):
    return act(Deed.REPORT, workspace_size, out=Tensor("INT64", (len(Report._fields),)), **how)


def seen(observation):
    return Report(*observation.outputs["out"].tolist())


def copied(call, observation):
    return (
        (observation.state, observation.status, observation.stray) == ("returned", 0, ())
        and observation.outputs["out"].shape == call.values["self"].shape
        and observation.outputs["out"].tobytes() == call.values["self"].tobytes()
    )


def documented(case_id, product="a2", docs="baseline", **how):
    case = parse_id(case_id)
    spec = load_documents(docs).specs[case.api]
    return Call(case, product, spec.params, input_values(spec, Traits(), case), **how)
