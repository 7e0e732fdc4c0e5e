"""Whether numbers can be independent and uniform on [0, 1]. Every distribution is brought to this by its own CDF.

Each test here refutes a sound generator with a chance below `FALSE_ALARM`.
"""

from math import log

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import FLOATS, Array
from aclnn_cts.oracles.operators.answers import confirm

FALSE_ALARM = 1e-15
_FINEST_GRAIN = 2.0**-16
_MOST_CORRELATED = 1 << 21
# So many elements, each with no value likelier than this, all repeat with a chance below the square of `FALSE_ALARM`.
_ENOUGH_FREE, _LIKELIEST = 700, 0.9
_JUDGES_SEED = 0x5EED


def grain_of(*dtypes: str | None) -> float:
    """How far a probability may be off, since a generator may work in any of these dtypes."""
    return max([_FINEST_GRAIN, *(float_limits(dtype)[2] for dtype in dtypes if dtype in FLOATS)])


def judges_chance(count: int) -> Array:
    """Uniform numbers that no generator under test knows."""
    return noise.unit(count, _JUDGES_SEED)


def surely_varies(likeliest: Array) -> bool:
    """From the chance of each element's likeliest value: whether two draws of them all differ."""
    return bool(np.count_nonzero(likeliest <= _LIKELIEST) >= _ENOUGH_FREE)


def _confirm_not_crowded(most: Array, limit: float, end: str) -> None:
    """By Chernoff, the k-th least of n uniform numbers is below t < k/n with a chance under exp(-n KL(k/n, t))."""
    due, share = np.minimum(np.sort(most), 1), np.arange(1, most.size + 1) / most.size
    due, share = due[share > due], share[share > due]
    divergence = share * np.log(share / due) + (1 - share) * np.log(np.maximum(1 - share, 1e-300) / (1 - due))
    if divergence.size:
        at = divergence.argmax()
        found = f"{share[at]:.2%} of {most.size} draws lie in the {end} {due[at]:.2%} of the distribution"
        confirm(most.size * divergence[at] <= limit, found)


def _confirm_uncorrelated(centred: Array, doubt: Array, limit: float) -> None:
    """At each distance the m products form a martingale, which passes a with a chance under 2 exp(-24 a^2 / m)."""
    count = centred.size
    length = 1 << (2 * count).bit_length()
    totals = np.fft.irfft(np.abs(np.fft.rfft(centred, length)) ** 2, length)[1:count]
    drift = (np.cumsum(doubt) + np.cumsum(doubt[::-1]))[-2::-1] / 2
    excess = np.abs(totals) - drift - np.sqrt(np.arange(count - 1, 0, -1) * limit / 24)
    if excess.size:
        confirm(excess.max() <= 0, f"draws that lie {excess.argmax() + 1} apart depend on each other")


def confirm_uniform(least: Array, most: Array, grain: float) -> None:
    """Rounding leaves each number known only to lie between two. Raises `Refuted`."""
    if not least.size:
        return
    least, most = least.ravel() - grain, most.ravel() + grain
    limit = log(2 * least.size / FALSE_ALARM)  # shared among the ranks or distances, and the two sides
    _confirm_not_crowded(most, limit, "lowest")
    _confirm_not_crowded(1 - least, limit, "highest")
    least, most = least[:_MOST_CORRELATED], most[:_MOST_CORRELATED]
    _confirm_uncorrelated((least + most - 1) / 2, (most - least) / 2, limit)


def confirm_discrete(below: Array, own: Array | float, grain: float) -> None:
    """From the chance of a lesser value than each draw, and of its own. A random place within the latter is uniform."""
    confirm(np.greater(own, 0), "a value was drawn that has no chance")
    uniform = below + own * judges_chance(below.size).reshape(below.shape)
    confirm_uniform(uniform, uniform, grain)


def confirm_bernoulli(ones: Array, chance: Array | float, grain: float) -> None:
    confirm_discrete(np.where(ones, 1 - chance, 0), np.where(ones, chance, 1 - chance), grain)
