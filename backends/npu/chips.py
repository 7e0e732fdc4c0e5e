"""What the adapter must know about each family of chips."""

import re
from typing import NamedTuple

from aclnn_cts.backends.npu.wire import BLOCK

# Whole names: Ascend910B is a first-generation chip, Ascend910B1 an A2.
_SOC_PATTERNS = {
    "910": r"Ascend910(A|B|ProA|ProB|PremiumA)",
    "a2": r"Ascend910B\d.*",
    "a3": r"Ascend910_93.*",
    "310p": r"Ascend310P.*",
    "310b": r"Ascend310B.*",
    "950": r"(Ascend950|Ascend910_95).*",
}
WITHOUT_INF_NAN = ("910", "310p", "310b")


class Padding(NamedTuple):
    spare: int  # bytes that aclrtMalloc adds to a size rounded up to whole blocks
    zeroed: bool  # an atomic add over junk can fault these chips


def product_of(soc: str) -> str | None:
    return next((product for product, pattern in _SOC_PATTERNS.items() if re.fullmatch(pattern, soc)), None)


def padding_of(product: str) -> Padding:
    return Padding(0 if product == "950" else BLOCK, product in ("910", "310p"))


def saturates(product: str, overflow_mode: str) -> bool:
    return product in WITHOUT_INF_NAN or overflow_mode == "saturation"
