"""Hand-worked calls of the operators around attention, and wrong answers that they must refuse."""

import numpy as np
import pytest

from aclnn_cts.cases.files.profiles.rebuilding import Rebuilder
from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.scoring.defects.transformer import OF_TRANSFORMERS
from aclnn_cts.scoring.modelled import cases_of, score
from tests.operators.families.calls import filled, numbers, oracle_of


def by_role(name, dtype, product="a2", recipe="random", **draft):
    oracle = oracle_of(name, product)
    args, objection = oracle.rules.family.completed(oracle.spec, draft, dtype)
    assert objection is None
    args = {name: tuple(arg) if isinstance(arg, list) else arg for name, arg in args.items()}
    return prepare(oracle, Case("test", oracle.spec.api, args, recipe), 0)


def results(*args, **draft):
    expectation = by_role(*args, **draft).expectation
    assert expectation.form == "success", expectation.why
    return [numbers(each) for each in expectation.outputs.values()]


def right_outputs(built):
    return {leaf: each.in_full().values.copy() for leaf, each in built.expectation.outputs.items()}


def outcome(built, outputs):
    return judge(built, Observation(status=0, outputs=outputs), Policy(), KnownDeviations()).outcome


def first_call(name, product):
    oracle = oracle_of(name, product)
    return prepare(oracle, next(cases_of(oracle, "smoke")), 0)


def floats(values, dtype="FLOAT"):
    return filled(dtype, values)


def indices(values, dtype="INT32"):
    return filled(dtype, values)


@pytest.mark.parametrize(("mode", "due"), [(0, [-29, -38, 13, 24]), (1, [-19, 12, -37, 34])])
def test_a_rotation_pairs_halves_or_neighbours(mode, due):
    tables = {"cos": floats([[[[1] * 4]]]), "sin": floats([[[[10] * 4]]])}
    assert results("RotaryPositionEmbedding", "FLOAT", "950", x=floats([[[[1, 2, 3, 4]]]]), mode=mode, **tables) == [
        due
    ]


@pytest.mark.parametrize(("listing", "groups"), [(0, [1, 1, 3]), (1, [1, 0, 2])])
def test_each_group_of_rows_meets_its_own_weights(listing, groups):
    x, weight = floats([[1, 2], [3, 4], [5, 6]]), floats([[[1], [1]], [[7], [7]], [[1], [-1]]])
    settings = {"groups": indices(groups, "INT64"), "listing": listing, "split": 2, "axis": 0}
    assert results("GroupedMatmulV5", "FLOAT", x=[x], weight=[weight], **settings) == [[3, -1, -1]]


def test_a_card_adds_up_only_the_rows_of_its_range():
    x, weights = floats([[1], [10], [0], [0]]), floats([[2, 3], [4, 5]])
    call = {"places": indices([3, 1, 2, 0]), "k": 2, "span": (1, 3), "padded": False}
    assert results("MoeTokenUnpermuteWithEp", "FLOAT", x=x, weights=weights, **call) == [[3, 40]]


def test_the_delta_rule_stores_a_value_under_its_key_and_then_corrects_it():
    def half(values):
        return floats(values, "BFLOAT16")

    keys = half([[[1, 0]], [[1, 0]]])
    call = {
        "v": half([[[8]], [[2]]]),
        "beta": half([[0.5], [0.5]]),
        "state": half([[[[0, 6]]]]),
        "lengths": indices([2]),
    }
    out, final = results("ChunkGatedDeltaRule", "BFLOAT16", q=half([[[1, 1]], [[1, 0]]]), k=keys, scale=2.0, **call)
    assert (out, final) == ([20, 6], [3, 6])


def test_a_causal_convolution_goes_on_from_its_state_and_leaves_its_last_tokens():
    def wide(rows):
        return floats(np.repeat(np.array(rows)[..., None], 64, -1).tolist(), "FLOAT16")

    settings = {"act": 0, "pad": -1, "run": 0, "longest": 1, "residual": 1, "block": 0, "mode": 0}
    call = {"x": wide([[3]]), "weight": wide([100, 10, 1]), "states": wide([[1, 2], [8, 9]])}
    states, out = results("FusedCausalConv1d", "FLOAT16", "950", **call, **settings)
    assert (states[::64], out[::64]) == ([2, 3, 8, 9], [126])


def test_a_feed_forward_network_gives_each_expert_its_tokens():
    def half(values):
        return floats(values, "FLOAT16")

    weights = {"weight1": half([[[1, -1]], [[2, 3]]]), "weight2": half([[[1], [10]], [[1], [10]]])}
    call = {"x": half([[2], [-2], [1]]), "groups": (2, 1), "act": "relu", "precise": 0}
    assert results("FFN", "FLOAT16", **weights, **call) == [[2, 20, 32]]


