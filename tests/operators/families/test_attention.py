from itertools import product
from math import log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.registry import open_backend
from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Case
from aclnn_cts.engine.loop import call_of, prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.operators.transformer.attention.core.data import portable_exp
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene
from aclnn_cts.scoring.defects.attention import OF_ATTENTION
from aclnn_cts.scoring.modelled import score
from tests.operators.families.calls import filled, oracle_of
from tests.workloads.profiles import load, row, write

FUSED = "FusedInferAttentionScoreV4"
MASKINGS = {
    "none": {},
    "window": {"mask": "11QK", "window": (5, 2)},
    "explicit": {"mode": 1, "mask": "11QK"},
    "top left": {"mode": 2},
    "bottom right": {"mode": 3},
    "band": {"mode": 4, "window": (4, 1)},
}


def arguments(name, scene, dtype="FLOAT16", product="a2"):
    oracle = oracle_of(name, product)
    family, spec = oracle.rules.family, oracle.spec
    return family.completed(spec, family.inputs_of(family.call(spec.api, spec.params, {}), scene, dtype))


def built(name, args, recipe="random", product="a2"):
    return prepare(oracle_of(name, product), Case("test", f"aclnn{name}", args, recipe), 0)


def from_torch(made):
    backend = open_backend("torch", BackendOptions(made.oracle.product, "9.1.0"))
    return next(iter(backend.run([call_of(made, made.case, 0)]))).outputs


def verdict(made, outputs):
    return judge(made, Observation(status=0, outputs=outputs), Policy(), KnownDeviations([]))


def test_two_tokens_by_hand():
    """The second query scores 0 and log 3, so the values weigh a quarter and three quarters."""
    args = arguments("FlashAttentionScore", Scene("BNSD", (2,), (2,), (1, 1), 1, mask="QK"), "FLOAT")
    columns = {"query": (7, log(3)), "key": (0, 1), "value": (4, 8)}
    args |= {name: filled("FLOAT", [[[[a], [b]]]]) for name, (a, b) in columns.items()}
    outputs = built("FlashAttentionScore", args | {"attenMaskOptional": filled("BOOL", [[0, 1], [0, 0]])})
    peak, total, out = (each.values[..., 0].ravel() for each in outputs.expectation.outputs.values())
    np.testing.assert_allclose([peak, total, out], [[0, log(3)], [1, 4 / 3], [4, 7]], 1e-6)


@pytest.mark.parametrize(
    ("name", "product_name", "layouts", "maskings"),
    [
        (FUSED, "a2", "BSH BSND BNSD BNSD_BSND BSH_BNSD BSND_BNSD", MASKINGS),
        (FUSED, "a2", "TND NTD NTD_TND", ("none", "bottom right", "band")),
        ("FusedInferAttentionScoreV5", "950", "TND NTD", ("top left",)),
        ("PromptFlashAttentionV3", "a2", "BSH BSND BNSD BNSD_BSND", MASKINGS),
        ("FlashAttentionScore", "a2", "BSH SBH BSND BNSD", MASKINGS),
        ("FlashAttentionScoreGrad", "a2", "BSH SBH BSND BNSD", MASKINGS),
        ("FlashAttentionVarLenScore", "a2", "TND", MASKINGS),
        ("FlashAttentionUnpaddingScoreGrad", "a2", "TND", MASKINGS),
    ],
)
def test_every_layout_and_mask_agrees_with_scaled_dot_product_attention(name, product_name, layouts, maskings):
    for layout, masking in product(layouts.split(), maskings):
        lengths = ((9, 9), (13, 13)) if name.startswith("FlashAttentionScore") else ((9, 4), (13, 7))
        args = arguments(name, Scene(layout, *lengths, (4, 2), **MASKINGS[masking]), product=product_name)
        made = built(name, args, product=product_name)
        assert verdict(made, from_torch(made)).outcome == "pass", (layout, masking)


@pytest.mark.parametrize("name", [FUSED, "IncreFlashAttentionV4", "FlashAttentionScoreGradV3"])
def test_caches_scales_prefixes_and_sinks_agree_too(name):
    oracle = oracle_of(name)
    scenes = [each for each in oracle.rules.family.scenes.usual if each.cache or each.extras or each.mode > 4]
    valid = [scene for scene in scenes if oracle.rules.family.sample(oracle.spec, scene, "BFLOAT16")]
    assert len(valid) > 2
    for scene in valid:
        made = built(name, arguments(name, scene, "BFLOAT16"))
        assert verdict(made, from_torch(made)).outcome == "pass", scene


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16"])
def test_a_kernel_that_rounds_its_weights_passes_but_not_with_a_scale_a_tenth_off(dtype):
    made = built(FUSED, arguments(FUSED, Scene("BNSD", (40,), (300,), (2, 2), 128), dtype))
    narrow = made.inputs["query"].dtype
    query, key, value = (made.inputs[leaf].astype(np.float32) for leaf in ("query", "key[0]", "value[0]"))

    def kernel(scale):
        scores = query @ key.swapaxes(2, 3) * np.float32(scale)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        out = weights.astype(narrow).astype(np.float32) @ value / weights.sum(-1, keepdims=True)
        return verdict(made, {"attentionOut": out.astype(narrow)}).outcome

    assert [kernel(made.case.args["scaleValue"] * each) for each in (1, 1.1)] == ["pass", "fail"]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 400), st.sampled_from([-1, 1]))
