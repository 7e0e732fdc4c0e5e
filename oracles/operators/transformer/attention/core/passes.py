"""The forward and the backward pass of softmax attention, as families and as operators."""

from dataclasses import dataclass
from typing import Any

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.definition import Operator, arithmetic
from aclnn_cts.oracles.operators.transformer.attention.core import data, formula, gradients, in_torch, large
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole, Fill, check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, geometry_of, statistic_shape
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import shape_in
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene

_STATISTICS = ("lse", "peak", "total")
_DIFFERENTIATED = ("query", "key", "value", "query_rope", "key_rope", "sink")


def _statistic(c: Call, g: Geometry, given: Any) -> Shape:
    """The pages give packed statistics both [T, N, 8] and [N, T, 8], for the same order of the numbers."""
    shape = statistic_shape(c, g)
    either = g.packed and c.statistics == "by sequence" and not c.statistics_layout
    return given.shape if either and given and given.shape == (shape[1], shape[0], shape[2]) else shape


def check_indices(c: Call, g: Geometry) -> None:
    rows = (g.query.length,) if g.packed else g.query[:2]
    fitting = (rows, g.query[:1]) if c.indices_by_sequence and g.query.length == 1 else (rows,)
    need(c.indices.shape[:-1] in [(*each, g.key.heads) for each in fitting], "the indices lack a row for each query")
    need(c.count in (None, c.indices.shape[-1]), "the indices are not as many as is said")


def _check_shared(c: Call, g: Geometry) -> None:
    need(c.sink is None or c.sink.shape == (g.query.heads,), "the sink lacks one number for each head")
    if c.mask is not None and g.mode not in modes.FULL_MASKS:
        due = modes.PREFIX_TRIANGLE if g.mode == modes.COMPRESSED_PREFIX else modes.TRIANGLE
        need(c.mask.shape in (due, (1, *due), (1, 1, *due)), "the mask lacks the fixed shape of its sparse mode")
    if g.mode in (modes.WINDOW, modes.BAND):
        stated(c.pre_tokens + c.next_tokens >= 0)
    if c.indices is not None:
        check_indices(c, g)
    check_dtypes(c, "query_rope key_rope bias out dy")


@dataclass(frozen=True, eq=False)
class Forward(ByRole):
    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        _check_shared(c, g)
        statistics = {role: _statistic(c, g, getattr(c, role)) for role in (*c.judged_outputs(), *(c.idle or ()))}
        return statistics | {"out": shape_in(g.out_layout, g.out)}

    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        data.fill_forward(c, v, g, fill)

    def operator(self, *names: str) -> Operator:
        opinion = in_torch.opinion(self, in_torch.attention)
        return Operator(names, formula.attention, opinion, arithmetic(), family=self, large=large.attention)


def saved_tensors(c: Call, given: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Of those that a forward pass with these inputs gives, the ones that `c` takes."""
    call = c.but(**given)
    g = geometry_of(call)
    saved = dict.fromkeys(_STATISTICS, Tensor("FLOAT", statistic_shape(call, g)))
    saved |= dict.fromkeys(("out", "dy"), Tensor(dtype, shape_in(g.layout, g.out)))
    return {role: tensor for role, tensor in saved.items() if c.has(role)}


def check_statistics(c: Call, g: Geometry) -> None:
    for role in filter(c.has, _STATISTICS):
        given = getattr(c, role)
        need(given.shape == _statistic(c, g, given), "a statistic lacks the shape that the forward pass gives it")


@dataclass(frozen=True, eq=False)
class Backward(ByRole):
    products = 5

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given = super().inputs_of(c, scene, dtype)
        return given | saved_tensors(c, given, dtype)

    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        _check_shared(c, g)
        check_statistics(c, g)
        need(c.dy.shape == c.out.shape == shape_in(g.layout, g.out), "the output or its gradient has another shape")
        shapes = {f"d_{role}": given.shape for role in _DIFFERENTIATED if (given := getattr(c, role))}
        stated(
            all(
                getattr(c, role) is None or role == "d_sink" or getattr(c, role).dtype == c.query.dtype
                for role in shapes
            )
        )
        return shapes

    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        fill("dy", data.spread)
        data.fill_saved(c, v, g, fill, data.fill_forward(c, v, g, fill))

    def operator(self, *names: str) -> Operator:
        opinion = in_torch.opinion(self, in_torch.attention_gradients)
        return Operator(
            names, gradients.attention_gradients, opinion, arithmetic(), family=self, large=large.attention_gradients
        )
