"""The family of operators whose narrow outputs have a dtype that the caller chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

from aclnn_cts.cases.families.described import Calls, Described, Inputs, need
from aclnn_cts.cases.families.family import Args, Shapes
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.quantised.parts.rounding import NIBBLES

# aclDataType, as the pages number it in `dstType`.
CODES = {
    0: "FLOAT",
    1: "FLOAT16",
    27: "BFLOAT16",
    2: "INT8",
    3: "INT32",
    4: "UINT8",
    29: "INT4",
    34: "HIFLOAT8",
    35: "FLOAT8_E5M2",
    36: "FLOAT8_E4M3FN",
    40: "FLOAT4_E2M1",
    41: "FLOAT4_E1M2",
}


def quantising(*inputs: Input) -> Traits:
    return Traits(inputs, result="converted", exact=False)


@dataclass(frozen=True, eq=False)
class Quantising(Described):
    """`shapes` counts elements: where a narrow output packs them into INT32, its last axis is divided here."""

    narrow: tuple[int, ...] = (0,)  # positions among the outputs
    code: int | None = None  # the position of the input that numbers their dtype, if there is one

    def _named(self, spec: Spec, args: Args) -> str | None:
        """Empty for a number that is no such dtype's."""
        if self.code is None or self.code >= len(spec.inputs):
            return None
        return CODES.get(args[spec.inputs[self.code].name], "")

    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        names = [spec.outputs[position].name for position in self.narrow]
        return {name: self._named(spec, args) or typing[name] for name in names}

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        shapes = list(super().output_shapes(spec, args))
        for position in self.narrow:
            output, shape = args[spec.outputs[position].name], shapes[position]
            if output is not None and isinstance(shape, tuple):
                need(self._named(spec, args) in (None, output.dtype), "the output lacks the dtype that is asked for")
                shapes[position] = packed_shape(shape, output.dtype)
        return shapes


@dataclass(frozen=True, eq=False)
class Widened(Quantising):
    """The pages name no compute dtype. It is FLOAT, but the older products may stay in their inputs' FLOAT16."""

    promoted: tuple[int, ...] = ()
    small_dtypes: bool = field(default=True, kw_only=True)

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        halves = any(args[param.name] and args[param.name].dtype == "FLOAT16" for param in spec.input_tensors)
        return ("FLOAT16" if halves and product in ("910", "310p") else "FLOAT",)

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ("whole", "specials")


def in_turn(calls: Calls, modes: Sequence[Inputs], wrong: Sequence[Inputs] = ()) -> Calls:
    """For attributes that are valid only in combination: each call ends in the next mode, and the first in them all."""
    turns, first = cycle(modes), calls.smoke[0]
    smoke, standard, large, nightly = ([(*call, *next(turns)) for call in level] for level in calls[:4])
    broken = [*((*call, *modes[0]) for call in calls.wrong), *((*first, *mode) for mode in wrong)]
    return Calls(smoke, [*((*first, *mode) for mode in modes[1:]), *standard], large, nightly, broken)


def packed_shape(shape: Shape, dtype: str) -> Shape:
    if dtype == "INT32":
        need(shape[-1] % NIBBLES == 0, "the last axis does not fill whole INT32")
        return (*shape[:-1], shape[-1] // NIBBLES)
    need(dtype not in ("INT4", "FLOAT4_E2M1", "FLOAT4_E1M2") or shape[-1] % 2 == 0, "the last axis is odd in 4 bits")
    return shape
