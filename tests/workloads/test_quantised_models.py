"""The kernels of quantised language models: the calls that they become, and how those are judged when large."""

import numpy as np
import pytest
from msgspec.structs import replace

from aclnn_cts import Observation
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.reference.whole import whole_outputs
from tests.operators.families.calls import oracle_of
from tests.workloads.profiles import load, row, write

V3, V4, WEIGHTS = "_X_QuantBatchMatmulV3", "_X_QuantBatchMatmulV4", "_X_WeightQuantBatchMatmulV2"
X, Q, Y, TOKENS = "5,512", "5,512:INT8", "5,288", "5:FLOAT"
# The slots are in the order of the vendor's kernel definitions.
KERNELS = [
    (f"QuantMatmulV3{V3}", f"{Q} 512,288:INT8 288:UINT64 :FLOAT 288:INT32 :FLOAT", f"{Y}:INT8", "/bias:INT32:288/"),
    (
        f"QuantMatmulV4{V3}",
        f"{Q} 288,512:INT8 288 - - {TOKENS}",
        Y,
        "FLOAT:5/bias:null/transposeX1:false/transposeX2:true",
    ),
    (f"QuantMatmulV5{V3}", f"{X}:INT4 288,512:INT4 288:FLOAT - - {TOKENS}", Y, "/x1Scale:FLOAT:5/x2Scale:FLOAT:288/"),
    (f"QuantMatmulV5{V4}", f"{Q} 512,288:INT4 - 5,1:FLOAT 2,288:UINT64 - - - 288:FLOAT", Y, "/x2:INT32:512x36/"),
    (f"QuantMatmulWeightNz{V3}", f"{Q} 9,32,16,32:INT8:FRACTAL_NZ 288 - 288:INT32 -", Y, "/x2:INT8:512x288:nz:"),
    (f"WeightQuantBatchMatmulV2{WEIGHTS}", f"{X} 288,512:INT4 288,16 - - - -", Y, "16x288:transposed/"),
    (f"WeightQuantBatchMatmulV3{WEIGHTS}", f"{X} 512,288:INT8 4,288 4,288 - - 288:FLOAT", Y, "GroupSize:128/"),
    ("MatmulWeightNz_X_MatMulV2", f"{X} 18,32,16,16:DT_BF16:FRACTAL_NZ", Y, "/mat2:BFLOAT16:512x288:nz:"),
    ("TransposeBatchMatMul_X_TransposeBatchMatMul", "5,4,128 4,128,32 - -", "5,4,32", "/permX1:array:1_0_2/"),
    ("TransposeBatchMatMul_X_TransposeBatchMatMul", "4,5,128 4,128,32 - -", "2,5,64", "/batchSplitFactor:2/"),
    ("RmsNorm_X_RmsNorm", f"2,{X} 512", f"2,{X} 2,5,1:FLOAT", "/rstdOut:FLOAT:2x5x1/"),
    ("AddRmsNorm_X_AddRmsNorm", f"{X} {X} 512", f"{X} 5,1:FLOAT {X}", "/xOut:BFLOAT16:5x512/"),
    ("AddRmsNormQuant_X_AddRmsNormQuant", f"{X} {X} 512 512 - 512 - -", f"{Q} {Q} {X}", "/scales2Optional:null/"),
    ("DynamicQuantV2_X_DynamicQuantV2", f"{X} 512 -", f"{Q} {TOKENS} {TOKENS}", "/offsetOut:FLOAT:5/"),
    ("AscendQuantV3_X_AscendQuantV2", f"{X} 512 512", Q, "/offset:BFLOAT16:512/"),
    ("SwiGlu_X_SwiGlu", "5,1024", X, "/dim:-1/"),
    (
        "DequantSwigluQuant_X_DequantSwigluQuant",
        f"5,1024:INT32 1024:FLOAT {TOKENS} - - - -",
        f"{Q} {TOKENS}",
        "FLOAT:5x1/",
    ),
]


@pytest.mark.parametrize(("name", "inputs", "outputs", "spelled"), KERNELS)
def test_a_kernel_becomes_a_call_whose_large_formula_agrees_with_the_whole(tmp_path, name, inputs, outputs, spelled):
    (case,) = load(write(tmp_path / "kernel_details.csv", [row(f"aclnn{name}", inputs, outputs)])).cases
    assert spelled in case.id
    oracle = oracle_of(name.partition("_")[0], "a2")
    built = prepare(oracle, replace(case, recipe="large"), 0)
    assert all(each.part for each in built.expectation.outputs.values())
    whole = whole_outputs(oracle.operator, oracle.rules, case.args, built.inputs, built.expectation.readings[0])
    right = {leaf: each.values for leaf, each in whole.items()}

    def outcome(outputs):
        return judge(built, Observation(status=0, outputs=outputs), Policy(), KnownDeviations([])).outcome

    assert outcome(right) == "pass"
    for leaf, values in right.items():
        wrong = values.copy()
        wrong.flat[-1] = -100 if wrong.flat[-1] > 0 else 100
        assert outcome(right | {leaf: wrong}) == "fail"
        assert outcome(right | {leaf: np.roll(values, values.size // 5)}) == "fail"
