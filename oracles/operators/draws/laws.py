"""Continuous distributions, as they look after rounding to an output's dtype."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.oracles.operators.answers import Together, confirm
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.draws.evidence import confirm_uniform, grain_of, surely_varies
from aclnn_cts.oracles.operators.draws.streams import chances


class Standard(NamedTuple):
    """A distribution before it is scaled and shifted. A draw lies beyond `low` or `high` with a chance under 1e-26."""

    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    low: float
    high: float


def _special(name: str) -> Callable[[Array], Array]:
    return lambda x: np.asarray(getattr(import_module("scipy.special"), name)(x))


UNIFORM = Standard(lambda z: np.clip(z, 0, 1), np.asarray, 0, 1)
NORMAL = Standard(_special("ndtr"), _special("ndtri"), -11, 11)
EXPONENTIAL = Standard(lambda z: -np.expm1(-np.maximum(z, 0)), lambda chance: -np.log1p(-chance), 0, 60)


def unit_roundoff(dtype: str) -> float:
    """No page promises draws with more digits than FLOAT has."""
    return float_limits(dtype if dtype in ("FLOAT16", "BFLOAT16") else "FLOAT")[2] / 2


class Law(NamedTuple):
    """`origin + scale * z`. No page says which way a draw is rounded to an integer."""

    standard: Standard
    origin: Array | float
    scale: Array | float
    dtype: str

    @property
    def ends(self) -> tuple[Array | float, Array | float]:
        return self.origin + self.scale * self.standard.low, self.origin + self.scale * self.standard.high

    def _error(self, x: Array) -> Array:
        """The parameters, z, the product and the sum may each be rounded, and a subnormal result flushed."""
        steps = 4 * np.abs(x - self.origin) + 2 * np.abs(self.origin) + np.abs(x)
        flushed = float_limits("FLOAT16" if self.dtype == "FLOAT16" else "FLOAT")[1]
        return np.asarray(unit_roundoff(self.dtype) * steps + flushed)

    def _chances(self, x: Array) -> tuple[Array, Array]:
        """Of a draw below all those that may become x, and of one that is not above them."""
        error, whole = self._error(x), self.dtype in INT_RANGE
        below, above = x - error - whole * (x < self.ends[1]), x + error + whole  # the upper end is left out
        cdf = self.standard.cdf
        return cdf((below - self.origin) / self.scale), cdf((above - self.origin) / self.scale)

    def sample(self, chance: Array) -> Array:
        low, high = self.ends
        least, most = INT_RANGE.get(self.dtype) or (-float_limits(self.dtype)[3], float_limits(self.dtype)[3])
        if not np.all((low >= least) & (high <= most) & (self.scale >= 0)):
            raise LeftOpen("the scale is negative, or the output's dtype cannot hold every draw")
        values = np.asarray(self.origin + self.scale * self.standard.quantile(chance))
        return np.asarray(np.floor(values)) if self.dtype in INT_RANGE else values

    def varies(self, shape: Shape) -> bool:
        """A value that is likelier than all others together is the median."""
        below, above = self._chances(self.sample(np.full(shape, 0.5)))
        return surely_varies(above - below + 2 * grain_of(self.dtype))

    def confirm(self, drawn: Array) -> None:
        x, (low, high) = drawn.astype(np.float64), self.ends
        if self.dtype in INT_RANGE:
            inside = (x >= np.floor(low)) & (x <= np.ceil(high))
        else:
            inside = np.isfinite(x) & (x + self._error(x) >= low) & (x - self._error(x) <= high)
        confirm(inside, f"{np.count_nonzero(~inside)} of {x.size} draws lie outside the distribution's range")
        confirm_uniform(*self._chances(x), grain_of(self.dtype))

    def drawn(self, shape: Shape, seeding: Sequence[Any]) -> Together:
        return Together((self.sample(chances(shape, seeding)),), self.confirm, self.varies(shape))
