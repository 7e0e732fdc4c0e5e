"""Products with weights that msModelSlim has compressed, in a way that no page describes.

The suite cannot make such weights. It checks the refusals, and the contract of a call that a case file gives with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from aclnn_cts.cases.families.described import modelled, stated
from aclnn_cts.cases.families.family import Args, Filling, Sample
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.definition import Operator, unsettled
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Form, Pick

_M, _K, _N, _INDEX_BYTES = 16, 512, 256, 16  # of the one sample
_TILING = (8, 8)


def _is_given(c: Call) -> bool:
    return all(each is not None and each.values is not None for each in (c.x2, c.private))


class _Compressed(Form):
    """No error row speaks of shapes."""

    def check(self, c: Call) -> Shape:
        modelled(_is_given(c), "compressed weights that the call does not give")
        (m, k), (_, n) = c.x1.shape, c.out.shape
        stated(c.bias is None or c.bias.shape in ((n,), (1, n)))
        if c.scale2 is not None:
            stated(c.scale2.shape in ((1, n), (1, 1)) and c.info[:2] == _TILING and not c.shift)
            stated(0 < m <= 256 and k > 256 and n >= 128 and k % 64 == n % 64 == 0)
        return m, n

    def make(self, c: Call, extents: Shape, pick: Pick, large: bool) -> None:
        shapes = {
            "x1": (_M, _K),
            "x2": (_K * _N,),
            "private": (_INDEX_BYTES,),
            "bias": (_N,),
            "scale2": (1, _N),
            "out": (_M, _N),
        }
        for role, shape in shapes.items():
            if tensor := getattr(c, role):
                setattr(c, role, Tensor(tensor.dtype, shape))
        c.shift, c.info = 0, (*_TILING, _K, _N, 1)


@dataclass(frozen=True, eq=False)
class _Unpacking(Tabled):
    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield next(super().samples(spec))

    def may_fault(self, spec: Spec, args: Args) -> bool:
        """An index that is made up may point anywhere."""
        return not _is_given(self._call(spec, args))

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        return filling.ordinary


def _operator(name: str, roles: str, dtypes: str) -> Operator:
    rows = [Row("", dtypes, (_Compressed(lambda c: {}),))]
    return Operator(
        (name,), unsettled, None, QUANTISED, family=_Unpacking(roles, "x1 x2 private bias scale2 out", rows)
    )


OPERATORS = (
    _operator("MatmulCompress", "x1 x2 bias private out", "F16 F16 INT8 F32/- - F16"),
    _operator(
        "MatmulCompressDequant", "x1 x2 private bias scale2 offset2 shift info out", "INT8 INT8 INT8 INT32 UINT64 F16"
    ),
)
