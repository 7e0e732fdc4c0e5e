"""Products that are grouped along the summed axis and added to a tensor, as the gradients of experts' weights are."""

from typing import Any

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.answers import is_whole
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.grouped.matmul import along_k, finished, stacked
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import Product, group_product, torch_product
from aclnn_cts.oracles.operators.transformer.grouped.table import BY_K
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Fill, Unwidened, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions

_HELD = 1 << 23  # whole numbers, with room for the product beside them
_AXES = Axes(x="K M", weight="K N", groups="G", out="G M N")
_PAIR = 64  # elements along k that two MX scales cover


def _check(c: Call) -> Answers:
    alike(c.x, c.weight)
    need(c.transpose1 and not c.transpose2 and c.axis == BY_K, "only a transposed x that is grouped along k is taken")
    need(c.listing in (TOTALS, SIZES), "no such group list")
    (k, m), (own_k, n), (count,) = c.x.shape, c.weight.shape, c.groups.shape
    flat = c.product != "950" and not c.api.endswith("V2")
    need(k == own_k and c.out.shape in ((count, m, n), *[(count * m, n)] * flat), "the tensors do not fit together")
    need(
        c.api.endswith("V2") or (max(m, n) < 65536 and count <= 1024),
        "an axis is too long, or there are too many groups",
    )
    stated(k and c.out.size)
    return {}


def _drafts(c: Call) -> Drafts:
    def draft(count: int, k: int, m: int, n: int, listing: int = TOTALS, out: Shape = (), **more: Any) -> Draft:
        tensors = {"x": (k, m), "weight": (k, n), "groups": (count,), "out": Tensor("FLOAT", out or (count, m, n))}
        return {**tensors, "transpose1": True, "transpose2": False, "axis": BY_K, "listing": listing, **more}

    usual = [draft(4, 35, 17, 19), draft(3, 64, 16, 48, SIZES), draft(2, 7, 5, 3, out=(10, 3)), draft(1, 257, 3, 5)]
    usual += [draft(2, 19, 129, 5), draft(8, 5, 2, 257), draft(5, 300, 1, 1, SIZES)]
    usual += [draft(2, 9, 4, 4, **each) for each in ({"transpose1": False}, {"transpose2": True}, {"axis": 0})]
    return Drafts(usual, [draft(129, 515, 8, 8), draft(2, 8195, 3, 5)], [draft(8, 4099, 512, 256)])


def _onto(v: Call, found: Product) -> Any:
    total, exact = found
    exact = exact and is_whole(v.out) and max(abs(v.out).max(), abs(total.values).max()) <= _HELD
    total = total.moved(lambda each: each.reshape(v.out.shape)) + v.out
    # A kernel may add each block along k to the tensor in turn.
    total = total.through(lambda each: each, 1, len(v.x) * total.unit * abs(v.out))
    return finished(Product(total, exact), "FLOAT")


def _added(v: Call, c: Call) -> Answers:
    groups = read_groups(v.groups, v.listing, len(v.x))
    return {"out": _onto(v, stacked([along_k(v.x[rows].T, v.weight[rows], c) for _, rows in groups]))}


def _torch_added(t: Any, v: Call, c: Call) -> Answers:
    sizes = [size for _, size in torch_groups(v.groups, v.listing)]
    xs, weights = (each[: sum(sizes)].double().split(sizes) for each in (v.x, v.weight))
    return {
        "out": v.out + t.stack([x.t() @ weight for x, weight in zip(xs, weights, strict=True)]).reshape(v.out.shape)
    }


def _check_quantised(c: Call) -> Answers:
    e, by_block = _AXES.read(c), c.x.dtype != "HIFLOAT8"
    goes(by_block == (c.weight.dtype != "HIFLOAT8") and c.x_scale is not None)
    goes(c.x_scale.dtype == c.scale.dtype == ("FLOAT8_E8M0" if by_block else "FLOAT"))
    need(
        c.listing in (TOTALS, SIZES) and c.group_size == 0 and e.G <= 1024,
        "an attribute or the groups are out of range",
    )
    pairs, single = e.K // _PAIR + e.G, [(e.G,), (e.G, 1)]
    need(c.x_scale.shape in ([(pairs, e.M, 2)] if by_block else single), "the scales of x1 do not fit")
    need(c.scale.shape in ([(pairs, e.N, 2)] if by_block else [*single, (e.G, e.N)]), "the scales of x2 do not fit")
    return {}


