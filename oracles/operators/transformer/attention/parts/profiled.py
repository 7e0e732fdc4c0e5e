"""The calls that may have launched a profiled kernel of attention, which shows no layout, mode or length."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, stated
from aclnn_cts.cases.families.family import Unmodelled
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import LANES, Geometry, geometry_of
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import implied_by
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import invented_lengths

_WIDTHS = (128, 64, 256, 192, 512, 96, 80, 160, 72, 32, 40, 16)  # of a head, the likeliest first
_LENGTHS = ("query_lengths", "key_lengths")


def _present(slot: Tensor | None) -> Tensor | None:
    return Tensor(slot.dtype, slot.shape) if slot and slot.shape and slot.size else None


def in_their_order(roles: list[str], kernel: Kernel) -> dict[str, Any]:
    """Where the kernel has a slot for each tensor and array of the prototype, and perhaps more of a later version."""
    pairs = list(zip_longest(roles, map(_present, kernel.inputs)))
    stated(all(role or not slot for role, slot in pairs))
    return {role: slot for role, slot in pairs if slot}


def by_their_kind(roles: list[str], kernel: Kernel) -> dict[str, Any]:
    """For the kernels of training, which leave out some of the slots that are absent."""
    slots = list(filter(None, map(_present, kernel.inputs)))
    first = ("query", "key", "value", *["dy"] * ("dy" in roles))
    given = dict(zip(first, slots, strict=False))
    arrays = [slot for slot in slots if slot.dtype == "INT64"]
    for slot in (slot for slot in slots[len(first) :] if slot not in arrays):
        if slot.dtype in ("BOOL", "UINT8"):
            modelled(len(slot.shape) > 1, "dropout")
            choices = ["mask"]
        elif slot.dtype == "FLOAT" and (len(slot.shape) == 1 or ("dy" in given and slot.shape[-1] == LANES)):
            choices = ["sink"] if len(slot.shape) == 1 else ["peak", "total"]
        elif "total" in given and "out" not in given:
            choices = ["out"]
        else:
            choices = ["query_rope", "key_rope"] if given.keys() & {"mask", "out"} else ["bias"]
        free = [role for role in choices if role not in given]
        given[free[0]] = slot
    modelled(len(arrays) in (0, 2), "a prefix, or sequences that are split between cards")
    return given | dict(zip(_LENGTHS, arrays, strict=False))


def _geometries(c: Call, kernel: Kernel) -> Iterator[tuple[str, Geometry]]:
    hidden = c.query.shape[-1]
    statistics = [each for each in shaped((c.peak, *kernel.outputs)) if len(each.shape) == 4 and each.dtype == "FLOAT"]
    counts = [*(each.shape[1] for each in statistics), *(hidden // each for each in _WIDTHS), 1]
    for layout in dict.fromkeys((*c.layouts.split(), "TND")):
        for heads in dict.fromkeys(counts) if "H" in layout else [None]:
            try:
                yield (
                    layout,
                    geometry_of(c.but(layout=layout, layouts=layout, heads=heads, key_layout=None, block_size=None)),
                )
            except Unmodelled:
                raise
            except NO_VALUE:
                continue


def _masking(c: Call, g: Geometry) -> Iterator[dict[str, int]]:
    """Causal, where that can be."""
    if not c.has("mask") or (c.mask and c.mask.shape[-2:] == modes.TRIANGLE):
        yield from ({"sparse_mode": mode} for mode in (modes.BOTTOM_RIGHT, modes.TOP_LEFT))
    if c.mask and g.query.length == g.room:
        yield {"next_tokens": 0}
    yield from ({}, {"sparse_mode": modes.EXPLICIT})


def _attributes(c: Call, g: Geometry, kernel: Kernel) -> dict[str, Any]:
    rope = c.query_rope.size * g.query.width // c.query.size if c.query_rope else 0
    scales = c.antiquant_scale or c.key_antiquant_scale
    by_token = int(bool(scales) and scales.dtype == "FLOAT")
    rows = c.query.size // g.query.width
    guessed = {
        "wants_lse": any(each.dtype == "FLOAT" and each.size == rows for each in shaped(kernel.outputs[1:])),
        "count": (c.indices or shaped(kernel.outputs)[0]).shape[-1],
        "span": c.span or 1,
        "antiquant_mode": by_token * bool(c.antiquant_scale),
    } | dict.fromkeys(("key_antiquant_mode", "value_antiquant_mode"), by_token * bool(c.key_antiquant_scale))
    for role, lengths in zip(_LENGTHS, invented_lengths(g, c.running_totals), strict=True):
        if getattr(c, role) and not c.lengths_on_device:
            guessed[role] = tuple(np.resize(lengths, getattr(c, role).size).tolist())
    given = {role: value for role, value in guessed.items() if c.has(role)}
    return given | implied_by(c, (g.query.heads, g.key.heads), g.query.width + rope, g.layout, g.key.length * g.paged)


def _oddness(g: Geometry) -> tuple[bool, ...]:
    return g.layout == "NTD", g.query.width not in _WIDTHS, not g.packed and 1 < g.query.length < g.query.heads


def guessed_inputs(blank: Call, tensors: dict[str, Any], kernel: Kernel) -> Iterator[dict[str, Any]]:
    """By role, the likeliest first. Some are no valid calls."""
    tensors = tensors | {role: (tensors[role],) for role in ("key", "value") if blank.keys_in_lists}
    c = blank.but(**tensors)

    readings = sorted(_geometries(c, kernel), key=lambda reading: _oddness(reading[1]))
    # Better no call than tokens read as a batch of single heads, by a version that lacks packed sequences.
    packed = any(g.packed and g.query.width in _WIDTHS for _, g in readings)
    for layout, g in (reading for reading in readings if reading[1].packed or not packed):
        attributes = _attributes(c, g, kernel)
        yield from (tensors | attributes | masking | {"layout": layout} for masking in _masking(c, g))
