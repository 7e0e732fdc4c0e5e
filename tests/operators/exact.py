"""Number formats in plain Python, sharing no code with the oracle."""

import math
import struct
from fractions import Fraction

from hypothesis import strategies as st

# Significand bits, and the exponents of the smallest normal and the largest finite value.
FLOATS = {"FLOAT16": (11, -14, 15), "BFLOAT16": (8, -126, 127), "FLOAT": (24, -126, 127), "DOUBLE": (53, -1022, 1023)}
INTS = {f"{u}INT{bits}": (bits, not u) for u in ("", "U") for bits in (8, 16, 32, 64)}
REAL = (*FLOATS, *INTS, "BOOL")


def int_range(dtype):
    bits, signed = INTS[dtype]
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def ulp(size, dtype):
    digits, lowest, _ = FLOATS[dtype]
    size = Fraction(size)
    exponent = size.numerator.bit_length() - size.denominator.bit_length() if size else lowest
    exponent -= bool(size) and Fraction(2) ** exponent > size
    return Fraction(2) ** (max(exponent, lowest) - digits + 1)


def nearest(value, dtype):
    """Round half to even, once."""
    if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
        return value
    size = abs(Fraction(value))
    rounded = round(size / ulp(size, dtype)) * ulp(size, dtype)
    result = math.inf if rounded >= 2 ** (FLOATS[dtype][2] + 1) else float(rounded)
    return -result if value < 0 else result


def cast(value, dtype):
    """None where a float has no such integer."""
    if dtype == "BOOL":
        return value != 0
    if dtype in FLOATS:
        return nearest(value, dtype)
    low, high = int_range(dtype)
    if isinstance(value, float):
        return int(value) if math.isfinite(value) and low <= int(value) <= high else None
    return (value - low) % (high - low + 1) + low


def same(a, b):
    if isinstance(a, float) and isinstance(b, float):
        return (a != a and b != b) or (a == b and math.copysign(1, a) == math.copysign(1, b))
    return a == b


def _from_bits(bits, dtype):
    if dtype == "BFLOAT16":
        return struct.unpack("<f", struct.pack("<I", bits << 16))[0]
    return struct.unpack("<e", struct.pack("<H", bits))[0]


def _beside_a_tie(base, digits, offset):
    """Halfway between two numbers of a narrower format, or a hair to either side."""
    return (2 * base + 1) * Fraction(2) ** -digits + offset


def numbers(dtype):
    if dtype == "BOOL":
        return st.booleans()
    hair = st.sampled_from([0, *(sign * Fraction(1, 2**bits) for sign in (1, -1) for bits in (23, 30, 50, 62))])
    ties = st.sampled_from([8, 11, 24, 53]).flatmap(
        lambda digits: st.builds(_beside_a_tie, st.integers(1 << digits - 1, (1 << digits) - 1), st.just(digits), hair)
    )
    if dtype in INTS:
        low, high = int_range(dtype)
        scaled = ties.map(lambda tie: int(tie * (high + 1) / 2))
        return st.integers(low, high) | st.sampled_from([low, high, 0, 1]) | scaled.map(lambda n: min(n, high))
    if dtype.endswith("16"):
        return st.integers(0, 0xFFFF).map(lambda bits: _from_bits(bits, dtype))
    scaled = st.builds(lambda tie, power: nearest(tie * Fraction(2) ** power, dtype), ties, st.integers(-30, 20))
    return st.floats(width=32 if dtype == "FLOAT" else 64) | scaled
