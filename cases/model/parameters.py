"""A parameter of an entry point: its C type, its role, and what the documents let it take."""

from functools import cache, cached_property
from typing import Literal, TypeAlias

from msgspec import Struct

from aclnn_cts.cases.model.products import holds_on

ParamKind: TypeAlias = Literal["tensor", "scalar", "plain", "text", "array", "tensor-list", "scalar-list", "other"]
PLAIN_TYPES = frozenset(
    {"bool", "int", "int8_t", "int32_t", "int64_t", "uint32_t", "uint64_t", "float", "double", "aclDataType"}
)
# The C type of each kind of array's elements.
ARRAY_ELEMENTS = {"aclIntArray*": "int64_t", "aclFloatArray*": "float", "aclBoolArray*": "bool"}
_POINTER_KINDS: dict[str, ParamKind] = {
    "aclTensor*": "tensor",
    "aclScalar*": "scalar",
    "aclTensorList*": "tensor-list",
    "aclScalarList*": "scalar-list",
    "char*": "text",
    **dict.fromkeys(ARRAY_ELEMENTS, "array"),
}


@cache
def base_type(ctype: str) -> str:
    """`const aclTensor *` is `aclTensor*`."""
    return "".join(word for word in ctype.replace("*", " * ").split() if word != "const")


class Param(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """One argument of the first phase, `workspaceSize` and `executor` aside. None means "not stated"."""

    name: str
    ctype: str
    role: Literal["in", "out", "inout"]
    dtypes: dict[str, str] = {}  # {"910 310p": "FLOAT INT8", "a2": "FLOAT BFLOAT16 INT8"}
    rank: tuple[int, int] | None = None
    formats: str | None = None  # "ND NCHW"
    strided: bool | None = None
    empty: bool | None = None
    optional: bool = False  # may be a null pointer
    promoted_list: bool = False  # `dtypes` limits the promoted dtype, not this parameter's own
    taken_from: dict[str, str] = {}  # field name: the other page that filled it

    @cached_property
    def kind(self) -> ParamKind:
        base = base_type(self.ctype)
        return "plain" if base in PLAIN_TYPES else _POINTER_KINDS.get(base, "other")

    @cached_property
    def holds_tensors(self) -> bool:
        return self.kind in ("tensor", "tensor-list")

    @cached_property
    def is_list(self) -> bool:
        return self.kind in ("tensor-list", "scalar-list")

    @cached_property
    def is_typed(self) -> bool:
        """Its argument carries a dtype of its own."""
        return self.kind in ("tensor", "scalar", "tensor-list", "scalar-list")

    def dtypes_on(self, product: str) -> tuple[str, ...] | None:
        return next((tuple(names.split()) for key, names in self.dtypes.items() if holds_on(key, product)), None)
