"""Cases that break one thing in a valid call. The rules, not this module, say what each must return."""

from collections.abc import Iterator

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.pointwise.builder import SMALL, Builder
from aclnn_cts.cases.enumeration.typings import Typing
from aclnn_cts.cases.model.case import TRAILING, Case, Shape, Tensor

_RANK_8: Shape = (2, 1, 2, 1, 2, 1, 2, 3)
_UNLIKE_SMALL: tuple[Shape, ...] = ((3, 4), (5, 3), (15,), (1, 3, 5), (2, 3, 5), (1, 5), (0, 5))


def null_pointers(builder: Builder, typing: Typing) -> Iterator[Case]:
    args = builder.args(typing)
    for name in (*(param.name for param in builder.spec.params if param.kind != "plain"), *TRAILING):
        yield builder.case({**args, name: None})
    optional = [param.name for param in builder.typed if param.optional]
    if len(optional) > 1:
        yield builder.case(args | dict.fromkeys(optional))


def wrong_shapes(builder: Builder, typing: Typing) -> Iterator[Case]:
    names = [param.name for param in builder.spec.tensors]
    yield builder.case(builder.args(typing, _RANK_8))
    yield builder.case(builder.args(typing, (1, *_RANK_8)))
    for name in names:
        others = dict.fromkeys(names, SMALL)
        for shape in _UNLIKE_SMALL:
            yield builder.case(builder.args(typing, SMALL, others | {name: shape}))
        yield builder.case(builder.args(typing, (0, 5), dict.fromkeys(names, (0, 5)) | {name: SMALL}))
        yield builder.case(builder.args(typing, (1,), dict.fromkeys(names, (1,)) | {name: ()}))
        yield builder.case(builder.args(typing, _RANK_8, {name: (1, *_RANK_8)}))


def other_formats(builder: Builder, typing: Typing) -> Iterator[Case]:
    args = builder.args(typing, (2, 3, 2, 5))
    yield builder.case({k: replace(arg, format="NCHW") if isinstance(arg, Tensor) else arg for k, arg in args.items()})


def wrong_target_dtype(builder: Builder, typing: Typing) -> Iterator[Case]:
    """An aclDataType argument that disagrees with the output."""
    args = builder.args(typing)
    for name, arg in args.items():
        if isinstance(arg, str) and builder.spec.by_name[name].kind == "plain":
            yield builder.case({**args, name: "INT32" if arg != "INT32" else "FLOAT"})
