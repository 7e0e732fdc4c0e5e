"""The C++ statements that make, pass and destroy the arguments of one call."""

import re

from aclnn_cts.cases.model.case import Alias, Arg, Members, Scalar, Tensor, leaves, member_name, parameter_of
from aclnn_cts.cases.model.dtypes import FORMATS, NUMPY, Array
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, Param, base_type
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


class Arguments:
    def __init__(self, params: tuple[Param, ...], args: dict[str, Arg], values: dict[str, Array]) -> None:
        self._args, self._values = args, values
        self.creation: list[str] = []
        self.destruction: list[str] = []
        made = {param.name: self._made(param, args[param.name]) for param in params}
        self.passed = [made[self._owner(param.name)] for param in params]
        outputs = [self._owner(param.name) for param in params if param.role != "in"]
        self.writable = [self.buffer(leaf) for name in outputs for leaf, _ in leaves(name, args[name])]

    def _owner(self, name: str) -> str:
        arg = self._args[name]
        return arg.same_as if isinstance(arg, Alias) else name

    def buffer(self, leaf: str) -> str:
        """The variable that holds a tensor's memory."""
        name = parameter_of(leaf)
        return f"{_stem(self._owner(name) + leaf.removeprefix(name))}Arg"

    def _leaf(self, name: str, leaf: object) -> str:
        if not isinstance(leaf, Tensor | Scalar):
            return "nullptr"
        stem, dtype = _stem(name), acl_dtype(leaf.dtype)
        data = initialiser(parts(self._values[name], leaf.dtype)) if name in self._values else "{}"
        host = f"std::vector<{c_type(leaf.dtype)}> {stem}HostData = {data};"
        if isinstance(leaf, Scalar):
            made = f"aclScalar* {stem}Arg = aclCreateScalar({stem}HostData.data(), {dtype});"
            self.creation += [f"{host}  // {comment(f'{leaf.dtype} {leaf.value}')}", made]
            return f"{stem}Arg"
        shapes = ", ".join(map(braces, (leaf.shape, leaf.view_strides, leaf.storage_dims)))
        view = f"{{{shapes}, {leaf.offset}, {NUMPY[leaf.dtype].itemsize}}}"
        format_ = "ACL_FORMAT_ND" if leaf.format == "ND" else f"static_cast<aclFormat>({FORMATS[leaf.format]})"
        made = f'Buffer* {stem}Arg = CreateAclTensor("{name}", {stem}HostData, {dtype}, {format_}, {view});'
        self.creation += [host, made]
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