def test_one_key_more_or_less_changes_the_output_grossly(queries, earlier, step):
    keys = queries + earlier
    args = arguments(FUSED, Scene("TND", (queries,), (keys,), (4, 2), mode=3, cache="BSH", block=16, spare=1))
    made = built(FUSED, args)
    if step > 0 and keys % 16 == 0:
        step = -1
    other = made.oracle.expect(
        Case("test", made.case.api, args | {"actualSeqLengthsKvOptional": (keys + step,)}, "random"), made.inputs
    )
    right, wrong = (each.outputs["attentionOut"].values.astype(float) for each in (made.expectation, other))
    assert np.abs(right - wrong).max() > 0.5


@pytest.mark.parametrize("name", OF_ATTENTION)
def test_each_modelled_defect_is_caught_below_the_nightly_level(name):
    assert score(name, OF_ATTENTION[name], "standard").caught


def test_dropout_is_not_judged():
    args = arguments("FlashAttentionScore", Scene("BNSD", (8,), (8,)))
    assert built("FlashAttentionScore", args | {"keepProb": 0.9}).expectation.unmodelled


def test_the_portable_exponential_has_27_bits():
    x = np.array([*np.linspace(-30, 0, 5001), -np.inf])
    assert np.abs(portable_exp(x) - np.exp(x)).max() < 2.0**-27


@pytest.mark.parametrize(
    ("name", "scene"),
    [
        (FUSED, Scene("TND", (150, 3), (170, 40), (4, 2), mode=3, cache="BSH", extras="lse")),
        (FUSED, Scene("BSND_BNSD", (150, 20), (150, 40), (4, 2), mode=3, spare=2)),
        ("FlashAttentionVarLenScore", Scene("TND", (150, 30), (150, 40), (2, 1), 32, mode=2)),
        ("FlashAttentionScoreGrad", Scene("SBH", (140, 140), (160, 160), (4, 2), 32, mode=3)),
        ("FlashAttentionUnpaddingScoreGrad", Scene("TND", (150, 30), (150, 40), (2, 1), 32, mask="QK")),
    ],
)
def test_a_large_call_is_judged_on_chosen_rows_of_every_output(name, scene):
    made = built(name, arguments(name, scene), "large")
    outputs = from_torch(made)
    assert verdict(made, outputs).outcome == "pass"
    for leaf, expected in made.expectation.outputs.items():
        rows, count = expected.part.rows, expected.part.answer.height
        assert len(rows) < count
        wrong = outputs[leaf].copy()
        wrong.reshape(count, -1)[rows[1], -1] += 0.5
        assert verdict(made, outputs | {leaf: wrong}).outcome == "fail", leaf
    in_full = {leaf: expected.in_full().values for leaf, expected in made.expectation.outputs.items()}
    assert verdict(made, outputs | in_full).outcome == "pass"


@pytest.mark.parametrize("recipe", ["random", "large"])
def test_an_indexer_may_list_its_keys_in_any_order_but_no_others(recipe):
    scene = Scene("TND", (150,), (200,), (8, 1), 128, mode=3).given(count=8)
    made = built("LightningIndexer", arguments("LightningIndexer", scene), recipe)
    right = from_torch(made)[leaf := "sparseIndicesOut"]
    hidden, repeated = right.copy(), right.copy()
    hidden[0, 0, 0], repeated[-1, 0, 0] = 51, right[-1, 0, 1]
    outcomes = [verdict(made, {leaf: each.copy()}).outcome for each in (right[..., ::-1], hidden, repeated)]
    assert outcomes == ["pass", "fail", "fail"]


