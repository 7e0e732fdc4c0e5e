"""The C++ statements that make, pass and destroy the arguments of one call."""

import re

from aclnn_cts.cases.model.call import Maker
from aclnn_cts.cases.model.case import (
    Alias,
    Arg,
    Members,
    Scalar,
    Tensor,
    leaves,
    member_name,
    parameter_of,
    tensors_in,
)
from aclnn_cts.cases.model.dtypes import BITS, FORMATS, NUMPY, Array
from aclnn_cts.cases.model.layouts import PREPARED
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, Param, base_type
from aclnn_cts.cases.model.storage import is_packed, packed, unprepared
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.reports.repro.literals import acl_dtype, braces, c_type, comment, initialiser, number, parts, string


def identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name[:60]!r} is no C name, so no reproducer can be written")
    return name


def declared(param: Param) -> str:
    if param.kind == "other":
        raise InputError(f"the reproducer cannot pass {param.name}, a {param.ctype}")
    return f"{'const ' * ('const' in param.ctype.split())}{base_type(param.ctype)} {identifier(param.name)}"


def _stem(leaf: str) -> str:
    return identifier(leaf.replace("[", "_").removesuffix("]"))


def _view(tensor: Tensor) -> str:
    shapes = ", ".join(map(braces, (tensor.shape, tensor.view_strides, tensor.storage_dims)))
    return f"{{{shapes}, {tensor.offset}, {NUMPY[tensor.dtype].itemsize}}}"


def _described(tensor: Tensor) -> str:
    format_ = "ACL_FORMAT_ND" if tensor.format == "ND" else f"static_cast<aclFormat>({FORMATS[tensor.format]})"
    return f"{acl_dtype(tensor.dtype)}, {format_}, {_view(tensor)}"


class Arguments:
    def __init__(
        self, params: tuple[Param, ...], args: dict[str, Arg], values: dict[str, Array], preparer: str = ""
    ) -> None:
        self._args, self._values, self._preparer = args, values, preparer
        self.creation: list[str] = []
        self.destruction: list[str] = []
        made = {param.name: self._made(param, args[param.name]) for param in params}
        self.passed = [made[self._owner(param.name)] for param in params]
        outputs = [self._owner(param.name) for param in params if param.role != "in"]
        self.writable = [self.buffer(leaf) for name in outputs for leaf, _ in leaves(name, args[name])]

    def add_maker(self, maker: Maker, spare: Tensor, params: tuple[Param, ...]) -> None:
        passed = dict(zip((param.name for param in params), self.passed, strict=True))
        dropped, api = self._leaf("dropped", spare), identifier(maker.api)
        given = ", ".join((*(passed[name] for name in maker.inputs), dropped, passed[maker.made]))
        written = f"{{{self.buffer(maker.made)}, droppedArg}}"
        self.creation.append(f"Prepare({written}, {api}GetWorkspaceSize, {api}, stream, {given});")
        self.destruction.append(f"aclDestroyTensor({dropped});")

    def _owner(self, name: str) -> str:
        arg = self._args[name]
        return arg.same_as if isinstance(arg, Alias) else name

    def buffer(self, leaf: str) -> str:
        """The variable that holds a tensor's memory."""
        name = parameter_of(leaf)
        return f"{_stem(self._owner(name) + leaf.removeprefix(name))}Arg"

    def values(self, leaf: str) -> str:
        """An expression for a buffer whose view holds the tensor's elements, each in whole bytes."""
        name = parameter_of(leaf)
        tensor = tensors_in({name: self._args[self._owner(name)]})[leaf]
        if not is_packed(tensor):
            return self.buffer(leaf)
        flags = (BITS[tensor.dtype] == 4, tensor.dtype == "INT4", tensor.tiled, tensor.tiled and tensor.strided)
        return f"Unpacked({self.buffer(leaf)}, {_view(tensor)}, {', '.join(str(flag).lower() for flag in flags)})"

    def _leaf(self, name: str, leaf: object) -> str:
        if not isinstance(leaf, Tensor | Scalar):
            return "nullptr"
        if isinstance(leaf, Tensor) and leaf.layout == PREPARED and self._preparer:
            tensor, api = self._leaf(name, unprepared(leaf)), identifier(self._preparer)
            self.creation.append(f"Prepare({{{_stem(name)}Arg}}, {api}GetWorkspaceSize, {api}, stream, {tensor});")
            return tensor
        if isinstance(leaf, Tensor) and is_packed(leaf):
            return self._packed(name, leaf)
        stem, dtype = _stem(name), acl_dtype(leaf.dtype)
        data = initialiser(parts(self._values[name], leaf.dtype)) if name in self._values else "{}"
        host = f"std::vector<{c_type(leaf.dtype)}> {stem}HostData = {data};"
        if isinstance(leaf, Scalar):
            made = f"aclScalar* {stem}Arg = aclCreateScalar({stem}HostData.data(), {dtype});"
            self.creation += [f"{host}  // {comment(f'{leaf.dtype} {leaf.value}')}", made]
            return f"{stem}Arg"
        made = f'Buffer* {stem}Arg = CreateAclTensor("{name}", {stem}HostData, {_described(leaf)});'
        self.creation += [host, made]
        return f"{stem}Arg->tensor"

    def _packed(self, name: str, leaf: Tensor) -> str:
        stem = _stem(name)
        data = initialiser(packed(leaf, self._values[name])) if name in self._values else "{}"
        self.creation += [
            f"std::vector<uint8_t> {stem}HostData = {data};  // the bytes of its storage",
            f'Buffer* {stem}Arg = CreatePacked("{name}", {stem}HostData, {leaf.storage_bytes}, {_described(leaf)});',
        ]
        return f"{stem}Arg->tensor"

    def _several(self, param: Param, members: Members) -> str:
        name, kind = param.name, base_type(param.ctype).removeprefix("acl").removesuffix("*")
        if param.is_list:
            element = f"acl{kind.removesuffix('List')}*"
            words = [self._leaf(member_name(name, at), member) for at, member in enumerate(members)]
        else:
            element = ARRAY_ELEMENTS[base_type(param.ctype)]
            words = [f"{element}({number(each)})" if element == "float" else number(each) for each in members]  # type: ignore[arg-type]
        self.creation += [
            f"{element} {name}Members[{max(len(words), 1)}] = {{{', '.join(words)}}};",
            f"acl{kind}* {name}Arg = aclCreate{kind}({name}Members, {len(words)});",
        ]
        self.destruction.append(f"aclDestroy{kind}({name}Arg);{'  // with its members' * param.is_list}")
        return f"{name}Arg"

    def _made(self, param: Param, arg: Arg) -> str:
        """What is passed for it."""
        name = identifier(param.name)
        if isinstance(arg, Tensor | Scalar):
            handle = self._leaf(name, arg)
            self.destruction.append(f"aclDestroy{type(arg).__name__}({handle});")
            return handle
        if isinstance(arg, tuple):
            return self._several(param, arg)
        if isinstance(arg, str) and param.kind == "text":
            self.creation.append(f"char {name}Arg[] = {string(arg)};")
            return f"{name}Arg"
        if arg is None or isinstance(arg, Alias):
            return "nullptr"
        return acl_dtype(arg) if isinstance(arg, str) else number(arg)
