"""Every argument reaches a C function that has the vendor's prototype, intact and in its place."""

import csv
import json
import struct
from itertools import cycle, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.backends.npu.child.libraries import C_TYPES
from aclnn_cts.backends.npu.footprint import Unpassable, plain_value
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Alias, Case, Scalar, Tensor
from aclnn_cts.cases.model.parameters import PLAIN_TYPES, Param, base_type
from tests.device.toolkit import compile_library, some_bits

# From acl_base_rt.h, apart from the suite's own tables.
DTYPE_CODES = {
    "FLOAT": 0,
    "FLOAT16": 1,
    "INT8": 2,
    "INT32": 3,
    "UINT8": 4,
    "INT16": 6,
    "UINT16": 7,
    "UINT32": 8,
    "INT64": 9,
    "UINT64": 10,
    "DOUBLE": 11,
    "BOOL": 12,
    "COMPLEX64": 16,
    "COMPLEX128": 17,
    "BFLOAT16": 27,
    "COMPLEX32": 33,
}
FORMAT_CODES = {"NCHW": 0, "NHWC": 1, "ND": 2, "FRACTAL_Z": 4, "HWCN": 16, "FRACTAL_NZ": 29, "NCL": 47}
WRONG_ARGUMENT = 900_000  # plus its position

PRELUDE = """
#include <string.h>
#include "toy.h"
typedef struct aclIntArray aclIntArray;
static aclTensor outputs[32];
static int output_count;

static bool tensor_is(const aclTensor *t, int dtype, int format, int rows, int offset, int storage, const char *bytes) {
    if (!t || t->dtype != dtype || t->format != format || t->offset != offset) return false;
    if (t->rank != 2 || t->shape[0] != rows || t->shape[1] != 2) return false;
    if (t->strides[0] != 1 || t->strides[1] != 40) return false;
    for (int i = 0, width = toy_width(dtype); bytes && i < 2 * rows; i++) {
        if (memcmp(toy_element(t, i), bytes + i * width, width)) return false;
    }
    return t->storage_rank == 1 && t->storage[0] == storage;
}

static bool scalar_is(const aclScalar *s, int dtype, const char *bytes) {
    return s && s->dtype == dtype && !memcmp(s->bytes, bytes, toy_width(dtype));
}

static aclnnStatus second_phase(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    if (!workspace || size != 77 || executor != (aclOpExecutor *)outputs || !stream) return 900099;
    for (aclTensor *t = outputs; t < outputs + output_count; t++) {
        for (int i = 0; i < toy_count(t); i++) memset(toy_element(t, i), t->offset, toy_width(t->dtype));
    }
    return 0;
}
"""


def pick(choices, index):
    return next(islice(cycle(choices), index, None))


def c_string(array):
    return '"' + "".join(f"\\x{byte:02x}" for byte in array.tobytes()) + '"'


def plain_argument(ctype, position, salt):
    """A value that no other C type would carry unharmed, and its C literal."""
    if ctype == "aclDataType":
        name = pick(DTYPE_CODES, salt)
        return name, DTYPE_CODES[name]
    if ctype == "bool":
        return bool(salt % 2), salt % 2
    if ctype in ("float", "double"):
        value = position + 1 / 3
        return value, (struct.unpack("f", struct.pack("f", value))[0] if ctype == "float" else value).hex()
    if ctype == "uint64_t":
        return (value := (1 << 64) - 1 - position), f"{value}ULL"
    value = position + 1 - (1 << {"int8_t": 7, "int": 31, "int32_t": 31, "int64_t": 63}[ctype])
    return value, f"{value}LL"


def witness(api, params, prototype, salt, special=None):
    """A call made from `params`, and C with the types in `prototype` that refuses any other arguments."""
    args, values, body = dict(special or {}), {}, []
    names = [param.name for param in params]
    for position, param in enumerate(params):
        c_name, dtype = f"a{position}", pick(DTYPE_CODES, salt + position)
        if param.name in args or param.kind == "other":
            arg = args.setdefault(param.name, None)
            check = f"{c_name} == {f'a{names.index(arg.same_as)}' if arg else 0}"
        elif param.kind == "tensor":
            rows, offset, form = 2 + position, 1 + position, pick(FORMAT_CODES, salt + position)
            args[param.name] = tensor = Tensor(dtype, (rows, 2), (1, 40), offset, (200 + position,), form)
            content = 0
            if param.role != "out":
                values[param.name] = some_bits(tensor, position)
                content = c_string(values[param.name])
            numbers = f"{DTYPE_CODES[dtype]}, {FORMAT_CODES[form]}, {rows}, {offset}, {200 + position}"
            check = f"tensor_is({c_name}, {numbers}, {content})"
        elif param.kind == "scalar":
            dtype = "COMPLEX128" if dtype == "COMPLEX32" else dtype
            args[param.name], values[param.name] = Scalar(dtype, 0), some_bits(Tensor(dtype, ()), position)
            check = f"scalar_is({c_name}, {DTYPE_CODES[dtype]}, {c_string(values[param.name])})"
        else:
            args[param.name], literal = plain_argument(base_type(param.ctype), position, salt + position)
            check = f"{c_name} == {literal}"
        body.append(f"if (!({check})) return {WRONG_ARGUMENT + position};")
        if param.role != "in" and isinstance(args[param.name], Tensor):
            body.append(f"outputs[output_count++] = *{c_name};")
    declared = "".join(f"{ctype} a{position}, " for position, ctype in enumerate(prototype))
    source = f"""
aclnnStatus {api}GetWorkspaceSize({declared}uint64_t *size, aclOpExecutor **executor) {{
    output_count = 0; {" ".join(body)}
    *size = 77, *executor = (aclOpExecutor *)outputs;
    return 0;
}}
aclnnStatus {api}(void *w, uint64_t size, aclOpExecutor *e, void *s) {{ return second_phase(w, size, e, s); }}
"""
    return Call(Case(api, api, {name: args[name] for name in names}), "a2", tuple(params), values), source