_LENGTHS = "3:INT64 3:INT64"
_MASK, _STATISTIC = "2048,2048:INT8", "2,4,96,8:FLOAT"


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "attributes"),
    [
        (
            "FusedInferAttentionScore",
            f"12,8,128 9,128,256 9,128,256 - {_MASK} {_LENGTHS} - - - - - - - 3,20:INT32 - - -",
            "12,8,128 :FLOAT",
            {"inputLayout": "TND", "numKeyValueHeads": 2, "sparseMode": 3, "blockSize": 128},
        ),
        (
            "FusedInferAttentionScore",
            f"3,8,128 9,128,256 9,128,256 - {_MASK} {_LENGTHS} - - - - - - - 3,20:INT32",
            "3,8,128 :FLOAT",
            {"inputLayout": "TND", "numHeads": 8, "actualSeqLengthsOptional": (1, 2, 3)},
        ),
        (
            "FusedInferAttentionScore",
            f"48,8,128 48,2,128 48,2,128 - {_MASK} 1:INT64 1:INT64",
            "48,8,128 :FLOAT",
            {"inputLayout": "TND", "numHeads": 8, "actualSeqLengthsKvOptional": (48,)},
        ),
        (
            "aclnnFusedInferAttentionScoreV3_X_FusedInferAttentionScore",
            f"40,4,128 40,2,128 40,2,128 - {_MASK} {_LENGTHS}",
            "40,4,128 40,4,1:FLOAT",
            {"inputLayout": "TND", "sparseMode": 3, "softmaxLseFlag": True},
        ),
        (
            "FusedInferAttentionScore",
            "3,1,512 9,128,256 9,128,256 - - - 3:INT64 - - - - - - - 3,20:INT32",
            "3,1,512 :FLOAT",
            {"inputLayout": "BSH", "numHeads": 4, "numKeyValueHeads": 2},
        ),
        (
            "FusedInferAttentionScore",
            f"2,8,1,512 6,1,128,512 6,1,128,512 - - - 2:INT64 {'- ' * 7} 2,3:INT32 {'- ' * 9} 2,8,1,64 6,1,128,64",
            "8,2,1,512 :FLOAT",
            {"inputLayout": "BNSD_NBSD", "numHeads": 8},
        ),
        (
            "aclnnPromptFlashAttentionV3_X_PromptFlashAttention",
            "1,4,50,64 1,2,50,64 1,2,50,64 - 1,1,50,50:BOOL",
            "1,4,50,64",
            {"inputLayout": "BNSD", "numHeads": 4, "nextTokens": 0},
        ),
        (
            "aclnnFlashAttentionScore_X_FlashAttentionScore",
            "96,2,256 96,2,256 96,2,256 :DT_BF16 :UINT8 :DT_BF16 96,96:BOOL :INT64 :INT64",
            f"{_STATISTIC} {_STATISTIC} :DT_BF16 96,2,256",
            {"inputLayout": "SBH", "headNum": 4},
        ),
        (
            "aclnnFlashAttentionScoreGrad_X_FlashAttentionScoreGrad",
            f"2,96,256 2,96,128 2,96,128 2,96,256 96,96:BOOL {_STATISTIC} {_STATISTIC} :DT_BF16 2,96,256 :INT64",
            "2,96,256 2,96,128 2,96,128 :DT_BF16",
            {"inputLayout": "BSH", "headNum": 4},
        ),
        (
            "aclnnFlashAttentionVarLenScore_X_FlashAttentionScore",
            f"40,4,64 40,2,64 40,2,64 :DT_BF16 :UINT8 :DT_BF16 2048,2048:BOOL :INT64 {_LENGTHS}",
            "40,4,8:FLOAT 40,4,8:FLOAT :DT_BF16 40,4,64",
            {"inputLayout": "TND", "sparseMode": 3},
        ),
        (
            "LightningIndexer",
            "5,8,128 9,128,1,128 5,8 3:INT32 3:INT32 3,4:INT32",
            "5,1,64:INT32 :DT_BF16",
            {"sparseCount": 64, "sparseMode": 3},
        ),
        (
            "SparseFlashAttention",
            "5,2,512 4,128,1,512 4,128,1,512 5,1,32:INT32 3,4:INT32 3:INT32 3:INT32 5,2,64 4,128,1,64",
            "5,2,512",
            {"sparseBlockSize": 1, "sparseMode": 3},
        ),
    ],
)
def test_a_profiled_kernel_becomes_a_call_that_passes_on_torch(tmp_path, name, inputs, outputs, attributes):
    loaded = load(write(tmp_path / "kernel_details.csv", [row(name, inputs, outputs)]))
    assert loaded.workload.left_out == ()
    (case,) = loaded.cases
    assert {name: case.args[name] for name in attributes} == attributes
    made = prepare(oracle_of(case.api.removeprefix("aclnn")), case, 0)
    assert verdict(made, from_torch(made)).outcome == "pass"


def test_a_profiled_kernel_with_dropout_is_left_out_by_name(tmp_path):
    inputs = "2,4,96,64 2,4,96,64 2,4,96,64 :DT_BF16 9216:UINT8"
    kernel = row("aclnnFlashAttentionScore_X_FlashAttentionScore", inputs, f"{_STATISTIC} {_STATISTIC} - 2,4,96,64")
    (left_out,) = load(write(tmp_path / "kernel_details.csv", [kernel])).workload.left_out
    assert "dropout" in left_out.reason
