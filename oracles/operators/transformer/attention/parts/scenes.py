"""A call as a model would make it, from which each entry point takes the arguments that it has."""

from itertools import accumulate
from typing import Any, NamedTuple

from aclnn_cts.cases.families.described import stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import Extents, shape_in

_ROPE = 64
_SHARED = 21
_SPARE_BLOCKS = 2


class Scene(NamedTuple):
    layout: str
    queries: tuple[int, ...]  # the length of each sequence
    keys: tuple[int, ...]
    heads: tuple[int, int] = (2, 2)  # the query's and the key's
    width: int = 64
    value_width: int = 0  # unless it is the same
    mode: int = 0
    # The axes of a full mask and of the bias: B, N, Q for the queries, K for the keys, or 1.
    mask: str = ""
    bias: str = ""
    window: tuple[int, int] | None = None
    cache: str = ""  # the layout of a paged cache; or "list", with a member for each sequence
    block: int = 128
    spare: int = 0  # positions beyond the longest sequence
    selects: tuple[int, int] | None = None  # how many blocks of keys each query takes, and their size
    extras: str = ""  # of: rope, sink, lse, shared, padded, and int8 with a form of scales such as int8:1N1D
    attributes: tuple[tuple[str, Any], ...] = ()  # further arguments by role

    def given(self, **attributes: Any) -> "Scene":
        return self._replace(attributes=(*self.attributes, *attributes.items()))


class Scenes(NamedTuple):
    """An entry point runs those that it can express and that its page allows. The first few are the smoke level."""

    usual: tuple[Scene, ...]
    large: tuple[Scene, ...] = ()
    nightly: tuple[Scene, ...] = ()
    sweep: tuple[Scene, ...] = ()  # the dtypes take turns, and below the nightly level only a few are run


def _lengths(c: Call, own: tuple[int, ...], packed: bool, due: bool) -> Any:
    lengths = tuple(accumulate(own)) if packed and c.running_totals else own
    return None if not (packed or due) else Tensor("INT32", (len(own),)) if c.lengths_on_device else lengths


def _scales(dtype: str, form: str, axes: dict[str, int]) -> dict[str, Any]:
    """Those of the key and of the value are one tensor if the form starts with 2."""
    by_token = "K" in form
    scales = Tensor("FLOAT" if by_token else dtype, tuple(axes[axis] for axis in form))
    if form[0] == "2":
        return {"antiquant_scale": scales, "antiquant_mode": int(by_token)}
    modes = dict.fromkeys(("key_antiquant_mode", "value_antiquant_mode"), int(by_token))
    return dict.fromkeys(("key_antiquant_scale", "value_antiquant_scale"), scales) | modes


def implied_by(c: Call, heads: tuple[int, int], width: int, layout: str, block: int) -> dict[str, Any]:
    """The attributes that follow from the shapes, as far as the entry point has them. `block` is 0 without pages."""
    implied = {
        "heads": heads[0],
        "key_heads": 0 if c.product == "310p" and heads[0] == heads[1] else heads[1],
        "scale": float(f"{width**-0.5:.3g}"),
        "key_layout": "PA_BSND" if block else layout,
        "block_size": block,
    }
    return {role: value for role, value in implied.items() if c.has(role)}


def arguments_of(c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
    """By role, the inputs that the scene needs. `c` holds the usual attributes of the entry point."""
    layout, (heads, key_heads), batch = scene.layout.partition("_")[0], scene.heads, len(scene.queries)
    extras = dict(word.partition(":")[::2] for word in scene.extras.split())
    packed, paged, listed = "T" in layout, scene.cache not in ("", "list"), scene.cache == "list"
    stated(c.keys_in_lists or not listed)
    rows, room = max(scene.queries), max(scene.keys) + scene.spare
    rows += scene.spare * (rows > 1 and not packed)
    query = Extents(*((1, sum(scene.queries)) if packed else (batch, rows)), heads, scene.width)
    key = Extents(*((1, sum(scene.keys)) if packed else (batch, room)), key_heads, scene.width)
    given: dict[str, Any] = {"layout": scene.layout}
    if paged:
        blocks = sum(-(-length // scene.block) for length in scene.keys) + _SPARE_BLOCKS
        key, room = key._replace(batch=blocks, length=scene.block), -(-room // scene.block) * scene.block
        given["table"] = Tensor("INT32", (batch, room // scene.block))

    def as_key(width: int, extents: Extents = key) -> Shape:
        return shape_in(scene.cache if paged else layout, extents._replace(width=width))

    given["query"] = Tensor(dtype, shape_in(layout, query))
    stored = [key._replace(batch=1, length=length) for length in scene.keys] if listed else [key]
    for role, width in (("key", scene.width), ("value", scene.value_width or scene.width)):
        tensors = [Tensor("INT8" if "int8" in extras else dtype, as_key(width, each)) for each in stored]
        given[role] = tuple(tensors) if listed or c.keys_in_lists else tensors[0]
        if "shared" in extras:
            given[f"{role}_shared_prefix"] = Tensor(dtype, as_key(width, key._replace(batch=1, length=_SHARED + 3)))
            given["actual_shared_prefix_len"] = (_SHARED,)
    given["query_lengths"] = _lengths(c, scene.queries, packed, min(scene.queries) < rows)
    given["key_lengths"] = _lengths(c, scene.keys, packed and not paged, paged or min(scene.keys) < room * (not listed))
    axes = {"B": batch, "N": heads, "Q": rows, "K": room + _SHARED * ("shared" in extras), "1": 1, "2": 2}
    if scene.mask:
        given["mask"] = Tensor("BOOL", tuple(axes[axis] for axis in scene.mask))
    elif scene.mode and c.has("mask"):
        given["mask"] = Tensor("BOOL", modes.PREFIX_TRIANGLE if scene.mode > modes.PREFIX else modes.TRIANGLE)
    if scene.bias:
        given["bias"] = Tensor(dtype, tuple(axes[axis] for axis in scene.bias))
    if scene.window:
        given["pre_tokens"], given["next_tokens"] = scene.window
    if scene.selects:
        tokens = (batch,) if c.indices_by_sequence else query[packed:2]
        given["indices"] = Tensor("INT32", (*tokens, key_heads, scene.selects[0]))
        given |= {role: value for role, value in zip(("count", "span"), scene.selects, strict=True) if c.has(role)}
    if "rope" in extras:
        given["query_rope"] = Tensor(dtype, shape_in(layout, query._replace(width=_ROPE)))
        given["key_rope"] = Tensor(dtype, as_key(_ROPE))
    if "sink" in extras:
        given["sink"] = Tensor(c.sink_dtype or dtype, (heads,))
    if "padded" in extras:
        given |= dict.fromkeys(("kv_padding_size", *["query_padding_size"] * (rows > 1)), Tensor("INT64", (1,)))
    if "int8" in extras:
        given |= _scales(dtype, extras["int8"], axes | {"N": key_heads, "D": scene.width, "H": key_heads * scene.width})
    if "lse" in extras:
        given["wants_lse"] = True
    width = scene.width + _ROPE * ("rope" in extras)
    given |= implied_by(c, scene.heads, width, layout, scene.block * paged) | {"sparse_mode": scene.mode}
    return given | dict(scene.attributes)
