"""Adds aclnnCube, a custom operator in libcust_opapi.so, to the suite."""

from pathlib import Path

from aclnn_cts import Input, Operator, Traits

CUBE = Operator(
    names=("Cube",),
    reference=lambda x: x**3,
    torch=lambda torch, x: torch.pow(x, 3),
    traits=Traits(inputs=(Input(points=(1.0, -1.0)),), exact=False),
    documents=Path(__file__).with_name("cube.json"),
)
