"""Packed and prepared tensors, through the adapter and through reproducers, against operators written in C."""

import subprocess

import pytest

from aclnn_cts.backends.npu.chips import padding_of
from aclnn_cts.backends.standin import install
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.model.case import Case, tensors_in
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.engine.loop import Loop, Task, prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.reports.repro.program import cpp_program
from aclnn_cts.scoring.modelled import cases_of
from tests.device.toolkit import TOY, Deed, act, compile_library
from tests.operators.families.calls import oracle_of

PREPARED = (
    "aclnnMatmulWeightNz/self:BFLOAT16:5x37/mat2:BFLOAT16:37x21:nz-prepared:FRACTAL_NZ/"
    "out:BFLOAT16:5x21/cubeMathType:0/whole"
)
MASKED = (
    "aclnnMaxPool2dWithMaskBackward/gradOutput:FLOAT:1x2x3x3:NCHW/self:FLOAT:1x2x6x6:NCHW/indices:INT8:1x2x9x64:NCHW/"
    "kernelSize:array:3/stride:array:2/padding:array:1/dilation:array:1/ceilMode:false/gradInput:FLOAT:1x2x6x6:NCHW/random"
)


@pytest.fixture
def formats(toy, tmp_path):
    sources = TOY / "formats.c", TOY / "masked_pool.c"
    compile_library(tmp_path / "op_api/lib/libcust_opapi.so", *sources, tmp_path / "cann/lib64/libnnopbase.so")
    return toy | {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path)}


def results(backend, oracle, cases):
    loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, spare_the_card=False)
    return list(loop.results([Task(oracle, case) for case in cases]))


@pytest.mark.parametrize(
    ("name", "product", "dtype"),
    [
        *(("NpuFormatCast", "950", dtype) for dtype in ("FLOAT16", "HIFLOAT8", "FLOAT8_E4M3FN", "FLOAT4_E2M1")),
        ("NpuFormatCast", "a2", "FLOAT"),
        ("TransMatmulWeight", "a2", "INT8"),
        ("MatmulWeightNz", "a2", "BFLOAT16"),
        ("MaxPool2dWithMaskBackward", "a2", "FLOAT"),
        *(("ConvertWeightToINT4Pack", product, "INT32") for product in ("a2", "950")),
    ],
)
def test_a_sound_operator_passes_and_one_that_misplaces_elements_fails(npu, formats, name, product, dtype):
    oracle = oracle_of(name, product)
    environ = formats | {key: value for key, value in install.environment(product).items() if "STANDIN" in key}
    smoke = enumerate_cases(oracle.spec, oracle.operator.traits, product, dtype, "smoke")
    valid = [case for case in smoke if oracle.expect(case).form == "success"]
    cases = [case for case in valid if all(each.tiled or not each.strided for each in tensors_in(case.args).values())]
    assert {result.outcome for result in results(npu(environ), oracle, cases)} == {"pass"}
    wrong = results(npu(environ | {"TOY_WRONG": "1"}), oracle, cases)
    assert sum(result.kind == "wrong-values" for result in wrong) >= 2


def test_a_refusal_to_prepare_is_named(npu, formats):
    (result,) = results(npu(formats | {"TOY_REFUSING": "1"}), oracle_of("MatmulWeightNz"), [parse_id(PREPARED)])
    assert result.outcome == "fail"
    assert "aclnnTransMatmulWeight, which prepares an input, failed" in repr(result.detail)


@pytest.mark.parametrize("product", ["a2", "910"])
def test_the_call_that_makes_a_mask_is_valid_by_its_own_page(product):
    backward, forward = (oracle_of(f"MaxPool2dWithMask{end}", product) for end in ("Backward", ""))
    maker, forms = backward.rules.family.maker, set()
    for case in (case for case in cases_of(backward, "smoke") if prepare(backward, case, 0).maker):
        args = case.resolved()
        given = (*map(args.get, maker.inputs), maker.spare(case), args[maker.made])
        forms.add(forward.expect(Case("", maker.api, dict(zip(forward.spec.by_name, given, strict=True)))).form)
    assert forms == {"success"}


@pytest.mark.parametrize(("place", "stray"), [(0, 0), (3, 0), (4, 1), (60, 1), (-1, 1)])
def test_a_write_beside_nibbles_is_stray(shared_toy, place, stray):
    call = act(Deed.POKE_OUT, place, self=lay_out("INT8", (8,)), out=lay_out("INT4", (8,), "oversized"))
    (seen,) = shared_toy.run([call])
    assert len(seen.stray) == stray


@pytest.mark.parametrize(
    ("product", "case_id"),
    [
        ("a2", PREPARED),
        ("a2", MASKED),
        ("a2", "aclnnConvertWeightToINT4Pack/weight:INT32:17x72/weightInt4Pack:INT4:17x72:nz:FRACTAL_NZ/random"),
        ("950", "aclnnNpuFormatCast/srcTensor:FLOAT4_E2M1:2x19x66/dstTensor:FLOAT4_E2M1:2x19x66:nz:FRACTAL_NZ/random"),
        ("950", "aclnnNpuFormatCast/srcTensor:FLOAT8_E4M3FN:19x66:nz:FRACTAL_NZ/dstTensor:FLOAT8_E4M3FN:19x66/random"),
    ],
)
def test_a_reproducer_tells_them_apart_too(formats, tmp_path, product, case_id):
    case = parse_id(case_id)
    built = prepare(oracle_of(case.api.removeprefix("aclnn"), product), case, 0)
    source = cpp_program([built], Policy(), padding_of(product), [])
    folders = [tmp_path / "op_api/lib", tmp_path / "cann/lib64"]
    flags = [f"-I{install.install()}/include", *(f"{flag}{each}" for each in folders for flag in ("-L", "-Wl,-rpath,"))]
    command = ["g++", "-std=c++11", "-Wall", "-Werror", "-xc++", "-", "-o", tmp_path / "repro", *flags]
    subprocess.run([*command, "-lcust_opapi", "-lascendcl", "-lnnopbase"], input=source, text=True, check=True)
    environs = (formats | {"LD_LIBRARY_PATH": str(folders[1])} | more for more in ({}, {"TOY_WRONG": "1"}))
    assert [subprocess.run([tmp_path / "repro"], env=each, check=False).returncode for each in environs] == [0, 1]
