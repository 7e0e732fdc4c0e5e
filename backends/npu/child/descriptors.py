"""The descriptors of one call. Operators may rewrite them, so each call gets new ones."""

from collections.abc import Sequence
from ctypes import POINTER, Array, byref, c_char, c_int64, c_uint64, c_void_p, create_string_buffer
from typing import Any

from aclnn_cts.backends.npu.child.libraries import C_TYPES, Libraries
from aclnn_cts.backends.npu.child.runtime import RuntimeFailure
from aclnn_cts.backends.npu.wire import IN_LIST, MOST_AXES, Job, Shapes, Slot


class Undescribable(Exception):
    """The library makes no descriptor of an argument."""


class Descriptors:
    """Whatever fails while they are made, `release` destroys each of them exactly once."""

    def __init__(self, libraries: Libraries) -> None:
        self._libraries = libraries
        self._owned: list[tuple[Any, int]] = []  # the function that destroys it, and the handle
        self._members: dict[int, list[int | None]] = {}  # by the position of their list
        self._texts: list[Array[c_char]] = []  # an operator may keep the pointer until its kernel has run

    def describe(self, job: Job, device: int) -> list[Any]:
        """The arguments of the first phase."""
        arguments, buffers, scalars, aliases, compounds, resized = job[2:8]
        if resized and not self._libraries.view_shape:
            raise Undescribable("this release has no aclGetViewShape")
        for name, position, start, _, _, description in buffers:
            if position != IN_LIST:
                arguments[position] = self._tensor(name, description, device + start)
        for position, value, dtype in scalars:
            arguments[position] = self._scalar(value, dtype)
        for position, source in aliases:
            arguments[position] = arguments[source]
        for position, name, ctype, contents in compounds:
            arguments[position] = self._compound(position, name, ctype, contents, device)
        return arguments

    def after_preparing(self, job: Job, device: int, arguments: list[Any]) -> list[Any]:
        """A tensor that was rewritten in place keeps its descriptor. A call with tensors of its own shares none."""
        count = len(job[1])
        return self.describe(job, device)[:count] if len(arguments) > count else arguments

    def _tensor(self, name: str, description: tuple[Any, ...], address: int) -> int:
        tensor: int = self._libraries.create_tensor(*description, address)
        if not tensor:
            raise Undescribable(f"aclCreateTensor returned a null pointer for {name}")
        self._owned.append((self._libraries.destroy_tensor, tensor))
        return tensor

    def _scalar(self, value: bytes, dtype: int) -> int:
        scalar: int = self._libraries.create_scalar(value, dtype)
        if not scalar:
            raise Undescribable(f"aclCreateScalar returned a null pointer for aclDataType {dtype}")
        self._owned.append((self._libraries.destroy_scalar, scalar))
        return scalar

    def _compound(self, position: int, name: str, ctype: str, contents: Any, device: int) -> Any:
        if ctype == "char*":
            self._texts.append(create_string_buffer(contents))  # a copy, since not every prototype says const
            return self._texts[-1]
        if ctype not in self._libraries.sequences:
            raise Undescribable(f"this release cannot create and destroy an {ctype.rstrip('*')}, which {name} is")
        create, destroy = self._libraries.sequences[ctype]
        first_member = len(self._owned)
        items: list[Any]
        if ctype == "aclTensorList*":
            items = [
                each and self._tensor(f"{name}[{at}]", each[1], device + each[0]) for at, each in enumerate(contents)
            ]
            element, self._members[position] = c_void_p, items
        elif ctype == "aclScalarList*":
            element, items = c_void_p, [each and self._scalar(*each) for each in contents]
        else:
            element, items = C_TYPES[contents[0]], contents[1]
        handle = create((element * len(items))(*items), len(items))
        if not handle:
            raise Undescribable(f"{create.__name__} returned a null pointer for {name}")
        self._owned[first_member:] = [(destroy, handle)]  # from now on a list destroys its members
        return handle

    def shapes(self, arguments: Sequence[Any], slots: Sequence[Slot]) -> Shapes:
        """As they are now. One with too many axes is cut to one more than any tensor has."""
        libraries, shapes = self._libraries, []
        for position, member in slots:
            tensor = arguments[position] if member is None else self._members[position][member]
            extents, rank = POINTER(c_int64)(), c_uint64()
            if status := libraries.view_shape(tensor, byref(extents), byref(rank)):
                raise RuntimeFailure("aclGetViewShape", status)
            shapes.append(tuple(extents[: min(rank.value, MOST_AXES + 1)]))
            libraries.delete_array(extents)
        return tuple(shapes)

    def release(self) -> None:
        owned = self._owned
        while owned:
            destroy, handle = owned.pop()
            if status := destroy(handle):
                raise RuntimeFailure(destroy.__name__, status)
        self._members.clear()
        self._texts.clear()
