"""Where a pair is too little: a family's few probes meet all data and attributes within each dtype that models use."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from zlib import crc32

from aclnn_cts.cases.enumeration.pairwise.array import Covering
from aclnn_cts.cases.enumeration.pairwise.factors import Choice, Factors
from aclnn_cts.cases.enumeration.scalars import shortcut_values
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.model.case import Case, Scalar
from aclnn_cts.cases.model.layouts import RARE_VIEWS
from aclnn_cts.cases.model.parameters import base_type

_OF_MODELS = ("FLOAT", "FLOAT16", "BFLOAT16", "INT32", "INT64", "BOOL")
_COSTLY = 4  # so many of them, the first that are valid, take the large probes


def _probes(factors: Factors, large: bool) -> list[Choice]:
    return [Choice("probe", "", at) for at, probe in enumerate(factors.probes) if probe.large == large]


def _with_all_data(factors: Factors, dtype: str, salt: int) -> Iterator[Case]:
    """Pointwise data knows no rows, so there a probe would add nothing to the other cases."""
    probes, usable = _probes(factors, large=False), factors.usable(dtype)
    if probes and not factors.traits.family.in_pieces:
        recipes, values = [*usable[-1], *factors.row_recipes(dtype)], [f for f in usable if f[0].factor == "value"]
        pairs = product([*probes, *(choice for factor in values for choice in factor)], recipes)
        yield from Covering([probes, recipes, *values], ()).cover(pairs, partial(factors.made, dtype), salt)


def _with_all_flags(factors: Factors, dtype: str) -> Iterator[Case | None]:
    """Flags choose a kernel together, as `stable` and `descending` do."""
    names = [param.name for param in factors.attributes if base_type(param.ctype) == "bool"]
    for flags, recipe in product(product((False, True), repeat=len(names)), factors.row_recipes(dtype)):
        if len(names) > 1:
            yield factors.made(
                dtype, [recipe], Sample({**factors.probes[0].args, **dict(zip(names, flags, strict=True))})
            )


def _large(factors: Factors, dtype: str) -> Iterator[Case | None]:
    """Sums are taken of whole numbers, since a long one's tolerance would hide a term."""
    exact = [Choice("recipe", "", "whole")] * ("whole" in factors.traits.family.recipes(factors.traits))
    return (factors.made(dtype, [probe, *exact]) for probe in _probes(factors, large=True))


def _at_shortcuts(factors: Factors, dtype: str) -> Iterator[Case | None]:
    """With the scalars for which host code picks another kernel."""
    typing = factors.typing(dtype) or {}
    for param in factors.attributes if factors.traits.family.in_pieces else ():
        for value in shortcut_values(factors.hints[param.name], typing[param.name]) if param.kind == "scalar" else ():
            for probe in [probe for probe in factors.probes if not probe.large][-2:]:
                yield factors.made(dtype, (), Sample({**probe.args, param.name: Scalar(typing[param.name], value)}))


def _in_rare_views(factors: Factors, dtype: str, salt: int) -> Iterator[Case | None]:
    """Each tensor's meet each dtype. Probes, attributes and the other tensors' layouts are shared among the dtypes."""
    probes, large, usable = _probes(factors, large=False), _probes(factors, large=True), factors.usable(dtype)
    turn, count = factors.valid_dtypes.index(dtype), len(factors.valid_dtypes)
    common = {factor[0].name: factor for factor in usable if factor[0].factor == "layout"}
    views = [[*common[each[0].name], *each] for each in factors.rare_views]
    values = [factor for factor in usable if factor[0].factor == "value"]
    others = [*probes, *large, *(choice for factor in (*values, *views) for choice in factor[1:])]
    rare = [(at, view) for factor in factors.rare_views for at, view in enumerate(factor)]
    pairs = [
        (a, b) for (i, a), (j, b) in product(rare, enumerate(others)) if (i + j) % count == turn and a[:2] != b[:2]
    ]
    pairs += [(view, view) for _, view in rare]
    yield from Covering([[*probes, *large], *views, *values], (), large).cover(
        pairs, partial(factors.made, dtype), salt
    )
    # A model that keeps its tensors permuted passes all of them so.
    for view in RARE_VIEWS[:2] if dtype in _OF_MODELS else ():
        yield factors.made(dtype, [probes[0], *(choice for _, choice in rare if choice.value == view)])


def probing_cases(factors: Factors, dtype: str) -> Iterator[Case]:
    if dtype not in factors.valid_dtypes or not _probes(factors, large=False):
        return
    chosen = [each for each in _OF_MODELS if each in factors.valid_dtypes] or factors.valid_dtypes[:1]
    salt = crc32(dtype.encode())
    yield from filter(None, _in_rare_views(factors, dtype, salt))
    if dtype in chosen:
        yield from _with_all_data(factors, dtype, salt)
        yield from filter(None, _with_all_flags(factors, dtype))
        yield from filter(None, _at_shortcuts(factors, dtype))
    if dtype in chosen[:_COSTLY]:
        yield from filter(None, _large(factors, dtype))
