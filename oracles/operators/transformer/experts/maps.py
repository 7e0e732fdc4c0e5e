"""Permutations that go by a map of which token goes to which expert, and their gradients.

Rows are sorted by expert. Without padding an index names a row for each slot; with it, a token for each row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Positions, Sum, confirm, is_whole, summed
from aclnn_cts.oracles.operators.definition import LeftOpen, Partial, torch_gradients
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Chosen, versions, within

_MOST_CHOICES = 512
_PERMUTE, _UNPERMUTE = "MoeTokenPermuteWithRoutingMap", "MoeTokenUnpermuteWithRoutingMap"


def _extents(c: Call) -> tuple[int, int, int]:
    """Tokens, experts (0 where the call does not say) and rows."""
    count = c.map.shape[1] if c.map else c.count or 0
    if c.api == _PERMUTE:
        step = count if c.padded else c.x.shape[0]
        return c.x.shape[0], count, c.most // step * step
    tokens = c.grad.shape[0] if c.grad else c.tokens or (c.map.shape if c.map else c.restored)[0]
    return tokens, count, (c.order if c.grad else c.places).size


def _check_extents(c: Call, lead: Tensor, weights: Tensor | None) -> tuple[int, int, int]:
    alike(lead, None if weights and (lead.dtype, weights.dtype) == ("BFLOAT16", "FLOAT") else weights)
    stated(lead.size and c.restored != ())
    tokens, count, rows = _extents(c)
    need(all(each.shape == (tokens, count) for each in (c.map, c.weights) if each), "the map or probs does not fit")
    need(c.restored in (None, (tokens, lead.shape[1])), "restoreShape does not fit")
    need(rows % ((count or 1) if c.padded else tokens) == 0, "the rows do not divide up evenly")
    stated(0 < rows <= tokens * (count or rows) and (c.padded or rows < _MOST_CHOICES * tokens))
    return tokens, count, rows


def _check_permute(c: Call) -> Answers:
    alike(c.x, c.out)
    need(0 <= c.most <= c.map.size, "numOutTokens is out of range")
    rows = _check_extents(c, c.x, c.weights)[2]
    return {"out": (rows, c.x.shape[1]), "sorted": c.weights and Tensor(c.weights.dtype, (rows,)), "places": (rows,)}


def _check_unpermute(c: Call) -> Answers:
    stated(bool(c.map) == bool(c.weights) and (c.out is None or c.out.dtype == c.x.dtype))
    tokens, _, rows = _check_extents(c, c.x, c.weights)
    need(c.places.shape == c.x.shape[:1], "the indices do not fit the tokens")
    weights = Tensor(c.weights.dtype, (rows,)) if c.weights else Unused((rows,))
    return {"out": (tokens, c.x.shape[1]), "order": (rows,), "owners": (rows,), "sorted": weights}


def _check_permute_gradient(c: Call) -> Answers:
    stated(
        (c.map or c.padded or not c.sorted) and c.tokens > 0 < c.count and (c.out is None or c.out.dtype == c.x.dtype)
    )
    tokens, count, _ = _check_extents(c, c.x, c.sorted)
    need(all(each.shape == c.x.shape[:1] for each in (c.places, c.sorted) if each), "an input does not fit the tokens")
    need(count == c.count, "the map does not have a column for each expert")
    return {"out": (tokens, c.x.shape[1]), "grad_weights": c.sorted and Tensor(c.sorted.dtype, (tokens, count))}


def _check_unpermute_gradient(c: Call) -> Answers:
    alike(c.grad, c.x, c.out)
    need(not c.weights or (c.map and c.x), "probs comes without the map or the tokens")
    stated(c.weights or not (c.map or c.x))
    shape = _check_extents(c, c.grad, c.weights)[2], c.grad.shape[1]
    need(c.order.shape == c.owners.shape == shape[:1] and (not c.x or c.x.shape == shape), "the rows do not fit")
    return {"out": shape, "grad_weights": c.weights}


def _drafts(c: Call) -> Drafts:
    def draft(tokens: int, count: int, each: int, width: int, padded: bool = False, dtype: str = c.dtype) -> Draft:
        """`each` counts the rows of an expert, or without padding those of a token. `dtype` is that of probs."""
        rows, grid = each * (count if padded else tokens), (tokens, count)
        weighted = {"map": grid, "weights": Tensor(dtype, grid)} if dtype else {}
        sorted_rows = {"x": (rows, width), "places": (rows,), "padded": padded}
        if c.api == _PERMUTE:
            return {"x": (tokens, width), "map": grid, **weighted, "most": rows, "padded": padded}
        if c.api == _UNPERMUTE:
            return {**sorted_rows, **weighted, "restored": (tokens, width)}
        if c.api.startswith(_PERMUTE):
            weights = Tensor(dtype, (rows,)) if dtype else None
            return {**sorted_rows, "sorted": weights, "map": grid, "count": count, "tokens": tokens}
        indices = {"order": (rows,), "owners": (rows,), "padded": padded, "restored": (tokens, width)}
        return {"grad": (tokens, width), "x": (rows, width) if dtype else None, **indices, **weighted}

    usual = [draft(7, 5, 3, 32), draft(9, 4, 3, 35, True), draft(6, 8, 2, 17, dtype="")]
    usual += [draft(6, 3, 5, 64, True, ""), draft(1, 33, 8, 257), draft(33, 2, 1, 1), draft(5, 2, 5, 16, True)]
    usual += [draft(5, 8, 2, 48, padded, "FLOAT") for padded in (False, True)]
    return Drafts(usual, [draft(513, 16, 2, 16), draft(3, 4, 2, 7168, True)], [draft(4099, 64, 8, 256)])


def _made(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    """A map, and the indices that the permutation gives for it."""
    tokens, count, rows = _extents(c)
    count = count or next(each for each in range(-(-rows // tokens), rows + 1) if rows % each == 0)
    chance = noise.unit(tokens * count, seed).reshape(tokens, count)
    map = chance.argsort(1).argsort(1) < max(rows // tokens, 1)
    map = keep("map", map) != 0 if c.map else map
    owners = np.argsort(~map.T, 1, kind="stable")[:, : rows // count].ravel() if c.padded else np.nonzero(map.T)[1]
    order = np.argsort(owners, kind="stable")
    if c.grad:
        keep("order", order)
        keep("owners", owners[order])
    elif c.api != _PERMUTE:
        keep("places", owners if c.padded else order)


def _cells(v: Call, c: Call, owners: Array | None) -> tuple[Array, Array]:
    """The token and the expert of each row. With padding, the `owners` are the former."""
    _, count, rows = _extents(c)
    if v.padded and owners is not None:
        return owners, np.arange(rows) // (rows // count)
    if not np.isin(v.map, (0, 1)).all():
        raise LeftOpen("the map holds more than 0 and 1")
    modelled((v.map.sum(1) == rows // len(v.map)).all(), "tokens with fewer experts than the others")
    experts, tokens = np.nonzero(v.map.T)
    return tokens, experts


def _permuted(v: Call, c: Call) -> Answers | Chosen:
    def answers(owners: Array | None) -> Answers:
        tokens, experts = _cells(v, c, owners)
        places = tokens if v.padded else Positions(np.argsort(tokens, kind="stable"), tokens, 0)
        weights = None if v.weights is None else Partial(v.weights[tokens, experts], exact=True)
        return {"out": Partial(v.x[tokens], exact=True), "sorted": weights, "places": places}

    if not v.padded:
        return answers(None)
    first = Positions(np.argsort(v.map.T == 0, 1, kind="stable")[:, : v.most // v.map.shape[1]], v.map.T, 1)

    def read(seen: Call) -> Array:
        confirm(
            first.allows(seen.places.reshape(first.values.shape)), "an expert's tokens do not come first, or repeat"
        )
        return np.asarray(seen.places)

    return Chosen(first.values.ravel(), answers, read)


def _added(v: Call, c: Call, rows: Array) -> Sum:
    """The rows of each token."""
    tokens = _extents(c)[0]
    places = within(v.places, tokens, "a token") if v.padded else within(v.places, len(rows), "a row", -1)
    owners = places if v.padded else np.flatnonzero(places >= 0) // (len(rows) // tokens)
    terms = rows if v.padded else rows[places[places >= 0]]
    total, size = np.zeros((2, tokens, rows.shape[1]))
    np.add.at(total, owners, terms)
    np.add.at(size, owners, np.abs(terms))
    return Sum(total, size, np.bincount(owners, minlength=tokens)[:, None] + 1, is_whole(terms))


def _unpermuted(v: Call, c: Call) -> Answers:
    """Without padding, the page does not say what the two outputs of indices hold."""
    found: dict[str, Any] = {}
    owners = within(v.places, _extents(c)[0], "a token") if v.padded else None
    if owners is not None:
        found = {"order": Positions(np.argsort(owners, kind="stable"), owners, 0), "owners": np.sort(owners)}
    if v.weights is None:
        return {**found, "out": _added(v, c, v.x)}
    weights = v.weights[_cells(v, c, owners)]
    return {**found, "out": _added(v, c, v.x * weights[:, None]), "sorted": Partial(weights, exact=True)}


def _in_cells(values: Array, cells: tuple[Array, Array], c: Call) -> Array:
    grid = np.zeros(c.grad_weights.shape)
    within(np.ravel_multi_index(cells, grid.shape), grid.size, "a token of an expert", distinct=True)
    grid[cells] = values
    return grid


def _permute_gradients(v: Call, c: Call) -> Answers:
    out = _added(v, c, v.x)
    weights = None if v.sorted is None else Partial(_in_cells(v.sorted, _cells(v, c, v.places), c), exact=True)
    return {"out": out, "grad_weights": weights}


def _unpermute_gradients(v: Call, c: Call) -> Answers:
    order = within(v.order, len(v.order), "a row", distinct=True)
    owners = within(v.owners, len(v.grad), "a token")[np.argsort(order)]
    if v.weights is None:
        return {"out": Partial(v.grad[owners], exact=True)}
    cells, total = _cells(v, c, owners), summed(v.grad[owners] * v.x, (1,))
    values, size = (_in_cells(each[:, 0], cells, c) for each in total[:2])
    return {
        "out": v.grad[owners] * v.weights[cells][:, None],
        "grad_weights": Sum(values, size, total.length, total.whole),
    }


def _torch_sorted(t: Any, weights: Any, v: Call, owners: Any) -> Any:
    if v.padded:
        return weights.t().gather(1, owners.long().reshape(weights.shape[1], -1)).flatten()
    return weights.t().masked_select(v.map.t().bool())


def _torch_permuted(t: Any, v: Call, c: Call) -> Answers:
    map = v.map.t().bool()
    owners = t.arange(len(v.x)).expand(map.shape).masked_select(map)
    if v.padded:
        owners = map.int().argsort(dim=-1, descending=True, stable=True)[:, : v.most // len(map)].flatten()
    weights = None if v.weights is None else _torch_sorted(t, v.weights, v, owners)
    return {"out": v.x.index_select(0, owners), "sorted": weights, "places": owners if v.padded else owners.argsort()}


def _torch_added(t: Any, rows: Any, v: Call, tokens: int) -> Any:
    if v.padded:
        return t.zeros(tokens, rows.shape[1]).index_add(0, v.places.long(), rows.float())
    return (rows.float()[v.places.long()] * (v.places >= 0)[:, None]).unflatten(0, (tokens, -1)).sum(1)


def _torch_unpermuted(t: Any, v: Call, c: Call) -> Answers:
    weights = None if v.weights is None else _torch_sorted(t, v.weights, v, v.places)
    out = _torch_added(t, v.x if weights is None else v.x.float() * weights[:, None], v, c.out.shape[0])
    owners, order = v.places.sort()
    return {"out": out, "order": order, "owners": owners, "sorted": weights}


def _torch_permute_gradients(t: Any, v: Call, c: Call) -> Answers:
    found = {"out": _torch_added(t, v.x, v, v.tokens)}
    if v.sorted is not None:
        grid = t.zeros(v.tokens, v.count)
        (found["grad_weights"],) = torch_gradients(t, lambda each: _torch_sorted(t, each, v, v.places), v.sorted, grid)
    return found


def _torch_unpermute_gradients(t: Any, v: Call, c: Call) -> Answers:
    owners = t.empty_like(v.owners).index_put((v.order.long(),), v.owners).long()
    if v.weights is None:
        return {"out": v.grad[owners]}

    def forward(x: Any, weights: Any) -> Any:
        return t.zeros(v.grad.shape).index_add(0, owners, x * _torch_sorted(t, weights, v, owners)[:, None])

    return dict(zip(("out", "grad_weights"), torch_gradients(t, forward, v.grad, v.x, v.weights), strict=True))


OPERATORS = (
    *versions(
        ByRole("experts", _check_permute, _drafts, made=_made),
        _permuted,
        _torch_permuted,
        {_PERMUTE: "x map weights most padded out sorted places"},
    ),
    *versions(
        ByRole("experts", _check_unpermute, _drafts, made=_made),
        _unpermuted,
        _torch_unpermuted,
        {_UNPERMUTE: "x places map weights padded restored out order owners sorted"},
    ),
    *versions(
        ByRole("experts", _check_permute_gradient, _drafts, made=_made),
        _permute_gradients,
        _torch_permute_gradients,
        {f"{_PERMUTE}Grad": "x sorted places map count tokens padded out grad_weights"},
    ),
    *versions(
        ByRole("experts", _check_unpermute_gradient, _drafts, lead="grad", made=_made),
        _unpermute_gradients,
        _torch_unpermute_gradients,
        {f"{_UNPERMUTE}Grad": "grad order owners map x weights padded restored out grad_weights"},
    ),
)
