"""A case: one frozen call, described but not yet built."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from math import prod
from operator import mul
from typing import Literal, TypeAlias

from msgspec import Struct

from aclnn_cts.cases.model.dtypes import BITS, Number

Shape: TypeAlias = tuple[int, ...]
Level: TypeAlias = Literal["smoke", "standard", "nightly"]
LEVELS: tuple[Level, ...] = ("smoke", "standard", "nightly")
# Every first phase ends in these two. `Case.args` names one only to pass it as a null pointer.
TRAILING = ("workspaceSize", "executor")
TILE_ROWS = 16


@lru_cache(maxsize=4096)
def dense_strides(shape: Shape) -> Shape:
    return tuple(prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))


def in_tiles(shape: Shape, width: int) -> Shape:
    """The storage shape in FRACTAL_NZ: tiles of 16 rows and `width` columns, one column of tiles after the other."""
    return (*shape[:-2], -(-shape[-1] // width), -(-shape[-2] // TILE_ROWS), TILE_ROWS, width)


def in_filter_tiles(shape: Shape, width: int) -> Shape:
    """In FRACTAL_Z_3D, a column of tiles has all output channels and `width` input channels of one tap."""
    return (-(-shape[1] // width) * prod(shape[2:]), -(-shape[0] // TILE_ROWS), TILE_ROWS, width)


def last_swapped(shape: Shape) -> Shape:
    return (*shape[:-2], *shape[:-3:-1])


class Draw(Struct, frozen=True):
    """How an imported case draws a tensor's values: uniformly from `a` to `b`, or with mean `a` and deviation `b`."""

    kind: Literal["uniform", "normal"]
    a: int | float
    b: int | float
    extras: tuple[Number, ...] = ()  # values that must appear


