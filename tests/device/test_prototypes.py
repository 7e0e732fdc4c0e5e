"""Every argument reaches a C function that has the vendor's prototype, intact and in its place."""

import csv
import json
import struct
from itertools import cycle, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.backends.npu.batches.footprint import Unpassable, plain_value
from aclnn_cts.backends.npu.child.libraries import C_TYPES
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Alias, Case, Scalar, Tensor, tensors_in
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, PLAIN_TYPES, Param, base_type
from aclnn_cts.oracles.operators import operator_for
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
static aclTensor outputs[64];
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
    if ctype in ("uint32_t", "uint64_t"):
        return (value := (1 << int(ctype[4:6])) - 1 - position), f"{value}ULL"
    value = position + 1 - (1 << {"int8_t": 7, "int": 31, "int32_t": 31, "int64_t": 63}[ctype])
    return value, f"{value}LL"


def leaf_argument(param, leaf, c_name, number, salt, values):
    """A tensor or scalar that is unlike any other leaf of its call, and the C condition that recognises it."""
    dtype = pick(DTYPE_CODES, salt + number)
    if not param.holds_tensors:
        dtype = "COMPLEX128" if dtype == "COMPLEX32" else dtype
        values[leaf] = some_bits(Tensor(dtype, ()), number)
        return Scalar(dtype, 0), f"scalar_is({c_name}, {DTYPE_CODES[dtype]}, {c_string(values[leaf])})"
    rows, offset, form = 2 + number % 7, 1 + number, pick(FORMAT_CODES, salt + number)
    tensor, content = Tensor(dtype, (rows, 2), (1, 40), offset, (200 + number,), form), 0
    if param.role != "out":
        values[leaf] = some_bits(tensor, number)
        content = c_string(values[leaf])
    check = (
        f"tensor_is({c_name}, {DTYPE_CODES[dtype]}, {FORMAT_CODES[form]}, {rows}, {offset}, {200 + number}, {content})"
    )
    return tensor, check + (f" && (outputs[output_count++] = *{c_name}).data" if param.role != "in" else "")


def argument(param, position, salt, values):
    """An argument, and the C condition that recognises it."""
    c_name, ctype = f"a{position}", base_type(param.ctype)
    if param.kind in ("tensor", "scalar"):
        return leaf_argument(param, param.name, c_name, 4 * position, salt, values)
    if param.kind == "plain":
        value, literal = plain_argument(ctype, position, salt + position)
        return value, f"{c_name} == {literal}"
    if param.kind == "text":
        text = f'模式 "{position}" %s'
        return text, f"!strcmp({c_name}, {c_string(np.frombuffer(text.encode(), np.uint8))})"
    members = []
    for at in range(3):
        item = f"{c_name}->items[{at}]"
        if param.is_list:
            members.append(leaf_argument(param, f"{param.name}[{at}]", item, 4 * position + at, salt, values))
        else:
            value, literal = plain_argument(ARRAY_ELEMENTS[ctype], position + at, salt + at)
            members.append((value, f"{item} == {literal}"))
    arg, checks = zip(*members, strict=True)
    return arg, " && ".join([f"{c_name}->count == 3", *checks])


