"""Products that are grouped along the summed axis and added to a tensor, as the gradients of experts' weights are."""

from typing import Any

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.answers import is_whole
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.grouped.matmul import along_k, finished, stacked
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import Product
from aclnn_cts.oracles.operators.transformer.grouped.table import BY_K
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened, alike
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions

_HELD = 1 << 23  # whole numbers, with room for the product beside them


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


def _added(v: Call, c: Call) -> Answers:
    groups = read_groups(v.groups, v.listing, len(v.x))
    total, exact = stacked([along_k(v.x[rows].T, v.weight[rows], c) for _, rows in groups])
    exact = exact and is_whole(v.out) and max(abs(v.out).max(), abs(total.values).max()) <= _HELD
    total = total.moved(lambda each: each.reshape(v.out.shape)) + v.out
    # A kernel may add each block along k to the tensor in turn.
    total = total.through(lambda each: each, 1, len(v.x) * total.unit * abs(v.out))
    return {"out": finished(Product(total, exact), "FLOAT")}


def _torch_added(t: Any, v: Call, c: Call) -> Answers:
    sizes = [size for _, size in torch_groups(v.groups, v.listing)]
    xs, weights = (each[: sum(sizes)].double().split(sizes) for each in (v.x, v.weight))
    return {
        "out": v.out + t.stack([x.t() @ weight for x, weight in zip(xs, weights, strict=True)]).reshape(v.out.shape)
    }


_ROLES = "x weight groups out transpose1 transpose2 axis"
OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        _check,
        _drafts,
        {"groups": lambda filling, c: group_list(filling, c.x.shape[0], c.listing)},
        {"listing": TOTALS},
    ),
    _added,
    _torch_added,
    {"GroupedMatmulAdd": _ROLES, "GroupedMatmulAddV2": f"{_ROLES} listing"},
)
