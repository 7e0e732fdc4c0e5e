"""Dtypes and formats, named as on the pages."""

from typing import Any, Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean

Array: TypeAlias = npt.NDArray[Any]
Number: TypeAlias = bool | int | float | complex
Kind: TypeAlias = Literal["bool", "int", "float", "complex"]


class DType(NamedTuple):
    code: int  # aclDataType
    kind: Kind
    numpy: np.dtype[Any]


# numpy has no half-precision complex type: COMPLEX32 is stored as a pair and widened to compute.
_HALF_PAIR = np.dtype([("real", "<f2"), ("imag", "<f2")])

DTYPES: dict[str, DType] = {
    "FLOAT": DType(0, "float", np.dtype(np.float32)),
    "FLOAT16": DType(1, "float", np.dtype(np.float16)),
    "BFLOAT16": DType(27, "float", np.dtype(ml_dtypes.bfloat16)),
    "DOUBLE": DType(11, "float", np.dtype(np.float64)),
    "INT8": DType(2, "int", np.dtype(np.int8)),
    "UINT8": DType(4, "int", np.dtype(np.uint8)),
    "INT16": DType(6, "int", np.dtype(np.int16)),
    "UINT16": DType(7, "int", np.dtype(np.uint16)),
    "INT32": DType(3, "int", np.dtype(np.int32)),
    "UINT32": DType(8, "int", np.dtype(np.uint32)),
    "INT64": DType(9, "int", np.dtype(np.int64)),
    "UINT64": DType(10, "int", np.dtype(np.uint64)),
    "BOOL": DType(12, "bool", np.dtype(np.bool_)),
    "COMPLEX32": DType(33, "complex", _HALF_PAIR),
    "COMPLEX64": DType(16, "complex", np.dtype(np.complex64)),
    "COMPLEX128": DType(17, "complex", np.dtype(np.complex128)),
}
# The dtypes of quantised operators. They take no part in promotion, and only a family that asks for them is enumerated
# in them. The host holds one element to a byte, as a bare code where ml_dtypes has no such type: see `small.py`.
SMALL_DTYPES: dict[str, DType] = {
    "INT4": DType(29, "int", np.dtype(ml_dtypes.int4)),
    "HIFLOAT8": DType(34, "float", np.dtype([("hifloat8", "u1")])),
    "FLOAT8_E5M2": DType(35, "float", np.dtype(ml_dtypes.float8_e5m2)),
    "FLOAT8_E4M3FN": DType(36, "float", np.dtype(ml_dtypes.float8_e4m3fn)),
    "FLOAT8_E8M0": DType(37, "float", np.dtype(ml_dtypes.float8_e8m0fnu)),
    "FLOAT4_E2M1": DType(40, "float", np.dtype(ml_dtypes.float4_e2m1fn)),
    "FLOAT4_E1M2": DType(41, "float", np.dtype([("float4_e1m2", "u1")])),
}
ALL_DTYPES = DTYPES | SMALL_DTYPES
# Every name that pages use, in the order in which specs list them.
NAMED_DTYPES = (
    *DTYPES,
    *("STRING", "INT4", "UINT1", "HIFLOAT8", "HIFLOAT4", "FLOAT8_E5M2", "FLOAT8_E4M3FN", "FLOAT8_E8M0"),
    *("FLOAT6_E3M2", "FLOAT6_E2M3", "FLOAT4_E2M1", "FLOAT4_E1M2"),
)
# Specs keep these, but the suite makes no data of them.
UNRUNNABLE_DTYPES = tuple(name for name in NAMED_DTYPES if name not in ALL_DTYPES)
FORMATS = {
    "NCHW": 0,
    "NHWC": 1,
    "ND": 2,
    "NC1HWC0": 3,
    "FRACTAL_Z": 4,
    "NC1HWC0_C04": 12,
    "HWCN": 16,
    "NDHWC": 27,
    "FRACTAL_NZ": 29,
    "NCDHW": 30,
    "NDC1HWC0": 32,
    "FRACTAL_Z_3D": 33,
    "NC": 35,
    "NCL": 47,
}
# The public formats that name their axes.
FORMAT_RANKS = {"NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5, "NCL": 3, "NC": 2}
CHANNELS_FIRST = {2: "NC", 3: "NCL", 4: "NCHW", 5: "NCDHW"}
PUBLIC_FORMATS = frozenset({"ND", *FORMAT_RANKS})

KIND = {name: dtype.kind for name, dtype in ALL_DTYPES.items()}
NUMPY = {name: dtype.numpy for name, dtype in ALL_DTYPES.items()}
BITS = {name: 4 if name.startswith(("INT4", "FLOAT4")) else 8 * NUMPY[name].itemsize for name in ALL_DTYPES}
SMALL_FLOATS = frozenset(name for name in SMALL_DTYPES if KIND[name] == "float")
INTS = frozenset(name for name in DTYPES if KIND[name] == "int")
FLOATS = frozenset(name for name in DTYPES if KIND[name] == "float")
COMPLEX = frozenset(name for name in DTYPES if KIND[name] == "complex")
WIDE_UNSIGNED = frozenset({"UINT16", "UINT32", "UINT64"})
REAL_PART = {"COMPLEX32": "FLOAT16", "COMPLEX64": "FLOAT", "COMPLEX128": "DOUBLE"}
INT_RANGE = {name: (int(np.iinfo(NUMPY[name]).min), int(np.iinfo(NUMPY[name]).max)) for name in INTS}
INT_RANGE["INT4"] = (-8, 7)

_ALIASES = {
    **dict.fromkeys(("FLOAT32", "FP32", "F32"), "FLOAT"),
    **dict.fromkeys(("FP16", "F16", "HALF"), "FLOAT16"),
    **dict.fromkeys(("FLOAT64", "FP64", "F64"), "DOUBLE"),
    "BF16": "BFLOAT16",
    "LONG": "INT64",
    "BOOLEAN": "BOOL",
    "HIF8": "HIFLOAT8",
    **{f"C{bits}": f"COMPLEX{bits}" for bits in (32, 64, 128)},
    **{f"{short}{bits}": f"{long}{bits}" for short, long in (("S", "INT"), ("U", "UINT")) for bits in (8, 16, 32, 64)},
}


def canonical_dtype(text: str) -> str | None:
    """The pages' name for `fp16`, `ACL_BF16`, `torch.float32` and the like, runnable or not."""
    name = text.strip().upper().rpartition(".")[2].removeprefix("ACL_").removeprefix("DT_")
    name = _ALIASES.get(name, name)
    return name if name in NAMED_DTYPES else None


def parse_dtype(text: str) -> str:
    name = canonical_dtype(text)
    if name is None:
        raise InputError(f"unknown dtype {text[:40]!r}.{did_you_mean(text, ALL_DTYPES)}")
    if name not in ALL_DTYPES:
        raise InputError(f"the suite makes no data of dtype {name}")
    return name