def witness(api, params, prototype, salt, special=None):
    """A call made from `params`, and C with the types in `prototype` that refuses any other arguments.

    `special` gives some parameters their argument and condition.
    """
    args, values, body = {}, {}, []
    for position, param in enumerate(params):
        args[param.name], check = (special or {}).get(param.name) or argument(param, position, salt, values)
        body.append(f"if (!({check})) return {WRONG_ARGUMENT + position};")
    declared = "".join(f"{ctype} a{position}, " for position, ctype in enumerate(prototype))
    source = f"""
aclnnStatus {api}GetWorkspaceSize({declared}uint64_t *size, aclOpExecutor **executor) {{
    output_count = 0; {" ".join(body)}
    *size = 77, *executor = (aclOpExecutor *)outputs;
    return 0;
}}
aclnnStatus {api}(void *w, uint64_t size, aclOpExecutor *e, void *s) {{ return second_phase(w, size, e, s); }}
"""
    return Call(Case(api, api, args), "a2", tuple(params), values), source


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
            written = {param.name: call.case.args[param.name] for param in call.params if param.role != "in"}
            wanted = {leaf: {tensor.offset} for leaf, tensor in tensors_in(written).items()}
            marks = {name: set(output.tobytes()) for name, output in (seen.outputs or {}).items()}
            if (seen.status, seen.stray, seen.library, marks) != (0, (), str(library), wanted):
                found[call.case.api] = seen.status or seen
        return found

    return run


def own_prototype(api, params, salt=0, special=None):
    return witness(api, params, [param.ctype for param in params], salt, special)


def test_every_kind_of_argument_in_registers_and_on_the_stack(complaints):
    pointers = ["aclTensor*", "aclScalar*", *ARRAY_ELEMENTS, "aclTensorList*", "aclScalarList*", "char*"]
    kinds = [*sorted(PLAIN_TYPES) * 2, *(f"const {ctype}" for ctype in pointers), *["float", "double"] * 3]
    inputs = [Param(f"p{index}", ctype, "in") for index, ctype in enumerate(kinds)]
    outputs = [Param(role + ctype[3:-1], ctype, role) for role in ("out", "inout") for ctype in pointers[::5]]
    turns = [inputs[turn:] + inputs[:turn] for turn in range(len(inputs))]
    assert complaints(own_prototype(f"aclnnTurn{n}", [*turn, *outputs], n) for n, turn in enumerate(turns)) == {}
    assert set(C_TYPES) == {*PLAIN_TYPES, "pointer"}


def test_optional_arguments_are_null_and_an_alias_is_the_same_descriptor(complaints):
    params = [Param(name, "const aclTensor*", "in") for name in ("early", "self", "late", "absent")]
    params += [Param("bound", "const aclScalar*", "in"), Param("mask", "aclTensor*", "out")]
    special = {"early": (Alias("self"), "a0 == a1"), "late": (Alias("self"), "a2 == a1")}
    special |= {"absent": (None, "!a3"), "bound": (None, "!a4"), "mask": (None, "!a5")}
    assert complaints([own_prototype("aclnnOptional", params, special=special)]) == {}


@pytest.mark.parametrize("ctype", [*ARRAY_ELEMENTS, "aclTensorList*", "aclScalarList*", "char*"])
def test_null_and_empty_are_told_apart(complaints, ctype):
    forms = {"absent": (None, "!a0"), "empty": ("", "!*a1") if ctype == "char*" else ((), "!a1->count")}
    if "List" in ctype:
        forms["holes"] = ((None, None), "a2->count == 2 && !a2->items[0] && !a2->items[1]")
    assert complaints([own_prototype("aclnnForms", [Param(name, ctype, "in") for name in forms], special=forms)]) == {}


def test_an_aliased_list_has_descriptors_of_its_own_over_the_same_memory(complaints):
    params = [Param(name, "const aclTensorList*", "in") for name in ("x", "again")]
    same = "a1->items[2] != a0->items[2] && a1->items[2]->data == a0->items[2]->data && a1->count == 3"
    assert complaints([own_prototype("aclnnAliased", params, special={"again": (Alias("x"), same)})]) == {}


def test_the_witness_notices_a_wrong_c_type(complaints):
    pairs = [("float", "double"), ("double", "float"), ("int64_t", "int32_t"), ("int64_t", "double")]
    pairs += [("aclIntArray*", "aclFloatArray*"), ("aclFloatArray*", "aclBoolArray*")]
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
    runnable = {api for api in load_documents("9.1.0").specs if operator_for(api)}
    assert runnable <= {spec.api for spec in specs}