@pytest.mark.parametrize(
    ("name", "product"),
    [
        *((name, "a2") for name in ("FFNV3", "MlaPrologV3WeightNz", "ChunkGatedDeltaRule", "RecurrentGatedDeltaRule")),
        *((name, "a2") for name in ("ChunkKdaFwd", "KvRmsNormRopeCache", "NormRopeConcatBackward")),
        *((name, "950") for name in ("Compressor", "CompressorGrad", "QkvRmsNormRopeCacheWithKScale")),
        ("GroupedMatmulFinalizeRoutingV3", "950"),
    ],
)
def test_the_bounds_of_a_chain_of_steps_refuse_any_output_that_is_a_sixth_too_small(name, product):
    built = first_call(name, product)
    right = right_outputs(built)
    assert outcome(built, right) == "pass"
    for leaf, values in right.items():
        before = built.inputs[leaf].astype(np.float64) if leaf in built.inputs else np.nan
        wide = values.astype(np.float64)
        wrong = np.where(wide == before, wide, wide * 5 / 6).astype(values.dtype)
        assert outcome(built, right | {leaf: wrong}) == "fail", leaf


def test_a_packed_token_may_have_its_parts_in_any_order_but_must_hold_its_numbers():
    built = first_call("KvCompressEpilog", "950")
    [(leaf, right)], slots = right_outputs(built).items(), built.inputs["slotMapping"]
    written = np.divmod(slots[slots >= 0], right.shape[1])
    reordered, spoilt, strayed = right.copy(), right.copy(), right.copy()
    reordered[(*written, 0, slice(320))] = np.roll(right[(*written, 0, slice(320))], -128, -1)
    spoilt[(*written, 0, 200)] ^= 0x88
    strayed.reshape(-1, right.shape[-1])[min(set(range(8)) - set(slots.tolist())), 5] ^= 1
    assert [outcome(built, {leaf: each}) for each in (reordered, spoilt, strayed)] == ["pass", "fail", "fail"]


def test_one_wrong_element_of_a_large_grouped_product_is_found():
    tensors = {"x": [(300, 64)], "weight": [(8, 64, 48)], "groups": (8,)}
    built = by_role("GroupedMatmulV5", "BFLOAT16", recipe=LARGE, split=3, axis=0, listing=1, **tensors)
    right = right_outputs(built)
    assert outcome(built, right) == "pass"
    for row in (0, 77, 203, 299):
        wrong = right["out[0]"].copy()
        wrong[row, 17] += 1
        assert outcome(built, {"out[0]": wrong}) == "fail"


def test_a_stray_write_into_a_large_cache_is_found():
    tokens, cache = (2, 2, 16), (300, 4, 2, 16)
    call = {"key": tokens, "value": tokens, "key_cache": cache, "value_cache": cache, "slots": indices([5, 1100])}
    built = by_role("ScatterPaKvCache", "FLOAT16", recipe=LARGE, layout="Norm", **call)
    right = right_outputs(built)
    assert outcome(built, right) == "pass"
    right["valueCacheRef"][203, 3, 1, 7] += 1
    assert outcome(built, right) == "fail"


def test_the_rows_of_a_large_routing_must_follow_its_indices():
    call = {"x": (100, 32), "experts": (100, 4), "most": 400, "count": 8, "capacity": 0, "padded": 0}
    built = by_role("MoeInitRoutingV2", "FLOAT16", recipe=LARGE, totals=2, uncut=False, **call)
    right = right_outputs(built)
    assert outcome(built, right) == "pass"
    assert outcome(built, right | {"expandedXOut": np.roll(right["expandedXOut"], 1, 0)}) == "fail"


def test_a_profiled_grouped_product_gets_its_transposed_weights():
    def half(*shape):
        return Tensor("BFLOAT16", shape)

    absent = [Tensor("FLOAT", ())] * 5
    kernel = Kernel("GroupedMatmul", (half(32, 64), half(4, 48, 64), *absent, Tensor("INT64", (4,))), (half(32, 48),))
    oracle = oracle_of("GroupedMatmulV5")
    [weight] = Rebuilder(oracle.spec, oracle.operator.traits, "a2").rebuilt(kernel).args["weight"]
    assert (weight.shape, weight.strides) == ((4, 64, 48), (3072, 1, 64))


@pytest.mark.parametrize("name", OF_TRANSFORMERS)
def test_a_modelled_defect_is_caught_by_the_standard_level(name):
    assert score(name, OF_TRANSFORMERS[name], "standard").caught
