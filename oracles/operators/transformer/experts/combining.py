"""Each token's rows gathered from its experts, weighted and added up; and the gradients of that."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import summed
from aclnn_cts.oracles.operators.definition import Partial, torch_gradients
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.experts.order import DROPPED, added_up, torch_rows
from aclnn_cts.oracles.operators.transformer.roles.data import below, spread_over
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, in_rows, versions, within

_BY_ROW = 2  # a bit of dropPadMode; the other says that rows may be dropped
_MOST_CHOICES = 512
_SPECIAL = ("zeros", "copies", "constants")  # ranges of experts that compute nothing


def _choices(c: Call) -> int:
    return int(c.weights.shape[1] if c.weights is not None else c.k)


def _expert_count(c: Call) -> int:
    ends = [getattr(c, role)[1] + 2 for role in _SPECIAL if getattr(c, role)]
    return int(c.bias.shape[0] if c.bias else max([8, _choices(c), *ends]))


def _check_special(c: Call, tokens: int, width: int) -> None:
    ranges = sorted(getattr(c, role) for role in _SPECIAL if getattr(c, role) is not None)
    stated(all(ranges) and (c.experts or not ranges) and (c.source or not (c.copies or c.constants)))
    need(all(len(each) == 2 and 0 < each[0] < each[1] for each in ranges), "a range of experts is empty or starts at 0")
    need(all(first[1] <= second[0] for first, second in pairwise(ranges)), "ranges of experts overlap")
    need(c.source is None or c.source.shape == (tokens, width), "x does not have the output's shape")
    for table in (c.alpha1, c.alpha2, c.constant):
        stated(bool(table) == bool(c.constants))
        need(not table or table.shape == (c.constants[1] - c.constants[0], width), "a table of constants does not fit")


def _check(c: Call) -> Answers:
    alike(c.x, c.shared1, c.shared2, c.bias, c.source, c.alpha1, c.alpha2, c.constant, c.out)
    mixed = c.product == "950" or (c.x.dtype, c.weights and c.weights.dtype) == ("BFLOAT16", "FLOAT")
    alike(c.x, None if mixed and c.api != "MoeFinalizeRouting" else c.weights)
    need(c.mode in range(4) and len(c.x.shape) == 2 + c.mode % 2, "expandedX lacks the rank of its mode")
    k, width = _choices(c), c.x.shape[-1]
    need(k > 0 and (c.k <= 1 or c.k == k) and c.places.size % k == 0, "k does not fit the scales or the indices")
    tokens = c.places.size // k
    stated(c.api.endswith("V2") or (c.x.size and tokens))
    need(c.x.size and tokens and len(c.places.shape) == 1, "a tensor is empty, or the indices are no row")
    need(c.mode % 2 or c.x.shape[0] == c.places.size, "expandedX does not have a row for each index")
    need(all(each.shape == (tokens, k) for each in (c.weights, c.experts) if each), "scales or expertIdx does not fit")
    need(all(each.shape == (tokens, width) for each in (c.shared1, c.shared2) if each), "x1 or x2 does not fit")
    need((c.shared1 or not c.shared2) and (c.experts or not c.bias), "x2 comes without x1, or bias without expertIdx")
    need(not c.bias or (c.bias.shape[1:] == (width,) and c.bias.shape[0] >= k), "bias does not fit")
    stated(not c.mode % 2 or (c.x.shape[0] >= k and (not c.bias or c.bias.shape[0] == c.x.shape[0])))
    if c.product == "310p":
        need(c.mode == _BY_ROW and width % 32 == 0 and not (c.shared1 or c.experts), "the product lacks this call")
    _check_special(c, tokens, width)
    return {"out": (tokens, width)}


def _drafts(c: Call) -> Drafts:
    def draft(tokens: int, k: int, width: int, mode: int, given: str = "weights", /, **more: Any) -> Draft:
        shapes: dict[str, Shape] = {"weights": (tokens, k), "experts": (tokens, k), "bias": (9, width)}
        shapes |= dict.fromkeys(("alpha1", "alpha2", "constant"), (2, width))
        x = (9, max(tokens * k // 10, 1), width) if mode % 2 else (tokens * k, width)
        optional = {role: shapes.get(role, (tokens, width)) for role in given.split()}
        return {"x": x, "places": (tokens * k,), "mode": mode, **optional, **more}

    first, full = "weights shared1 bias experts", "weights shared1 shared2 bias experts"
    special = {"zeros": (1, 2), "copies": (3, 5), "constants": (5, 7)}
    usual = [
        draft(5, 3, 32, 0, full),
        draft(7, 2, 64, 2),
        draft(11, 2, 35, 3, "weights shared1"),
        draft(9, 4, 17, 2, f"{full} source alpha1 alpha2 constant", **special),
        draft(9, 4, 32, 0, "weights experts source", copies=(2, 4), zeros=(4, 6)),
        *(draft(6, 4, 48, mode, full) for mode in (1, 2, 3, 4)),
        *(draft(tokens, k, width, 0, first) for tokens, k, width in ((1, 8, 257), (33, 1, 1), (4, 2, 128))),
        *(draft(6, 1, 96, mode, "") for mode in (0, 1, 2)),
        draft(6, 3, 32, 2, "", k=3),
        draft(6, 3, 32, 2, k=2),
        draft(5, 8, 160, 2, weights=Tensor("FLOAT", (5, 8))),
        draft(5, 2, 32, 2, "weights shared2"),
    ]
    large = [draft(513, 2, 32, 2), draft(2, 4, 7168, 0, first)]
    return Drafts(usual, large, [draft(4099, 8, 256, 2), draft(2051, 4, 512, 0, full)])


def _places(filling: Filling, c: Call) -> Array:
    """Each row serves one slot at most. Where rows may be dropped, a quarter of the slots or more have none."""
    slots, rows = filling.chance.size, prod((c.x or c.grad_x).shape[:-1])
    if not c.mode % 2:
        return spread_over(filling.chance, max(rows, slots))
    places = spread_over(filling.chance, max(rows + slots // 4, slots))
    return np.where(places < rows, places, DROPPED)


def _by_token(v: Call, rows: int, k: int) -> Array:
    places = within(v.places, rows, "a row index", DROPPED if v.mode % 2 else 0)
    return places.reshape(-1, k) if v.mode & _BY_ROW else places.reshape(k, -1).T


def _is_in(experts: Array, span: tuple[int, int] | None) -> Array:
    return np.asarray((experts >= span[0]) & (experts < span[1]) if span else np.zeros((1, 1), bool))


def _terms(v: Call, places: Array) -> Iterator[Array]:
    rows = v.x.reshape(-1, v.x.shape[-1])
    yield from (each for each in (v.shared1, v.shared2) if each is not None)
    for at, own in enumerate(places.T):
        experts = np.zeros((1, 1)) if v.experts is None else v.experts[:, at, None]
        zero, copy, constant = (_is_in(experts, getattr(v, role)) for role in _SPECIAL)
        weight = np.where(zero, 0, 1 if v.weights is None else v.weights[:, at, None])
        yield np.where((own[:, None] < 0) | zero | copy | constant, 0, weight * rows[own])
        if v.bias is not None:
            yield weight * v.bias[within(experts[:, 0], len(v.bias), "an expert")]
        if v.copies:
            yield weight * copy * v.source
        if v.constants:
            table = (v.alpha1, v.alpha2, v.constant)
            alpha1, alpha2, value = (each.take(experts[:, 0] - v.constants[0], 0, mode="clip") for each in table)
            yield from (weight * constant * alpha1 * v.source, weight * constant * alpha2 * value)


def combined(v: Call, c: Call) -> Answers:
    places = _by_token(v, prod(v.x.shape[:-1]), _choices(c))
    # The formula does not say whether a row that was dropped still brings its bias.
    unsettled = np.asarray((places < 0).any(1, keepdims=True) & (v.bias is not None))
    return {"out": added_up(_terms(v, places))._replace(open=unsettled)}


def _many_combined(v: Call, c: Call) -> Answers:
    x = v.x.reshape(-1, v.x.shape[-1])
    places = _by_token(v, len(x), _choices(c))

    def cut(rows: Array) -> Call:
        own = {role: getattr(v, role) for role in ("shared1", "shared2", "weights", "experts", "source")}
        own = {role: each[rows] for role, each in own.items() if each is not None}
        used = places[rows].ravel()
        return changed(v, x=x[used], places=np.where(used < 0, used, np.arange(len(used))), mode=3, **own)

    return {"out": in_rows(combined, c, "out", len(places), cut)}


def torch_combined(t: Any, v: Call, c: Call) -> Answers:
    k = v.k if v.weights is None else v.weights.shape[1]
    places = v.places.reshape(-1, k) if v.mode > 1 else v.places.reshape(k, -1).T
    rows = torch_rows(t, v.x.flatten(0, -2).float(), places)
    for expert in range(*(v.copies or (0,))):
        rows = t.where((v.experts == expert)[..., None], v.source[:, None], rows)
    for at, expert in enumerate(range(*(v.constants or (0,)))):
        own = v.alpha1[at].float() * v.source + v.alpha2[at].float() * v.constant[at]
        rows = t.where((v.experts == expert)[..., None], own[:, None], rows)
    rows = rows if v.bias is None else rows + v.bias[v.experts.long()]
    rows = rows if v.weights is None else rows * v.weights[..., None]
    for expert in range(*(v.zeros or (0,))):
        rows = rows.masked_fill((v.experts == expert)[..., None], 0)
    return {"out": sum((each for each in (v.shared1, v.shared2) if each is not None), rows.sum(1))}


def _check_unpermute(c: Call) -> Answers:
    """For the gradient of the permutation too, which adds up the same rows."""
    k, (rows, width) = _choices(c), c.x.shape
    need(not c.padded and c.restored is None, "paddedMode or restoreShape is given")
    need(k > 0 and c.places.shape == (rows,) and rows % k == 0, "the indices do not fit the tokens")
    need(c.weights is None or c.weights.shape == (rows // k, k), "probs does not fit the tokens")
    need(k <= _MOST_CHOICES or c.product == "950", "there are too many experts for each token")
    stated(c.x.size and k <= _MOST_CHOICES)
    stated(c.out is None or c.out.dtype == c.x.dtype or not c.api.endswith("Grad"))
    alike(c.x, c.out)
    return {"out": (rows // k, width)}


def _unpermute_drafts(c: Call) -> Drafts:
    def draft(tokens: int, k: int, width: int, **more: Any) -> Draft:
        choices = {"k": k or 1} if c.api == "MoeTokenPermuteGrad" else {"weights": (tokens, k) if k else None}
        rows = tokens * (k or 1)
        gradient = {"grad": (tokens, width)} if c.api == "MoeTokenUnpermuteGrad" else {}
        return {"x": (rows, width), "places": (rows,), "padded": False, **choices, **gradient, **more}

    usual = [
        *(draft(5, 3, 32), draft(7, 0, 35), draft(1, 8, 257), draft(33, 1, 1), draft(3, 2, 128), draft(2, 33, 17)),
        *(draft(5, 8, 64, weights=Tensor("FLOAT", (5, 8))), draft(1, 512, 3), draft(1, 513, 3)),
        draft(5, 2, 32, padded=True),
    ]
    return Drafts(usual, [draft(513, 2, 32), draft(2, 4, 7168)], [draft(4099, 8, 256)])


def _check_unpermute_gradient(c: Call) -> Answers:
    alike(c.x, c.grad, c.grad_x)
    alike(c.weights, c.grad_weights if c.weights else None)
    stated(c.x or not c.weights)
    rows = Tensor(c.grad.dtype, (c.places.size, c.grad.shape[1]))
    need(c.x is None or c.x.shape == rows.shape, "permutedTokens does not fit")
    need(_check_unpermute(changed(c, x=rows))["out"] == c.grad.shape, "the gradient does not fit the indices")
    return {"grad_x": rows.shape, "grad_weights": c.weights or Unused((c.grad.shape[0], 1))}


def gradients(v: Call, c: Call) -> Answers:
    shape, k = c.grad_x.shape, v.places.size // len(v.grad)
    places = _by_token(v, prod(shape[:-1]), k)
    kept = places >= 0
    within(places[kept], prod(shape[:-1]), "a row index", distinct=True)
    grad_x, written = np.zeros((prod(shape[:-1]), shape[-1])), np.zeros((prod(shape[:-1]), 1), bool)
    weights = np.ones(places.shape) if v.weights is None else v.weights
    grad_x[places[kept]], written[places[kept]] = (v.grad[:, None] * weights[..., None])[kept], True
    found: dict[str, Any] = {"grad_x": Partial(grad_x.reshape(shape), ~written.reshape(*shape[:-1], 1))}
    if v.weights is not None:
        terms = [np.where(kept[..., None], v.x.reshape(grad_x.shape)[places], 0)]
        terms += [] if v.bias is None else [v.bias[within(v.experts, len(v.bias), "an expert")]]
        found["grad_weights"] = summed(np.stack(terms, -1) * v.grad[:, None, :, None], (-2, -1))
    return found


def torch_combining_gradients(t: Any, v: Call, c: Call) -> Answers:
    def forward(x: Any, weights: Any) -> Any:
        return torch_combined(t, changed(v, x=x, weights=weights), c)["out"]

    x = v.grad.new_zeros(c.grad_x.shape) if v.x is None else v.x
    weights = v.grad.new_ones(len(v.grad), len(v.places) // len(v.grad)) if v.weights is None else v.weights
    grad_x, grad_weights = torch_gradients(t, forward, v.grad, x, weights)
    return {"grad_x": grad_x, "grad_weights": None if v.weights is None else grad_weights}


_FILLS = {"places": _places, "experts": below(_expert_count)}
_V2 = "x places shared1 shared2 bias weights experts"
_V3 = f"{_V2} source alpha1 alpha2 constant mode zeros copies constants"
_UNPERMUTED = {"mode": _BY_ROW, "k": 1}
OPERATORS = (
    *versions(
        ByRole("experts", _check, _drafts, _FILLS, {"mode": 0, "k": 1}),
        combined,
        torch_combined,
        {
            "MoeFinalizeRouting": "x shared1 shared2 bias weights places experts out",
            "MoeFinalizeRoutingV2": f"{_V2} mode out",
            "MoeFinalizeRoutingV3": f"{_V3} out",
            "MoeFinalizeRoutingV4": f"{_V3} k out",
        },
        large=_many_combined,
    ),
    *versions(
        ByRole("experts", _check_unpermute, _unpermute_drafts, _FILLS, _UNPERMUTED),
        combined,
        torch_combined,
        {"MoeTokenUnpermute": "x places weights padded restored out", "MoeTokenPermuteGrad": "x places k padded out"},
        large=_many_combined,
    ),
    *versions(
        ByRole("experts", _check_unpermute_gradient, _unpermute_drafts, _FILLS, _UNPERMUTED, "grad"),
        gradients,
        torch_combining_gradients,
        {"MoeTokenUnpermuteGrad": "x grad places weights padded restored grad_x grad_weights"},
    ),
)
