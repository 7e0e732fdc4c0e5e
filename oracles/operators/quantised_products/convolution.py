"""The convolution of quantised tensors, with a scale for each output channel."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import CHANNELS_FIRST, Array
from aclnn_cts.cases.model.layouts import FILTER, laid, lay_out
from aclnn_cts.oracles.operators.answers import Between, Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator
from aclnn_cts.oracles.operators.layers.convolution import convolution, convolved_shape
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Form, Pick
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import by_role
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import finished, is_exact

_MOST_STRIDE, _MOST_PADDING, _MOST_EXTENT = 63, 255, 999_999
_MOST_CHANNELS, _MOST_WIDTH = 1025, 4099  # of samples
# The kernel, the stride, the padding and the dilation.
_WINDOWS = [
    ((2, 2, 3), (1, 1, 1), (0, 1, 1), (1, 1, 1)),
    ((1, 1, 1), (1, 1, 1), (0, 0, 0), (1, 1, 1)),
    ((3, 3, 3), (2, 1, 2), (1, 1, 1), (1, 1, 1)),
    ((1, 2, 2), (1, 2, 3), (0, 3, 2), (1, 2, 3)),
]


@dataclass(frozen=True, eq=False)
class _Convolution(Form):
    tiled: bool = False  # the weight is in FRACTAL_Z_3D

    def check(self, c: Call) -> Shape:
        need(not c.transposed and c.x1.size, "transposed is true, or input is empty")
        plain = (len(c.x1.shape), c.groups) == (5, 1)
        need(plain or (c.product == "950" and not self.tiled), "only 3D without groups is taken here")
        if self.tiled:
            tiles = lay_out(c.x2.dtype, c.x2.shape, FILTER).storage_shape
            need(c.x2.storage_shape == tiles, "the weight's storage is not its shape in tiles")
            stated(c.x2.tiled)
        need(c.bias.shape == c.scale2.shape == c.x2.shape[:1], "bias or scale lacks a value for each output channel")
        need(len(c.padding) == len(c.x1.shape) - 2 or c.product == "950", "padding has the wrong length")
        shape = convolved_shape(c.x1.shape, c.x2.shape, c.stride, c.padding, c.dilation, False, (), c.groups)
        need(max(c.stride[-2:]) <= _MOST_STRIDE, "a stride is above 63")
        need(max(*c.padding[-2:], *c.dilation[-2:]) <= _MOST_PADDING, "a padding or a dilation is above 255")
        need(max(*c.x1.shape, *c.x2.shape) <= _MOST_EXTENT or c.product == "950", "an extent is 1,000,000 or more")
        stated(not c.shift and c.rounding is None)  # the formula has no place for them
        modelled(plain, "a quantised convolution in 2D or with groups")
        named = all(each.format == CHANNELS_FIRST[5] or each.tiled for each in filter(None, (c.x1, c.x2, c.out)))
        need(named or c.product == "950", "this product takes only NCDHW")
        stated(named)
        return shape

    def make(self, c: Call, extents: Shape, pick: Pick, large: bool) -> None:
        width, inputs, outputs = map(min, extents, (_MOST_WIDTH, _MOST_CHANNELS, _MOST_CHANNELS))
        kernel, c.stride, c.padding, c.dilation = pick("window", _WINDOWS)
        c.transposed, c.groups, c.shift = False, 1, 0
        x, weight = (pick("batch", (1, 2)), inputs, 2, 3, width), (outputs, inputs, *kernel)
        weight = laid(FILTER, *weight) if self.tiled else weight
        out = convolved_shape(x, weight, c.stride, c.padding, c.dilation, False, (), 1)
        for role, shape in {"x1": x, "x2": weight, "bias": (outputs,), "scale2": (outputs,), "out": out}.items():
            setattr(c, role, Tensor(getattr(c, role).dtype, shape))


def _convolved(v: Call, c: Call) -> Array | Between | Sum:
    x, weight, window = v.x1.astype(np.float64), v.x2.astype(np.float64), (v.stride, v.padding, v.dilation)
    total = convolution(x, weight, None, *window, False, (), v.groups, 0, dtypes=Dtypes("FLOAT", (), "FLOAT"))
    scale, bias = (each.reshape(-1, 1, 1, 1) for each in (v.scale2, v.bias))
    exact = is_exact(prod(weight.shape[1:]), (x, weight), [scale], bias)
    return finished(exactly(total.values).perhaps_in("FLOAT") * scale + bias, c.out.dtype, exact)


def _torch_convolved(t: Any, v: Call, dtypes: Call) -> Any:
    weight = v.x2.double() * v.scale2.double().reshape(-1, 1, 1, 1, 1)
    return t.conv3d(v.x1.double(), weight, v.bias.double(), v.stride, v.padding, v.dilation, v.groups)


_ROLES = "x1 x2 bias scale2 offset2 stride padding dilation transposed extra groups shift rounding out"


def _operator(name: str, tiled: bool, *more: Row) -> Operator:
    forms = (_Convolution(lambda c: {}, tiled=tiled),)
    rows = [
        Row("", "INT8 INT8 F32 F32/F16 F16", forms),
        Row("", "INT8 INT8 F32 F32/BF16 BF16", forms),
        Row(
            "",
            "INT8 INT8 F32 F16/BF16 F16/BF16",
            "a bias in other 16 bits than the output, on which the page has no table",
        ),
        *more,
    ]
    family = Tabled(_ROLES, "x1 x2 scale2 bias out", rows, name="convolution")
    return Operator((name,), _convolved, by_role(_ROLES, _torch_convolved), QUANTISED, family=family)


_ON_950 = Row(
    "950",
    "INT8/E4M3/HIFLOAT8 INT8/E4M3/HIFLOAT8 F32/PACKED F32/F16/BF16/INT32 F32/F16/BF16/E4M3/HIFLOAT8",
    "the further dtypes of 950, on whose combinations the page has no table",
)
OPERATORS = (_operator("QuantConvolution", False, _ON_950), _operator("QuantConvolutionWeightNz", True))
