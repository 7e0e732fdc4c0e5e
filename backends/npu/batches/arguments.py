"""A call's arguments as the child will pass them, and where each leaf lies in the call's image of device memory."""

from typing import Any, NamedTuple

from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.batches.footprint import (
    Footprint,
    Unpassable,
    array_values,
    footprint,
    plain_value,
    text_value,
)
from aclnn_cts.backends.npu.wire import FRONT_GUARD, IN_LIST
from aclnn_cts.cases.model.call import Call, Maker
from aclnn_cts.cases.model.case import Alias, Arg, Case, Members, Scalar, Tensor, leaves, member_name, parameter_of
from aclnn_cts.cases.model.dtypes import ALL_DTYPES
from aclnn_cts.cases.model.layouts import PREPARED
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, Param, base_type
from aclnn_cts.cases.model.storage import unprepared

Place = tuple[int, Footprint]  # where a leaf's storage starts in shared memory


class _Prototype(NamedTuple):
    params: tuple[Param, ...]
    signature: tuple[str, ...]
    rows: tuple[tuple[int, str, str, bool], ...]  # position, name, kind, whether it is written
    positions: dict[str, int]


_prototypes: dict[str, _Prototype] = {}


def _prototype(call: Call) -> _Prototype:
    known, params = _prototypes.get(call.case.api), call.params
    if known is None or (known.params is not params and known.params != params):
        known = _prototypes[call.case.api] = _Prototype(
            params,
            tuple(base_type(param.ctype) if param.kind == "plain" else "pointer" for param in params),
            tuple((position, param.name, param.kind, param.role != "in") for position, param in enumerate(params)),
            {param.name: position for position, param in enumerate(params)},
        )
    return known


def _unpassable(name: str, param: Param) -> Unpassable:
    return Unpassable(f"the adapter cannot pass {name} as a {param.ctype}")


