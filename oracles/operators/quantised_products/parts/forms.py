"""One way to quantise a product: the shapes and settings that it takes. Calls are checked by it and made from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import lcm
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor, last_swapped
from aclnn_cts.cases.model.dtypes import BITS
from aclnn_cts.cases.model.layouts import laid, lay_out
from aclnn_cts.cases.specs.promotion import broadcast

WORDS, NIBBLES = ("INT32", "FLOAT"), 8  # an operand of these dtypes holds so many INT4 or FLOAT4_E2M1 in each element
_ANY = 1 << 62
# Of x1 and x2.
_BATCHES: dict[str, list[tuple[Shape, Shape]]] = {
    "none": [((), ())],
    "left": [((), ()), ((), ()), ((2,), ()), ((2, 1, 3), ())],
    "equal": [((), ()), ((), ()), ((3,), (3,))],
    "one": [((2,), (2,)), ((1,), (1,)), ((5,), (5,))],
    "shallow": [((), ()), ((), ()), ((3,), (3,)), ((2,), ()), ((1,), (3,))],
    "any": [*[((), ())] * 4, ((3,), (3,)), ((2,), ()), ((1,), (3,)), ((), (2,)), ((2, 1, 1, 2), (3, 1, 2))],
}


class Call(SimpleNamespace):
    """Arguments by their role, and what follows from them. A role that an entry point lacks is None.

    The roles are x1, x2, scale1, scale2, offset2, y_scale, y_offset, bias, transpose1, transpose2, groups and out.
    """

    def __getattr__(self, role: str) -> Any:
        return None


Choices: TypeAlias = Mapping[str, Sequence[Any]]  # by role, the usual one first
Pick: TypeAlias = Callable[[str, Sequence[Any]], Any]  # one of the choices for a name


def blocks(extent: int, size: int) -> int:
    return -(-extent // size)


def turned(shape: Shape, transposed: object) -> Shape:
    return last_swapped(shape) if transposed else shape


def _in_elements(operand: Tensor) -> Shape:
    return (*operand.shape[:-1], operand.shape[-1] * NIBBLES) if operand.dtype in WORDS else operand.shape


def _inner_multiple(operand: Tensor) -> int:
    return NIBBLES if operand.dtype in WORDS else 2 if BITS[operand.dtype] < 8 else 1


def _as_stored(shape: Shape, operand: Tensor) -> Shape:
    inner = shape[-2 if operand.dtype not in WORDS and is_swapped(operand) else -1]
    need(inner % _inner_multiple(operand) == 0, "the inner axis of a 4-bit operand does not fill its bytes or words")
    return (*shape[:-1], shape[-1] // NIBBLES) if operand.dtype in WORDS else shape


def is_swapped(tensor: Tensor) -> bool:
    return tensor.strided and tensor.strides == lay_out(tensor.dtype, tensor.shape, "last-swapped").strides


def _nothing_more(c: Call) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Form:
    shapes: Callable[[Call], Choices]  # of the tensors beside x1, x2 and out
    settings: Choices = field(default_factory=dict)  # all that is allowed, where that is not whatever `tried` has
    tried: Choices = field(default_factory=dict)  # for samples alone
    batches: Literal["none", "left", "equal", "one", "shallow", "any"] = "none"
    # Of m, k and n.
    multiples: Shape = (1, 1, 1)
    least: Shape = (1, 1, 1)
    most: Shape = (_ANY, _ANY, _ANY)
    left_layouts: tuple[str, ...] = ("dense",)
    layouts: tuple[str, ...] = ("dense",)  # of x2
    follows: tuple[str, ...] = ()  # the roles that are transposed views where x2 is one
    any_views: bool = False  # the page's table alone says which tensors may be non-contiguous
    never_empty: bool = False  # not even on 950
    group: tuple[int, int, int] | None = None  # how many of m, n and k share a scale; 0 where x1 has no groups
    require: Callable[[Call], None] = _nothing_more

    @property
    def group_code(self) -> int:
        """As groupSize packs them."""
        return sum(size << shift for size, shift in zip(self.group or (), (32, 16, 0), strict=False))

    def measure(self, c: Call) -> None:
        need(min(len(c.x1.shape), len(c.x2.shape)) > 1, "an operand is no matrix")
        left, right = turned(_in_elements(c.x1), c.transpose1), turned(_in_elements(c.x2), c.transpose2)
        c.batch1, c.batch2, c.m, c.k, c.n = left[:-2], right[:-2], *left[-2:], right[-1]

    def operands(self, c: Call) -> tuple[Shape, Shape, Shape]:
        """The shapes of x1, x2 and out."""
        left, right = turned((*c.batch1, c.m, c.k), c.transpose1), turned((*c.batch2, c.k, c.n), c.transpose2)
        return _as_stored(left, c.x1), _as_stored(right, c.x2), (*c.batch, c.m, c.n)

    def _check_batches(self, c: Call) -> None:
        c.batch = broadcast((c.batch1, c.batch2))
        need(c.batch is not None, "the batches do not broadcast")
        equal = c.batch1 == c.batch2
        fit = {"none": not c.batch, "left": not c.batch2, "equal": equal, "one": equal and len(c.batch) == 1}
        need(fit.get(self.batches, True), "this quantisation does not take such batches")

    def _check_groups(self, c: Call) -> None:
        """A size of 0 is inferred, where it divides its extent."""
        given = [c.groups >> shift & 0xFFFF for shift in (32, 16, 0)]
        for own, size, extent in zip(given, self.group or (), (c.m, c.n, c.k), strict=False):
            need(own in (0, size or 1), "groupSize does not suit this quantisation")
            stated(own or extent % (size or 1) == 0)

    def _check_views(self, c: Call) -> None:
        if c.x2.format == "FRACTAL_NZ":
            tiles = {lay_out(c.x2.dtype, c.x2.shape, layout).storage_shape for layout in self.layouts}
            modelled(c.x2.tiled and c.x2.storage_shape in tiles, "weights in other tiles than those of their view")
        for role, tensor in vars(c).items():
            if isinstance(tensor, Tensor) and tensor.strided and role != "out" and not self.any_views:
                stated(tensor.tiled or is_swapped(tensor))
                layouts = self.left_layouts if role == "x1" else self.layouts if role in ("x2", *self.follows) else ()
                modelled(tensor.tiled or "last-swapped" in layouts, "a transposed view in this quantisation")
        for tensor in filter(None, (getattr(c, role) for role in self.follows)):
            stated(min(tensor.shape) == 1 or len(tensor.shape) == 1 or tensor.strided == c.x2.strided)

    def check(self, c: Call) -> Shape:
        """Gives the output's shape."""
        if c.x2.format == "FRACTAL_NZ":
            need(self.layouts[0].startswith("nz"), "this quantisation does not take FRACTAL_NZ")
            modelled(c.x2.tiled or len(c.x2.shape) < 4, "weights whose view has the shape of their tiles")
        for role, allowed in self.settings.items():
            need(getattr(c, role) in (None, *allowed), "a setting does not suit this quantisation")
        self.measure(c)
        self._check_batches(c)
        left, right, out = self.operands(c)
        need((c.x1.shape, c.x2.shape) == (left, right), "the factors differ on the axis that is summed")
        for role, shapes in self.shapes(c).items():
            need(getattr(c, role) is None or getattr(c, role).shape in shapes, "a scale, offset or bias does not fit")
        stated(c.product != "950" or self.never_empty or (c.m and c.n))  # allowed in a note, refused in the error list
        for extent, multiple, least, most in zip((c.m, c.k, c.n), self.multiples, self.least, self.most, strict=True):
            need(least <= extent <= most and extent % multiple == 0, "an extent is out of range or not aligned")
        need(0 not in c.batch, "a batch is empty")
        self.require(c)
        if self.group and c.groups is not None:
            self._check_groups(c)
        self._check_views(c)
        return out

    def _fitted(self, c: Call, extents: Shape, swapped: bool) -> list[int]:
        multiples = [*self.multiples]
        if c.groups and not self.group:  # it counts elements, and k must hold more than one group
            extents = (extents[0], extents[1] + c.groups, extents[2])
        for inner, operand in (
            (0 if c.transpose1 else 1, c.x1),
            (1 if c.transpose2 else 2, c.x2),
            *[(1, c.x2)] * swapped,
        ):
            multiples[inner] = lcm(multiples[inner], _inner_multiple(operand))
        axes = zip(extents, multiples, self.least, self.most, strict=True)
        return [min(blocks(max(extent, least), step), most // step) * step for extent, step, least, most in axes]

    def make(self, c: Call, extents: Shape, pick: Pick, large: bool) -> None:
        """Completes a call that has only the dtypes of its tensors, near these extents."""
        usual = {"transpose1": (False, True), "transpose2": (False, True), "groups": (self.group_code,)}
        for role, values in {**usual, **self.settings, **self.tried}.items():
            if role in vars(c):
                setattr(c, role, pick(role, values))
        layouts = {"x1": pick("left layout", self.left_layouts), "x2": pick("layout", self.layouts)}
        swapped = layouts["x2"].endswith("swapped")
        c.batch1, c.batch2 = pick("batches", _BATCHES[self.batches][: 1 if large else None])
        c.batch, (c.m, c.k, c.n) = broadcast((c.batch1, c.batch2)), self._fitted(c, extents, swapped)
        # An offset is as long as the scale that it goes with.
        shapes = {role: pick(role.replace("offset", "scale"), choices) for role, choices in self.shapes(c).items()}
        shapes |= dict(zip(("x1", "x2", "out"), self.operands(c), strict=True))
        layouts |= dict.fromkeys(self.follows if swapped else (), "last-swapped")
        for role, shape in shapes.items():
            layout = layouts.get(role, "dense") if len(shape) > 1 else "dense"
            if tensor := getattr(c, role):
                setattr(c, role, Tensor(tensor.dtype, shape if layout == "dense" else laid(layout, *shape)))
