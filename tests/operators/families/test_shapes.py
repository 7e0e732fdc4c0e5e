"""The families' output shapes against numpy's and torch's, and their samples against their own rules."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.specs.releases import bundled_releases
from aclnn_cts.oracles.operators import traits_of
from tests.operators.bundle import is_repeated
from tests.operators.families.calls import oracle_of

shapes = array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=3)
axes = st.integers(-5, 4)
# On some product the notes or the constraints take back the FLOAT that the parameter table lists.
FLOAT_ONLY_IN_THE_TABLE = re.compile(
    r"aclnn(ConvertWeightToINT4Pack|NpuFormatCast|MatmulWeightNz|FlashAttentionUnpaddingScoreGradV3|GroupedMatmul(V.)?)"
)
# No page says how their weights are compressed, so only a case file can give a valid call.
COMPRESSED = ("aclnnMatmulCompress", "aclnnMatmulCompressDequant")


def of(shape):
    return Tensor("FLOAT", shape)


def due(name, *inputs):
    """The first output's shape; None where the inputs do not fit."""
    oracle = oracle_of(name)
    found = oracle.rules.output_shapes(dict(zip((param.name for param in oracle.spec.inputs), inputs, strict=True)))
    return found and found[oracle.rules.output]


def shape_of(function, *arguments, **options):
    try:
        return tuple(function(*arguments, **options).shape)
    except (ValueError, IndexError, RuntimeError):
        return None


@given(shapes, st.lists(axes, min_size=1, max_size=3), st.booleans())
def test_reductions(shape, dims, keep):
    dims = tuple({dim % len(shape): dim for dim in dims}.values())
    assert due("ReduceSum", of(shape), dims, keep, "FLOAT") == shape_of(np.sum, np.ones(shape), dims, keepdims=keep)


@given(shapes, shapes)
def test_products(left, right):
    true = shape_of(np.matmul, np.ones(left), np.ones(right))
    assert due("Matmul", of(left), of(right), 0) == ((1,) if true == () else true)  # the page has no out of rank 0


@given(
    st.lists(array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=2), min_size=1, max_size=3), st.integers(-3, 2)
)
def test_joins_and_sums_of_lists(members, axis):
    tensors, arrays = tuple(map(of, members)), list(map(np.ones, members))
    assert due("Cat", tensors, axis) == shape_of(np.concatenate, arrays, axis)
    assert due("Sum", tensors) == shape_of(sum, arrays)


@given(shapes, axes, st.integers(-1, 4), st.booleans())
def test_selections(shape, axis, k, keep):
    torch = pytest.importorskip("torch")
    x = torch.ones(shape)
    assert due("Topk", of(shape), k, axis, True, True) == shape_of(lambda: x.topk(k, axis).values)
    if x.numel() and k > 0:
        assert due("Kthvalue", of(shape), k, axis, keep) == shape_of(lambda: x.kthvalue(k, axis, keep).values)
        index = torch.zeros(k, dtype=torch.long)
        assert due("IndexSelect", of(shape), axis, Tensor("INT64", (k,))) == shape_of(x.index_select, axis, index)
    assert due("Nonzero", of(shape)) == shape_of(x.nonzero)


@given(array_shapes(max_dims=3, max_side=2), array_shapes(max_dims=2, max_side=2))
def test_the_statistics_of_a_norm(shape, trailing):
    torch, oracle = pytest.importorskip("torch"), oracle_of("LayerNorm")
    found = oracle.rules.output_shapes(
        dict.fromkeys(oracle.spec.by_name) | {"input": of(shape), "normalizedShape": trailing}
    )
    true = shape_of(lambda: torch.native_layer_norm(torch.ones(shape), trailing, None, None, 1e-5)[1])
    assert (found and found["meanOutOptional"]) == true


@pytest.mark.parametrize("release", bundled_releases())
def test_every_everyday_call_is_valid_on_every_product_that_the_page_ticks(release):
    lacking = []
    for api, spec in load_documents(release).specs.items():
        assert traits_of(api).family.misfit(spec) == "", api
        for product in () if isinstance(traits_of(api).family, Pointwise) else spec.supported:
            if api in COMPRESSED or is_repeated(spec, release, product):
                continue
            calls = Assembler(spec, traits_of(api), product)
            dtypes = ["FLOAT"] if "FLOAT" in calls.listed[calls.lead.name] else calls.valid_dtypes
            if FLOAT_ONLY_IN_THE_TABLE.fullmatch(api):
                dtypes = [dtype for dtype in calls.valid_dtypes if dtype != "FLOAT"]
            typing = calls.typing(dtypes[0]) if dtypes else None
            if typing is None or calls.rules.check(calls.case(calls.everyday(typing)).resolved()).broken:
                lacking.append((api, product))
    assert lacking == []


def test_positions_stay_integers_where_a_page_lists_every_dtype_for_them():
    calls = Assembler(load_documents("8.5.0").specs["aclnnMaxDim"], traits_of("aclnnMaxDim"), "a2")
    assert calls.typing("FLOAT") == {"self": "FLOAT", "out": "FLOAT", "indices": "INT64"}