class Arguments:
    """Raises `Unpassable` rather than make another call than the case describes."""

    def __init__(self, call: Call, image: int) -> None:
        """`image` is where the call's image starts in shared memory."""
        _, signature, rows, positions = _prototype(call)
        args, values = call.case.args, call.values
        self.signature, self._image = signature, image
        self.plain: list[Any] = [None] * len(rows)
        self.buffers: list[wire.Buffer] = []
        self.scalars: list[tuple[int, bytes, int]] = []
        self.aliases: list[tuple[int, int]] = []
        self.compounds: list[wire.Compound] = []
        self.places: dict[str, Place] = {}  # of each leaf that has a buffer of its own
        self.outputs: dict[str, Place] = {}
        self.preparations: list[wire.Preparation] = []
        self.size = self.work = 0
        self.sparse = aliased = False
        for position, name, kind, written in rows:
            arg = args[name]
            if kind == "tensor" and isinstance(arg, Tensor):
                if arg.layout == PREPARED and call.preparer:
                    self.preparations.append((call.preparer, ("pointer",), (position,), (position,)))
                    arg = unprepared(arg)
                self._add_buffer(name, position, arg, written)
            elif kind == "scalar" and isinstance(arg, Scalar) and name in values:
                self.scalars.append((position, values[name].tobytes(), ALL_DTYPES[arg.dtype].code))
            elif kind == "plain":
                self.plain[position] = plain_value(name, signature[position], arg)
            elif isinstance(arg, Alias):
                aliased = True
            elif arg is not None:
                param = call.params[position]
                self.compounds.append((position, name, base_type(param.ctype), self._contents(call, param, arg)))
        if aliased:
            self._add_aliases(call, positions)
        if call.maker:
            self._add_maker(call.maker, call.case, positions)
        self.resized = self._find_resized(call, positions) if call.resized else {}

    def _add_buffer(self, leaf: str, position: int, arg: Tensor, written: bool) -> wire.Buffer:
        tensor, start = footprint(arg), self.size + FRONT_GUARD
        self.buffers.append(buffer := (leaf, position, start, tensor.size, written, tensor.description))
        self.places[leaf] = place = (self._image + start, tensor)
        if written:
            self.outputs[leaf] = place
        self.size += tensor.extent
        self.work += tensor.work
        if tensor.sparse:
            self.sparse = True
        return buffer

    def _add_maker(self, maker: Maker, case: Case, positions: dict[str, int]) -> None:
        inputs, outputs = [positions[name] for name in maker.inputs], (len(self.plain), positions[maker.made])
        self.plain.append(None)
        self._add_buffer(f"the output of {maker.api}", outputs[0], maker.spare(case), False)
        signature = (*(self.signature[position] for position in inputs), "pointer", "pointer")
        self.preparations.append((maker.api, signature, (*inputs, *outputs), outputs))

    def _contents(self, call: Call, param: Param, arg: Arg) -> Any:
        if param.kind == "text" and isinstance(arg, str):
            return text_value(param.name, arg)
        if param.kind == "array" and isinstance(arg, tuple):
            element = ARRAY_ELEMENTS[base_type(param.ctype)]
            return element, array_values(param.name, element, arg)
        if param.is_list and isinstance(arg, tuple):
            return self._members(call, param, arg)
        raise _unpassable(param.name, param)

    def _members(self, call: Call, param: Param, arg: Members) -> list[tuple[Any, ...] | None]:
        members: list[tuple[Any, ...] | None] = []
        of_tensors, written = param.holds_tensors, param.role != "in"
        for index, member in enumerate(arg):
            leaf = member_name(param.name, index)
            if member is None:
                members.append(None)
            elif of_tensors and isinstance(member, Tensor):
                _, _, start, _, _, description = self._add_buffer(leaf, IN_LIST, member, written)
                members.append((start, description))
                self.work += wire.guarded(0)  # in a long list of small tensors the guards outweigh the data
            elif not of_tensors and isinstance(member, Scalar) and leaf in call.values:
                members.append((call.values[leaf].tobytes(), ALL_DTYPES[member.dtype].code))
            else:
                raise _unpassable(leaf, param)
        return members

    def _add_aliases(self, call: Call, positions: dict[str, int]) -> None:
        """An output that is an input makes that input's buffers writable, and takes its turn among the outputs."""
        args, compounds = call.case.args, {compound[1]: compound for compound in self.compounds}
        written: set[str] = set()
        self.outputs = {}
        for position, param in enumerate(call.params):
            arg = args[param.name]
            owner = arg.same_as if isinstance(arg, Alias) else param.name
            if isinstance(arg, Alias):
                alike = owner in positions and base_type(call.params[positions[owner]].ctype) == base_type(param.ctype)
                if not alike or isinstance(args[owner], Alias):
                    raise Unpassable(f"{param.name} cannot be the same as {owner}")
                if owner in compounds:
                    # A list destroys its members, so each gets descriptors of its own over the same memory.
                    self.compounds.append((position, param.name, *compounds[owner][2:]))
                else:
                    self.aliases.append((position, positions[owner]))
            if param.role != "in" and param.holds_tensors:
                for leaf, _ in leaves(owner, args[owner]):
                    self.outputs[param.name + leaf.removeprefix(owner)] = self.places[leaf]
                    written.add(leaf)
        self.buffers = [(*each[:4], each[0] in written, each[5]) for each in self.buffers]

    def _find_resized(self, call: Call, positions: dict[str, int]) -> dict[str, wire.Slot]:
        slots: dict[str, wire.Slot] = {}
        for leaf in self.outputs:
            name = parameter_of(leaf)
            if leaf in call.resized or name in call.resized:
                if self.outputs[leaf][1].packed:
                    raise Unpassable(f"the adapter cannot unpack {leaf} in a shape that the operator sets")
                slots[leaf] = positions[name], None if leaf == name else int(leaf[len(name) + 1 : -1])
        return slots
