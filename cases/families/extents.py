"""Random extents for a family's samples."""

import re
from functools import cache
from math import prod
from random import Random
from typing import Any

from aclnn_cts.cases.model.case import Tensor, dense_strides
from aclnn_cts.cases.specs.spec import Spec

_LEAST_RESTATED = 8  # smaller numbers are axes and modes
_LONGEST = 17  # as a power of two


def random_extent(chance: Random) -> int:
    """Mostly short; of the long ones, half lie beside a power of two or a multiple of 16."""
    if chance.random() < 0.5:
        return chance.randint(1, 9)
    extent = int(2 ** chance.triangular(3, _LONGEST, 4))
    round_one = chance.choice((1 << extent.bit_length() - 1, extent // 16 * 16 + 16))
    return round_one + chance.randint(-1, 1) if chance.random() < 0.5 else extent


def with_other_extents(spec: Spec, args: dict[str, Any], chance: Random, share: float) -> dict[str, Any]:
    """Extents that were equal stay so, and 0 and 1 stay what they are, so most such calls still fit together."""

    @cache
    def other(extent: int) -> int:
        return random_extent(chance) if extent > 1 and chance.random() < share else extent

    def changed(shapes: Any) -> Any:
        if isinstance(shapes, list):
            return [changed(shape) for shape in shapes]
        if isinstance(shapes, Tensor):
            return Tensor(shapes.dtype, changed(shapes.shape))
        return tuple(map(other, shapes)) if isinstance(shapes, tuple) else shapes

    shaped = {p.name for p in spec.params if p.holds_tensors or re.search("shape|putsize", p.name.lower())}
    # An attribute may restate a tensor's shape, strides or size.
    restated = {
        fact(arg): fact(changed(arg))
        for name, arg in args.items()
        if name in shaped and type(arg) is tuple and prod(arg) > _LEAST_RESTATED
        for fact in (prod, dense_strides, tuple)
    }
    return {
        name: changed(arg) if name in shaped else restated.get(arg, arg) if type(arg) in (int, tuple) else arg
        for name, arg in args.items()
    }
