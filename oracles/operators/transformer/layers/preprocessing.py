"""MlaPreprocess. Its formulas leave out the offsets, a product and a norm, so only its contract is judged."""

from collections.abc import Callable
from math import prod
from typing import Any

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Alias, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.packing import bits_of
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import between, distinct, over_range, repeating
from aclnn_cts.oracles.operators.transformer.roles.family import EVERYWHERE, ByRole, Draft, Drafts, Fill, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, contracts

_AXES = Axes(x="T H", gamma0="H", beta0="H", down="W H", down_scale="W", down_bias="W", gamma1="Q", beta1="Q", up="U Q")
_AXES |= {"up_scale": "U", "up_bias": "U", "gamma2": "512", "cos": "T 64", "sin": "T 64", "uk": "N D 512", "slots": "T"}
_AXES |= {
    "kv_cache": "C L 1 512",
    "kr_cache": "C L 1 64",
    **dict.fromkeys(("scale0", "offset0", "scale1", "offset1"), "1"),
}
_RESERVED = {"q_width": 1536, "q_rope": 64, "k_rope": 64, "q_turn": 2, "k_turn": 2, "quantising": 0, "splits": 1}
_RESERVED |= dict.fromkeys(("transpose1", "transpose2", "transpose3"), True)
_SEPARATE, _BLOCKS, _BLOCK = 1, 192, 128


def _check(c: Call) -> Answers:
    need(c.layout in range(4), "no cache mode has this number")
    modelled(c.layout == _SEPARATE and c.down.dtype == c.up.dtype == "INT8", "joined or tiled caches, or float weights")
    e, same = _AXES.read(c), (c.gamma0, c.beta0, c.scale0, c.gamma1, c.beta1, c.scale1, c.gamma2, c.cos, c.sin, c.uk)
    alike(c.x, c.kv_cache, c.kr_cache, c.out, c.rope_out)
    goes(c.down_scale.dtype == c.up_scale.dtype == ("INT64" if c.x.dtype == "FLOAT16" else "FLOAT"))
    need(e.T <= 256 and 2048 <= e.H <= 10240 and e.H % 256 == 0, "input is too long, or its width is not taken")
    need(
        e.W == e.Q + 576 and e.U == e.N * (e.D + 64) and e.N <= 128 and e.D <= 256 and e.D % 16 == 0,
        "a weight does not fit",
    )
    need(bool(c.cos) == bool(c.sin), "only one of cos and sin is given")
    stated(
        all(getattr(c, role) == value for role, value in _RESERVED.items())
        and (e.Q, e.C, e.L) == (1536, _BLOCKS, _BLOCK)
    )
    stated(all(each.dtype == c.x.dtype for each in same if each) and c.kr_cache and not (c.kv_scale or c.out_scale))
    stated(c.down.tiled and c.up.tiled and c.shown in (None, True))
    heads = {"out": (e.T, e.N, 512), "rope_out": (e.T, e.N, 64), "down_out": (e.T, e.Q)}
    return heads | {"kv_out": c.kv_cache, "kr_out": c.kr_cache}


def _drafts(c: Call) -> Drafts:
    def draft(tokens: int, heads: int, hidden: int = 2048, **more: Any) -> Draft:
        found = _AXES.shapes(
            " ".join(_AXES), T=tokens, H=hidden, W=2112, Q=1536, U=192 * heads, N=heads, D=128, C=_BLOCKS, L=_BLOCK
        )
        for role in ("down", "up"):
            found[role] = Tensor("INT8", laid("nz", *found[role]))
            found[f"{role}_scale"] = Tensor("INT64" if c.dtype == "FLOAT16" else "FLOAT", found[f"{role}_scale"])
        settings = {"eps": 1e-5, "layout": _SEPARATE, "normed": True, "shown": c.api.endswith("V2") or None}
        return found | _RESERVED | settings | {"kv_out": Alias("kvCache"), "kr_out": Alias("kvCacheRope")} | more

    return Drafts([draft(3, 1), draft(17, 2, normed=False, cos=None, sin=None)], [], [draft(32, 32, 7168)])


def _make_large_tensors(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    for at, role in enumerate(("down", "up", "kv_cache", "kr_cache")):
        keep(role, repeating(getattr(c, role), seed + at))


def _product_scales(filling: Filling, c: Call) -> Array:
    scales = (1 + filling.chance) / 2**17
    return bits_of(scales) if c.down_scale.dtype == "INT64" else scales


_FILLS: dict[str, Fill] = {
    "slots": distinct(lambda c: prod(c.kv_cache.shape[:2])),
    **dict.fromkeys(("scale0", "scale1"), between(0.5, 2)),
    **dict.fromkeys(("down_scale", "up_scale"), _product_scales),
    **dict.fromkeys(("down_bias", "up_bias"), over_range),
}
_INPUTS = (
    "x gamma0 beta0 scale0 offset0 down down_scale down_bias gamma1 beta1 scale1 offset1 up up_scale up_bias gamma2 "
    "cos sin uk kv_cache kr_cache slots kv_scale out_scale q_width q_rope k_rope eps q_turn k_turn "
    "transpose1 transpose2 transpose3 layout quantising normed splits"
)
_OUTPUTS = "out kv_out rope_out kr_out"
OPERATORS = contracts(
    ByRole("layer", _check, _drafts, _FILLS, made=_make_large_tensors, heavy_on=EVERYWHERE, exact_sums=False),
    {"MlaPreprocess": f"{_INPUTS} {_OUTPUTS}", "MlaPreprocessV2": f"{_INPUTS} shown {_OUTPUTS} down_out"},
)
