"""Quantisation in torch, for second opinions. It shares nothing with the references: floats are looked up in tables."""

from functools import cache
from math import floor, log2
from typing import Any

_INTEGERS = {"INT4": (-8, 7), "INT8": (-128, 127), "UINT8": (0, 255), "INT32": (-(2**31), 2**31 - 1)}
# Exponents, each with its count of mantissa bits, and the largest number.
_FLOATS = {
    "FLOAT8_E4M3FN": (dict.fromkeys(range(-6, 9), 3), 448),
    "FLOAT8_E5M2": (dict.fromkeys(range(-14, 16), 2), 57344),
    "FLOAT4_E2M1": (dict.fromkeys(range(3), 1), 6),
    "FLOAT4_E1M2": ({0: 2}, 1.75),
    "HIFLOAT8": ({power: (power > -16) + (abs(power) < 8) + (abs(power) < 4) for power in range(-22, 16)}, 32768),
}


@cache
def _magnitudes(dtype: str) -> list[float]:
    binades, largest = _FLOATS[dtype]
    first = min(binades)
    subnormal = [2.0**first * at / 2 ** binades[first] for at in range(2 ** binades[first])]
    normal = [2.0**power * (1 + at / 2**bits) for power, bits in binades.items() for at in range(2**bits)]
    return [number for number in subnormal + normal if number <= largest]


def torch_limits(output: str) -> tuple[float, float]:
    if output in _FLOATS:
        return -_FLOATS[output][1], _FLOATS[output][1]
    if output not in _INTEGERS:
        raise TypeError(f"nothing is quantised to {output}")
    return _INTEGERS["INT4" if output == "INT32" else output]


def torch_rounded(t: Any, x: Any, dtype: str, mode: str | None = None) -> Any:
    """The numbers of `dtype`, saturated, in DOUBLE. `mode` is a page's word; in floats "round" takes ties from 0."""
    x, mode = x.double().nan_to_num(0), mode or "rint"
    if dtype in _INTEGERS:
        return getattr(t, "round" if mode == "rint" else mode)(x).clamp(*_INTEGERS[dtype])
    size = x.abs().clamp(max=torch_limits(dtype)[1]).contiguous()
    table = t.tensor(_magnitudes(dtype), dtype=t.float64)
    above = t.bucketize(size, table)
    below = above - (table[above] != size).long()
    over, under = size - table[below], table[above] - size
    nearest = (over > under) | ((over == under) & (above % 2 == 0 if mode == "rint" else True))
    up = {"floor": x < 0, "ceil": x > 0, "trunc": x != x}.get(mode, nearest)
    return table[t.where(up, above, below)].copysign(x)


def torch_quantised(t: Any, x: Any, output: str, mode: str | None = None) -> Any:
    """An INT32 output holds eight INT4 in each element."""
    if output != "INT32":
        return torch_rounded(t, x, output, mode)
    nibbles = torch_rounded(t, x, "INT4", mode).remainder(16).to(t.uint8).flatten()
    pairs = t.empty(nibbles.numel() // 8, dtype=t.int32)
    if pairs.numel():
        pairs.view(t.uint8).copy_(nibbles[0::2] + 16 * nibbles[1::2])
    return pairs.reshape(*x.shape[:-1], x.shape[-1] // 8)


def torch_symmetric(
    t: Any, x: Any, output: str, dims: Any = -1, largest: float = 0, mode: str | None = None
) -> tuple[Any, Any]:
    """y, and the scale with its axes kept."""
    scale = x.float().abs().amax(dims, keepdim=True) / (largest or torch_limits(output)[1])
    return torch_quantised(t, x.float() / scale, output, mode), scale


def torch_asymmetric(t: Any, x: Any, output: str, dims: Any = -1, largest: float = 0) -> tuple[Any, Any, Any]:
    x, (low, high) = x.float(), (-largest, largest) if largest else torch_limits(output)
    scale = (x.amax(dims, keepdim=True) - x.amin(dims, keepdim=True)) / (high - low)
    offset = high - x.amax(dims, keepdim=True) / scale
    return torch_quantised(t, x / scale + offset, output), scale, offset


def torch_mx_scale(t: Any, peak: Any, dtype: str, fit_into: float = 0) -> Any:
    peak, emax = peak.double(), floor(log2(torch_limits(dtype)[1]))
    power = (peak / fit_into).log2().ceil() if fit_into else peak.log2().floor() - emax
    return power.nan_to_num(0).clamp(-127, 127).exp2()


def torch_mx(
    t: Any, x: Any, dtype: str, dim: int = -1, mode: str | None = None, fit_into: float = 0, block: int = 32
) -> tuple[Any, Any]:
    """The elements, and the scales in pairs, both in DOUBLE."""
    rows = x.double().movedim(dim, -1)
    pairs = -(-rows.shape[-1] // (2 * block))
    blocks = t.nn.functional.pad(rows, (0, 2 * block * pairs - rows.shape[-1])).unflatten(-1, (pairs, 2, block))
    scale = torch_mx_scale(t, blocks.abs().amax(-1, keepdim=True), dtype, fit_into)
    y = torch_rounded(t, blocks / scale, dtype, mode).flatten(-3)[..., : rows.shape[-1]]
    return y.movedim(-1, dim), scale[..., 0].movedim(-2, dim % x.dim())


def torch_range(algorithm: int, dtype: str, largest: float = 0) -> float:
    """`fit_into` for a page's scaleAlg and dstTypeMax."""
    return {0: 0, 2: largest or torch_limits(dtype)[1]}.get(algorithm, torch_limits(dtype)[1])


def torch_counts(t: Any, ends: Any) -> Any:
    return t.diff(ends.long(), prepend=t.zeros(1, dtype=t.int64))


def torch_by_token(t: Any, table: Any, counts: Any, x: Any) -> Any:
    """Each group's row of `table` for each of its tokens, and 1 for the tokens that are left, to broadcast with x."""
    if counts is None:
        return t.flatten(table).float()
    rows = t.flatten(table).float().reshape(len(counts), -1).repeat_interleave(counts.long(), 0)
    rows = t.nn.functional.pad(rows, (0, 0, 0, x.shape[:-1].numel() - len(rows)), value=1)
    return rows.reshape(*x.shape[:-1], rows.shape[-1])


def torch_by_group(t: Any, quantise: Any, x: Any, ends: Any, span: int, dim: int) -> tuple[Any, Any]:
    """`quantise` gives y and the scales of each group of rows. One place along the scales' `dim` covers `span` rows."""
    parts = [quantise(part) for part in x.split(torch_counts(t, ends).tolist(), -2)]
    first = parts[0][1].movedim(dim, 0)
    scales = t.ones(x.shape[-2] // span + len(ends), *first.shape[1:], dtype=first.dtype)
    for group, (start, (_, own)) in enumerate(zip([0, *ends.tolist()], parts, strict=False)):
        scales.narrow(0, start // span + group, own.shape[dim]).copy_(own.movedim(dim, 0))
    return t.cat([y for y, _ in parts], -2), scales.movedim(0, dim)


def torch_swiglu(
    t: Any, x: Any, left: bool, dim: int = -1, clamped: int = 0, limit: float = 0, alpha: float = 1, bias: float = 0
) -> Any:
    if clamped:
        gate, linear = x.float().unflatten(dim, (-1, 2)).unbind(dim % x.dim() + 1)
        gate = gate.clamp(max=limit)
        return gate * t.sigmoid(alpha * gate) * (linear.clamp(-limit, limit) + bias)
    first, second = x.float().chunk(2, dim)
    return t.nn.functional.silu(first) * second if left else first * t.nn.functional.silu(second)