@pytest.fixture
def complaints(npu, toy, tmp_path):
    """Compiles the witnesses as a custom library and calls each. Returns what went wrong, by entry point."""

    def run(witnesses):
        calls, sources = zip(*witnesses, strict=True)
        library = tmp_path / "op_api/lib/libcust_opapi.so"
        base = tmp_path / "cann/lib64/libnnopbase.so"
        compile_library(library, PRELUDE + "".join(sources), base, "-Werror=incompatible-pointer-types")
        backend, found = npu(toy | {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path)}), {}
        for call, seen in zip(calls, backend.run(calls), strict=True):
            written = [(param.name, call.case.args[param.name]) for param in call.params if param.role != "in"]
            wanted = {name: {arg.offset} for name, arg in written if isinstance(arg, Tensor)}
            marks = {name: set(output.tobytes()) for name, output in (seen.outputs or {}).items()}
            if (seen.status, seen.stray, seen.library, marks) != (0, (), str(library), wanted):
                found[call.case.api] = seen.status or seen
        return found

    return run


def own_prototype(api, params, salt=0, special=None):
    return witness(api, params, [param.ctype for param in params], salt, special)


def test_every_kind_of_argument_in_registers_and_on_the_stack(complaints):
    kinds = [*sorted(PLAIN_TYPES), "const aclTensor*", "const aclScalar*", "float", "double", "const aclIntArray*"] * 2
    inputs = [Param(f"p{index}", ctype, "in") for index, ctype in enumerate([*kinds, "float", "double"])]
    outputs = [Param("values", "aclTensor*", "out"), Param("both", "aclTensor*", "inout")]
    turns = [inputs[turn:] + inputs[:turn] for turn in range(len(inputs))]
    assert complaints(own_prototype(f"aclnnTurn{n}", [*turn, *outputs], n) for n, turn in enumerate(turns)) == {}
    assert set(C_TYPES) == {*PLAIN_TYPES, "pointer"}


def test_optional_arguments_are_null_and_an_alias_is_the_same_descriptor(complaints):
    params = [Param(name, "const aclTensor*", "in") for name in ("early", "self", "late", "absent")]
    params += [Param("bound", "const aclScalar*", "in"), Param("mask", "aclTensor*", "out")]
    special = {"early": Alias("self"), "late": Alias("self"), "absent": None, "bound": None, "mask": None}
    assert complaints([own_prototype("aclnnOptional", params, special=special)]) == {}


def test_the_witness_notices_a_wrong_c_type(complaints):
    pairs = [("float", "double"), ("double", "float"), ("int64_t", "int32_t"), ("int64_t", "double")]
    witnesses = [
        witness(f"aclnnPair{index}", [Param("p", believed, "in")], [real], 0)
        for index, (believed, real) in enumerate(pairs)
    ]
    assert complaints(witnesses) == {f"aclnnPair{index}": WRONG_ARGUMENT for index in range(len(pairs))}


@given(st.sampled_from(sorted(PLAIN_TYPES - {"float"})), st.integers(-(1 << 65), 1 << 65) | st.integers(-130, 130))
def test_a_whole_number_is_passed_unchanged_or_refused(ctype, number):
    fits = ctype == "double" or C_TYPES[ctype](number).value == number
    if fits:
        assert plain_value("p", ctype, number) == (float(number) if ctype == "double" else number)
    else:
        with pytest.raises(Unpassable, match="cannot hold"):
            plain_value("p", ctype, number)


def test_every_entry_point_of_the_newest_release(complaints, reference):
    headers = json.loads((reference / "cann/prototypes-9.1.0.json").read_text(encoding="utf-8"))
    specs = [spec for spec in load_documents("9.1.0").specs.values() if all(p.kind != "other" for p in spec.params)]
    witnesses = []
    for salt, spec in enumerate(specs):
        prototype = [ctype for _, ctype in headers.get(spec.api, [(p.name, p.ctype) for p in spec.params])]
        assert len(prototype) == len(spec.params), spec.api
        witnesses.append(witness(spec.api, spec.params, prototype, salt))
    assert complaints(witnesses) == {}

    with (reference / "cann/families.csv").open(encoding="utf-8", newline="") as file:
        elementwise = {row["api"] for row in csv.DictReader(file) if row["elementwise"] == "1"}
    assert len(elementwise & {spec.api for spec in specs}) >= 240
