"""Adds aclnnGatedRmsNorm: the RMS norm of `x * gate`, and the reciprocal root that it is scaled by."""

from pathlib import Path

from aclnn_cts import Input, Norm, Operator, Sum, arithmetic, coefficient, summed


def reference(axes, x, gate, gamma, epsilon):
    squares = summed((x * gate) ** 2, axes)
    rstd = squares.followed_by(lambda total: (total / gamma.size + epsilon) ** -0.5)
    y = x * gate * rstd.then(squares.values) * gamma
    return Sum(y, abs(y), squares.length), rstd


def second_opinion(torch, x, gate, gamma, epsilon):
    gated = x.float() * gate.float()
    rstd = gated.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True).add(epsilon).rsqrt()
    return gated * rstd * gamma, rstd


GATED_RMS_NORM = Operator(
    ("GatedRmsNorm",),
    reference,
    second_opinion,
    arithmetic(Input(), Input(), Input(), coefficient(1e-6, 0.25)),
    family=Norm(inputs=("x", "x", "weight"), outputs=("x", "statistic")),
    documents=Path(__file__).with_name("gated_rms_norm.json"),
)