def _quantised_drafts(c: Call) -> Drafts:
    def draft(count: int, k: int, m: int, n: int, listing: int = TOTALS, other: str = c.dtype) -> Draft:
        found, pairs = _AXES.shapes("x weight groups out", G=count, K=k, M=m, N=n), k // _PAIR + count
        if c.dtype == "HIFLOAT8":
            scales = {
                "x_scale": Tensor("FLOAT", (count, 1)[: 1 + listing]),
                "scale": Tensor("FLOAT", (count, n)[: 1 + k % 2]),
            }
        else:
            scales = {role: Tensor("FLOAT8_E8M0", (pairs, each, 2)) for role, each in (("x_scale", m), ("scale", n))}
        return found | scales | {"weight": Tensor(other, (k, n)), "listing": listing, "group_size": 0}

    usual = [
        draft(4, 135, 7, 9),
        draft(3, 64, 16, 48, SIZES),
        draft(2, 7, 5, 3, other="FLOAT8_E5M2"),
        draft(1, 257, 3, 5),
    ]
    return Drafts(
        [*usual, draft(2, 19, 129, 5), draft(2, 9, 4, 4, 2)], [draft(33, 1027, 8, 8)], [draft(8, 4099, 256, 256)]
    )


def _scales_of(v: Call, expert: int, rows: slice) -> dict[str, Any]:
    """Of one group, as GroupedMatmul has them. They are arrays or torch's tensors."""
    if v.scale.ndim < 3:
        return {"x_scale": v.x_scale[expert].reshape(1), "scale": v.scale[expert].reshape(-1)}
    first = rows.start // _PAIR + expert
    own = slice(first, first + blocks(rows.stop - rows.start, _PAIR))
    return {"x_scale": v.x_scale[own].swapaxes(0, 1), "scale": v.scale[own]}


def _quantised_added(v: Call, c: Call) -> Answers:
    def one(expert: int, rows: slice) -> Product:
        if rows.start == rows.stop:
            return along_k(v.x[rows].T, v.weight[rows], c)
        return group_product(Call(x=v.x[rows].T, weight=v.weight[rows], **_scales_of(v, expert, rows)), c)

    return {
        "out": _onto(
            v, stacked([one(*group) for group in read_groups(v.groups, v.listing, len(v.x))])._replace(exact=False)
        )
    }


def _torch_quantised_added(t: Any, v: Call, c: Call) -> Answers:
    out, start = v.out.double().clone(), 0
    for expert, size in torch_groups(v.groups, v.listing):
        rows, start = slice(start, start + size), start + size
        if size:
            out[expert] += torch_product(
                t, Call(x=v.x[rows].t(), weight=v.weight[rows], **_scales_of(v, expert, rows)), c
            )
    return {"out": out}


_ROLES = "x weight groups out transpose1 transpose2 axis"
_GROUPS: dict[str, Fill] = {"groups": lambda filling, c: group_list(filling, c.x.shape[0], c.listing)}
OPERATORS = (
    *versions(
        Unwidened("grouped matmul", _check, _drafts, _GROUPS, {"listing": TOTALS}),
        _added,
        _torch_added,
        {"GroupedMatmulAdd": _ROLES, "GroupedMatmulAddV2": f"{_ROLES} listing"},
    ),
    *versions(
        Unwidened("grouped matmul", _check_quantised, _quantised_drafts, fills(0) | _GROUPS, exact_sums=False),
        _quantised_added,
        _torch_quantised_added,
        {"QuantGroupedMatmulInplaceAdd": "x weight x_scale scale groups out listing group_size"},
    ),
)
