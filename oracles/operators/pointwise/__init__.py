"""Operators whose every output element depends on the matching input elements alone.

Besides the reference's value, an element may be what the page's formula gives when it is worked as written:

- Add, Sub, Rsub, Addcmul, Addcdiv, Lerp, Sinc, the gradients, complex Pow and Sigmoid: a term is rounded to the compute
  dtype before the sum cancels, or overflows. ULP are then counted at that term's size.
- Fmod and Remainder: the same, while that term's ULP is under a sixteenth of the divisor; beyond, only the results
  that the formula gives step by step.
- FloorDivide, DivMod, Fmod, Remainder, IsClose, RoundDecimals, Softplus, Logit: the quotient, product or bound is
  rounded before it decides. A tie in RoundDecimals goes either way.
- Gelu, Silu and Mish at -Inf, XLogY at x = 0, LeakyRelu with a slope that is not finite: NaN, or the limit.
- Relu of -0 and NaN, Signbit of a negative NaN, Hardtanh with crossed bounds, Logit outside (0, 1): either of the two
  things that the page says. So for Lgamma and Digamma, whose formula takes |x| first, but for the whole call.
- Pow with an exponent of ±0.5: the square root's special values. AngleV2 of zero: 0. Digamma at a pole: Inf or NaN.
- A fraction in an integer dtype: the integer on either side.
"""

from aclnn_cts.oracles.operators.pointwise import (
    activation,
    arithmetic,
    bitwise,
    comparison,
    division,
    gradients,
    rounding,
    selection,
    transcendental,
)
from aclnn_cts.oracles.operators.pointwise.small_values import with_small_values
from aclnn_cts.oracles.operators.pointwise.torch_formulas import with_torch_formulas

GROUPS = (arithmetic, division, transcendental, rounding, activation, gradients, comparison, bitwise, selection)
OPERATORS = tuple(with_torch_formulas(with_small_values(operator)) for group in GROUPS for operator in group.OPERATORS)
