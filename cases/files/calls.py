"""A case as one object of a call file, both ways. Stored runs keep their cases in this form too."""

from hashlib import blake2b
from typing import Any

from msgspec.structs import replace

from aclnn_cts.cases.files.fields import (
    NON_FINITE,
    Unsupported,
    check_keys,
    check_length,
    json_number,
    naming,
    read_dtype,
    read_number,
    read_plain,
    read_real,
    read_text_argument,
    shown,
)
from aclnn_cts.cases.files.names import parameter_names
from aclnn_cts.cases.files.tensors import read_tensor, tensor_json
from aclnn_cts.cases.model.case import (
    TRAILING,
    Alias,
    Arg,
    Case,
    Members,
    Scalar,
    Tensor,
    tensors_in,
    with_leaves,
)
from aclnn_cts.cases.model.ids import ALL_RECIPES, SEQUENCES, make_case
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, Param, base_type
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.spec import Spec

__all__ = ["from_call", "json_number", "to_call"]

_KEYS = ("api", "args", "product", "id", "recipe", "sequence", "skip")
# Long files repeat their arguments. The key is the repr, which keeps 1, 1.0 and true apart, and 0.0 and -0.0.
_seen: dict[str, Tensor | Scalar] = {}
_MOST_SEEN = 1 << 15


def _arg_json(arg: Arg) -> Any:
    if isinstance(arg, Tensor):
        return tensor_json(arg)
    if isinstance(arg, Scalar):
        return {"dtype": arg.dtype, "value": json_number(arg.value)}
    if isinstance(arg, Alias):
        return {"same_as": arg.same_as}
    if isinstance(arg, tuple):
        return [_arg_json(member) for member in arg]
    return arg if arg is None or isinstance(arg, str) else json_number(arg)


def to_call(case: Case) -> dict[str, Any]:
    """Strict JSON; keys at their default are left out."""
    call: dict[str, Any] = {"id": case.id, "api": case.api}
    if case.product:
        call["product"] = case.product
    call["args"] = {name: _arg_json(arg) for name, arg in case.args.items()}
    if case.recipe != "random":
        call["recipe"] = case.recipe
    if case.sequence:
        call["sequence"] = case.sequence
    if case.skip:
        call["skip"] = case.skip
    return call


def _read_scalar(given: dict[str, Any]) -> Scalar:
    check_keys(given, ("dtype", "value"))
    if len(given) < 2:
        raise InputError('a scalar needs "dtype" and "value"')
    dtype = read_dtype(given["dtype"])
    return Scalar(dtype, read_number(given["value"], dtype))


def _read_object(given: dict[str, Any], kind: str) -> Tensor | Scalar | Alias:
    if "same_as" in given:
        if kind not in ("tensor", "tensor-list") or len(given) > 1 or not isinstance(given["same_as"], str):
            raise InputError(
                'an alias is {"same_as": "<parameter>"} and nothing else, and only tensors and their lists have one'
            )
        return Alias(given["same_as"])
    if kind == "scalar" and "shape" in given:
        raise InputError('this is an aclScalar, not a tensor: write {"dtype": ..., "value": ...}')
    if "values" in given and kind == "tensor":
        return read_tensor(given)
    key = f"{kind}{given!r}"
    arg = _seen.get(key)
    if arg is None:
        if len(_seen) >= _MOST_SEEN:
            _seen.clear()
        arg = _seen[key] = read_tensor(given) if kind == "tensor" else _read_scalar(given)
    return arg


def _read_single(given: object, kind: str) -> Tensor | Scalar | Alias:
    if not isinstance(given, dict):
        second = "shape" if kind == "tensor" else "value"
        raise InputError(f'a {kind} is {{"dtype": ..., "{second}": ...}} or null, not {shown(given)}')
    return _read_object(given, kind)


def _read_member(given: object, param: Param) -> Any:
    if param.kind == "array":
        return read_plain(given, ARRAY_ELEMENTS[base_type(param.ctype)])
    member = None if given is None else _read_single(given, param.kind.removesuffix("-list"))
    if isinstance(member, Alias):
        raise InputError('a member of a list has no "same_as": give it to the whole list')
    return member


def _read_members(given: object, param: Param) -> Members:
    if not isinstance(given, list):
        raise InputError(f"an {base_type(param.ctype).rstrip('*')} is a JSON list or null, not {shown(given)}")
    check_length(given)
    members = []
    for position, member in enumerate(given):
        with naming(f"member {position}"):
            members.append(_read_member(member, param))
    return tuple(members)


def _read_arg(given: object, param: Param) -> Arg:
    kind = param.kind
    if kind == "plain":
        return read_plain(given, param.ctype)
    if given is None:
        return None
    if kind in ("tensor", "scalar"):
        return _read_single(given, kind)
    if kind == "text":
        return read_text_argument(given)
    if kind == "other":
        raise Unsupported(f"the suite makes no argument of type {param.ctype}")
    if kind == "tensor-list" and isinstance(given, dict) and "same_as" in given:
        return _read_object(given, kind)
    return _read_members(given, param)


def _read_untyped(given: object, within_list: bool = False) -> Any:
    """An argument of a skipped case, which no prototype describes."""
    if isinstance(given, list) and not within_list:
        return tuple([_read_untyped(member, True) for member in given])
    if isinstance(given, dict):
        return _read_object(given, "scalar" if "value" in given else "tensor")
    return given if given is None or (isinstance(given, str) and given not in NON_FINITE) else read_real(given)


