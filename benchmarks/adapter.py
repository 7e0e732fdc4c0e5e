"""Small cases through the npu adapter on the stand-in, against a bare ctypes loop that makes the same calls.

The adapter starts from `Call`s and runs with isolation and every check. The bare loop has its storages and C arrays
made beforehand, calls the runtime's C symbols directly and checks nothing. Neither side's start-up is timed.
"""

import itertools
import marshal
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin import install
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.call import Call, new_storage
from aclnn_cts.cases.model.case import Arg, Scalar, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, FORMATS
from aclnn_cts.cases.model.ids import make_case
from aclnn_cts.cases.model.layouts import lay_out

_PRODUCT = "a2"
_SHAPES = ((7,), (33,), (127,), (3, 5), (2, 3, 4), (2, 1, 3, 2, 2))
_LAYOUTS = ("dense", "transposed", "stepped", "offset")
_ROUNDS = 5


def _calls() -> list[Call]:
    """Every baseline entry point, with one operand's layout varied at a time."""
    calls = []
    for spec in load_documents("baseline").specs.values():
        dtypes = [
            name for name in ("FLOAT", "FLOAT16", "INT32", "INT8") if name in (spec.params[0].dtypes_on(_PRODUCT) or ())
        ]
        for dtype, shape, layout, varied in itertools.product(dtypes, _SHAPES, _LAYOUTS, spec.tensors):
            args: dict[str, Arg] = {
                param.name: lay_out(dtype, shape, layout if param is varied else "dense")
                if param.kind == "tensor"
                else Scalar(dtype, 2)
                for param in spec.params
            }
            case = make_case(spec.api, args)
            calls.append(Call(case, _PRODUCT, spec.params, input_values(spec, Traits(), case)))
    return calls


def _for_bare_loop(call: Call) -> tuple[str, list[tuple[Any, ...]]]:
    operands: list[tuple[Any, ...]] = []
    for param in call.params:
        arg = call.case.args[param.name]
        if isinstance(arg, Tensor):
            view = (
                arg.shape,
                DTYPES[arg.dtype].code,
                arg.view_strides,
                arg.offset,
                FORMATS[arg.format],
                arg.storage_dims,
            )
            operands.append((param.role, new_storage(arg, call.values.get(param.name)).tobytes(), view))
        elif isinstance(arg, Scalar):
            operands.append(("scalar", call.values[param.name].tobytes(), DTYPES[arg.dtype].code))
    return call.case.api, operands


def _bare_seconds(calls: list[Call], repeats: int) -> float:
    environ = os.environ | install.environment(_PRODUCT) | {"DISABLE_L2_CACHE": "1"}
    work = marshal.dumps(([_for_bare_loop(call) for call in calls], repeats))
    command = [sys.executable, str(Path(__file__).with_name("bare_ctypes_loop.py"))]
    return float(subprocess.run(command, input=work, env=environ, stdout=subprocess.PIPE, check=True).stdout)


def _adapter_seconds(backend: StandinBackend, calls: list[Call], repeats: int) -> float:
    start = time.perf_counter()
    launched = sum(observation.outputs is not None for observation in backend.run(calls * repeats))
    seconds = time.perf_counter() - start
    if launched != len(calls) * repeats:
        raise RuntimeError(f"only {launched} of {len(calls) * repeats} calls were launched")
    return seconds


def measure(repeats: int = 5) -> dict[str, float]:
    """Elapsed seconds, each the best of several alternating rounds."""
    calls = _calls()
    with closing(StandinBackend(BackendOptions(_PRODUCT))) as backend:
        _adapter_seconds(backend, calls[:1], 1)
        rounds = [(_adapter_seconds(backend, calls, repeats), _bare_seconds(calls, repeats)) for _ in range(_ROUNDS)]
    adapter, bare = map(min, zip(*rounds, strict=True))
    return {"adapter_seconds": adapter, "bare_seconds": bare, "ratio": adapter / bare}


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name}: {figure:.3f}")