class Tensor(Struct, frozen=True, cache_hash=True, dict=True):
    """A view of a storage. Strides and offset count elements; None means dense and just large enough."""

    dtype: str
    shape: Shape
    strides: Shape | None = None
    offset: int = 0
    storage_shape: Shape | None = None
    format: str = "ND"
    layout: str = "dense"  # the name, for those made by `layouts.lay_out`; "custom" for other views
    values: tuple[Number, ...] | None = None  # logical row-major order; else `draw`, else the case's recipe
    draw: Draw | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def view_strides(self) -> Shape:
        return dense_strides(self.shape) if self.strides is None else self.strides

    @cached_property
    def span(self) -> int:
        """Elements from the start of the storage to the end of the view."""
        if self.strides is None or 0 in self.shape:
            return self.offset + prod(self.shape)
        return self.offset + 1 + sum(map(mul, self.shape, self.strides)) - sum(self.strides)

    @property
    def storage_dims(self) -> Shape:
        """What aclCreateTensor is told: the view's shape if that is all there is, otherwise one flat axis."""
        if self.storage_shape is not None:
            return self.storage_shape
        return (self.span,) if self.offset or self.strided else self.shape

    @property
    def storage_size(self) -> int:
        return prod(self.storage_dims)

    @cached_property
    def storage_elements(self) -> int:
        if self.strides is None and self.storage_shape is None:
            return self.offset + prod(self.shape)
        return max(self.storage_size, self.span)

    @cached_property
    def storage_bytes(self) -> int:
        return -(-self.storage_elements * BITS[self.dtype] // 8)

    @property
    def tiled(self) -> bool:
        """The storage is in tiles: of this matrix or filter, or if the strides say so, of the matrix's transpose."""
        tiles = self.storage_shape
        if (
            self.format not in ("FRACTAL_NZ", "FRACTAL_Z_3D")
            or not tiles
            or not tiles[-1]
            or len(self.shape) < 2
            or self.offset
        ):
            return False
        if self.format == "FRACTAL_Z_3D":
            return not self.strided and tiles == in_filter_tiles(self.shape, tiles[-1])
        stored = last_swapped(self.shape) if self.strided else self.shape
        plain = not self.strided or self.strides == last_swapped(dense_strides(stored))
        return plain and tiles == in_tiles(stored, tiles[-1])

    @cached_property
    def strided(self) -> bool:
        """Not contiguous. An offset alone leaves a view contiguous."""
        if self.strides is None or 0 in self.shape:
            return False
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return any(extent > 1 and step != dense for extent, step, dense in axes)

    @property
    def strided_axes(self) -> int:
        """How many axes come before those that are contiguous."""
        axes = enumerate(zip(self.shape, self.view_strides, dense_strides(self.shape), strict=True), 1)
        return max((count for count, (extent, step, dense) in axes if extent > 1 and step != dense), default=0)

    @property
    def overlaps(self) -> bool:
        """Two elements may share an address."""
        if self.strides is None or 0 in self.shape:
            return False
        reach = 0
        for step, extent in sorted(zip(self.strides, self.shape, strict=True)):
            if extent > 1 and step <= reach:
                return True
            reach += step * (extent - 1)
        return False

    @cached_property
    def beyond_storage(self) -> bool:
        return self.storage_shape is not None and 0 not in self.shape and self.span > self.storage_size


class Scalar(Struct, frozen=True):
    dtype: str
    value: Number


class Alias(Struct, frozen=True):
    """The very tensor or tensors that another parameter gets. That one is an input, and no alias itself."""

    same_as: str


# None is a null pointer; a `str` is the name of an aclDataType, or the text of a `char*`.
Plain: TypeAlias = bool | int | float | str
# The numbers of an array, or the members of a list. The parameter's C type says which.
Members: TypeAlias = tuple[Tensor | Scalar | bool | int | float | None, ...]
Arg: TypeAlias = Tensor | Scalar | Alias | Plain | Members | None
MOST_MEMBERS = 4096


def member_name(name: str, position: int) -> str:
    return f"{name}[{position}]"


def parameter_of(leaf: str) -> str:
    return leaf.partition("[")[0]


def leaves(name: str, arg: Arg) -> list[tuple[str, Tensor | Scalar]]:
    """The tensors or scalars of one argument, each with its name: `self`, or `x[2]` for a member of a list."""
    if isinstance(arg, tuple):
        return [(member_name(name, at), each) for at, each in enumerate(arg) if isinstance(each, Tensor | Scalar)]
    return [(name, arg)] if isinstance(arg, Tensor | Scalar) else []


def tensors_in(args: Mapping[str, Arg]) -> dict[str, Tensor]:
    """Every tensor among these arguments, by the name of its leaf."""
    found = {}
    for name, arg in args.items():
        if type(arg) is Tensor:
            found[name] = arg
        elif type(arg) is tuple:
            found.update({leaf: each for leaf, each in leaves(name, arg) if type(each) is Tensor})
    return found


def with_leaves(args: Mapping[str, Arg], changed: Mapping[str, Tensor | Scalar]) -> dict[str, Arg]:
    """The same arguments, but for these leaves."""
    return {
        name: tuple([changed.get(member_name(name, at), each) for at, each in enumerate(arg)])
        if isinstance(arg, tuple)
        else changed.get(name, arg)
        for name, arg in args.items()
    }


def resolved(args: dict[str, Arg]) -> dict[str, Arg]:
    if Alias not in map(type, args.values()):
        return args
    return {name: args[arg.same_as] if isinstance(arg, Alias) else arg for name, arg in args.items()}


class Case(Struct, frozen=True):
    id: str
    api: str
    args: dict[str, Arg]  # in the prototype's order
    recipe: str = "random"  # how tensors without `values` or `draw` are filled: see `data/inputs.py`
    sequence: str = ""  # the case is several calls: see `data/sequences.py`
    product: str | None = None  # a case from a file may hold for one product only
    skip: str = ""  # why a case from a file cannot run; it is listed, not dropped

    def resolved(self) -> dict[str, Arg]:
        """The arguments with each alias replaced by its tensor. Treat them as read-only."""
        return resolved(self.args)

    @property
    def storage_bytes(self) -> int:
        total = 0
        for arg in self.args.values():
            if type(arg) is Tensor:
                total += arg.storage_bytes
            elif type(arg) is tuple:
                total += sum([each.storage_bytes for each in arg if type(each) is Tensor])
        return total

    @property
    def lead_dtype(self) -> str:
        """The dtype that files the case in the matrix: its first tensor's, a mask that leads the prototype included."""
        return next((tensor.dtype for tensor in tensors_in(self.args).values()), "none")