def _renamed(given: dict[str, Any], spec: Spec) -> dict[str, Any]:
    names = parameter_names(spec) | {name: name for name in TRAILING}
    check_keys(given, names, f"parameter of {spec.api}:")
    renamed: dict[str, Any] = {}
    for name, arg in given.items():
        if names[name] in renamed:
            raise InputError(f"{names[name]} is given twice, under both of its names")
        if name in TRAILING and arg is not None:
            raise InputError(f"{name} may only be null; leave it out for an ordinary call")
        renamed[names[name]] = arg
    if missing := [name for name in spec.by_name if name not in renamed]:
        raise InputError(f"{spec.api} needs {', '.join(missing)} too; a null pointer is written null")
    return renamed


def _alias_target(name: str, args: dict[str, Arg], spec: Spec) -> str:
    names, path = parameter_names(spec), [name]
    while isinstance(arg := args[path[-1]], Alias):
        check_keys({arg.same_as: None}, names, f'parameter in "same_as" of {path[-1]}:')
        if names[arg.same_as] in path:
            raise InputError(f"the aliases go in a circle: {', '.join(path)}, {arg.same_as}")
        path.append(names[arg.same_as])
    kind = spec.by_name[name].kind
    if arg is None or spec.by_name[path[-1]].kind != kind:
        raise InputError(f"{name} is the same as {path[-1]}, which is not a {kind.replace('-', ' ')}")
    return path[-1]


def _settle_aliases(args: dict[str, Arg], spec: Spec) -> None:
    """Make every alias point straight at an input."""
    groups: dict[str, list[str]] = {}
    for name, arg in args.items():
        if isinstance(arg, Alias):
            target = _alias_target(name, args, spec)
            groups.setdefault(target, [target]).append(name)
    for target, members in groups.items():
        owner = next((name for name in members if spec.by_name[name].role != "out"), None)
        if owner is None:
            raise InputError(f"{' and '.join(members)} are the same tensor, but none of them is an input")
        args.update(dict.fromkeys(members, Alias(owner)) | {owner: args[target]})


def _read_args(given: dict[str, Any], spec: Spec | None) -> dict[str, Arg]:
    if spec and given.keys() != spec.by_name.keys():
        given = _renamed(given, spec)
    args: dict[str, Arg] = {}
    try:
        for name in spec.by_name if spec else given:
            args[name] = _read_arg(given[name], spec.by_name[name]) if spec else _read_untyped(given[name])
    except Unsupported:
        raise
    except InputError as error:
        raise InputError(f"{name[:60]}: {error}") from None
    if spec is None:
        return args
    if Alias in map(type, args.values()):
        _settle_aliases(args, spec)
    for param in spec.outputs:
        tensors = tensors_in({param.name: args[param.name]}) if param.role == "out" else {}
        if filled := [leaf for leaf, tensor in tensors.items() if tensor.values is not None or tensor.draw]:
            args = with_leaves(args, {leaf: replace(tensors[leaf], values=None, draw=None) for leaf in filled})
    if len(given) > len(args):
        args.update({name: None for name in TRAILING if name in given})
    return args


def digest(content: str) -> str:
    return blake2b(content.encode(errors="replace"), digest_size=8).hexdigest()


def content_id(api: str, args: dict[str, Arg], recipe: str, sequence: str) -> str:
    """The enumerated id where that spells out the whole call; otherwise it ends in a digest of the rest."""
    rest = [
        (name, arg.strides, arg.offset, arg.storage_shape, arg.values, arg.draw)
        for name, arg in tensors_in(args).items()
        if arg.values is not None or arg.draw or arg.layout == "custom"
    ]
    spelled = make_case(api, args, recipe, sequence).id
    return f"{spelled}-{digest(repr(rest))}" if rest else spelled


def from_call(call: dict[str, Any], spec: Spec | None) -> Case:
    """The inverse of `to_call`, which refuses what is wrong. Only a skipped case needs no `spec`."""
    if not isinstance(call, dict):
        raise InputError(f'a call is an object with "api" and "args", not {shown(call)}')
    check_keys(call, _KEYS)
    for key, text in call.items():
        if key != "args" and text is not None and not isinstance(text, str):
            raise InputError(f'"{key}" is a string, not {shown(text)}')
    api, skip, product = call.get("api"), call.get("skip") or "", call.get("product")
    if not api or not isinstance(call.get("args"), dict):
        raise InputError('a call needs "api" and "args", an object with an entry for each parameter')
    if spec is None and not skip:
        raise InputError(f"the documents have no spec of {shown(api)}")
    if spec and api != spec.api:
        if api.strip().lower().removesuffix("getworkspacesize") != spec.api.lower():
            raise InputError(f"the call is to {shown(api)}, not to {spec.api}")
        api = spec.api
    recipe, sequence = (call.get("recipe") or "random").strip().lower(), (call.get("sequence") or "").strip().lower()
    if recipe not in ALL_RECIPES or sequence not in SEQUENCES:
        check_keys({recipe: None}, ALL_RECIPES, "recipe")
        check_keys({sequence: None}, SEQUENCES[1:], "sequence")
    args = _read_args(call["args"], None if skip else spec)
    case_id = call.get("id") or content_id(api, args, recipe, sequence)
    return Case(case_id, api, args, recipe, sequence, parse_product(product) if product else None, skip)
