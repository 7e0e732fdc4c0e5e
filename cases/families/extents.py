"""Random extents for a family's samples."""

from functools import cache
from random import Random
from typing import Any

from aclnn_cts.cases.specs.spec import Spec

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
        return tuple(map(other, shapes)) if isinstance(shapes, tuple) else shapes

    shaped = {p.name for p in spec.params if p.holds_tensors or "shape" in p.name.lower()}
    return {name: changed(arg) if name in shaped else arg for name, arg in args.items()}
