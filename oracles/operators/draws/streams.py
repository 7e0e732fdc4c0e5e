"""The family of operators that take a seed and an offset, and the random streams that these name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any
from zlib import crc32

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.data.sequences import RESEEDED, STREAM_STEP
from aclnn_cts.cases.families.described import Calls, Inputs
from aclnn_cts.cases.families.family import Args, Filling, Sample, Shapes
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level, Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec

DRAWING = Traits(result="converted", exact=False)
_STREAMS = {"seed": (1234, 0, 7, 2**40 + 3), "offset": (0, 4, 1028, 0, 2**33)}
# The everyday shape is large enough to refute a wrong parameter.
EVERYDAY = (33, 67)
_SMALL = ((), (1,), (0, 3), (31,), (127,), (128,), (129,), (257,), (2, 1, 3, 1, 2, 1, 2, 17))


def of_all_sizes(usual: Inputs, others: Sequence[Inputs], wrong: Sequence[Inputs] = ()) -> Calls:
    """Calls that begin with a shape. The first of the other parameters also runs at the smoke level."""
    return Calls(
        [(EVERYDAY, *usual), *(((4099,), *each) for each in others[:1]), ((2, 3, 5), *usual)],
        [*((shape, *usual) for shape in _SMALL), *(((4099,), *each) for each in others[1:])],
        [((3, 21841), *usual)],
        [((1048583,), *usual), ((2049, 1025), *usual)],
        [((3, 5), *each) for each in wrong],
    )


def _stream_key(seeding: Sequence[Any]) -> int:
    """From the seed, and then the parts of the offset."""
    seed, *offsets = (each if isinstance(each, int) else each.item() for each in seeding)
    return crc32(f"{seed} {sum(offsets)}".encode())


def chances(shape: Shape, seeding: Sequence[Any]) -> Array:
    """Uniform and never 0, for the one right answer that a reference shows."""
    return np.maximum(noise.unit(prod(shape), _stream_key(seeding) << 32), 2.0**-54).reshape(shape)


def seeded(t: Any, seeding: Sequence[Any]) -> Any:
    """torch, whose generator on the CPU has no offset, in a stream of its own for each seed and offset."""
    (t.default_generator if t.empty(0).is_cpu else t).manual_seed(_stream_key(seeding))
    return t


def unlike_any_draw(filling: Filling, *inputs: object) -> Array:
    """So that an element which is not overwritten shows."""
    dtype = filling.ordinary.dtype
    if dtype.kind in "iu":
        return np.full(filling.ordinary.shape, np.iinfo(dtype).min or np.iinfo(dtype).max, dtype)
    return np.full(filling.ordinary.shape, 0.0 if dtype.kind == "b" else -30000.0)


def _word(name: str) -> str:
    return next(filter(name.startswith, _STREAMS), "")


@dataclass(frozen=True, eq=False)
class Drawn(Fitted):
    """`calls` leave out the seed and the offset, which take turns through a few values."""

    reseeded: int = 1  # so many of the smoke calls are also held against another seed and another offset

    def _samples(self, spec: Spec, calls: Sequence[Inputs], level: Level, large: bool = False) -> Iterator[Sample]:
        for sample in super()._samples(spec, calls, level, large):
            turn = crc32(repr(sample.args).encode())
            stream = {
                param.name: (1,) if param.holds_tensors else values[turn % len(values)]
                for param in spec.inputs
                if (values := _STREAMS.get(_word(param.name)))
            }
            yield sample._replace(args={**sample.args, **stream})

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from super().samples(spec)
        for sample in self._samples(spec, self.calls.smoke[: self.reseeded], "smoke"):
            yield from (sample._replace(sequence=each, recipes=("random",)) for each in RESEEDED)

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        yield from super().breakages(spec)
        yield Sample({**next(self.samples(spec)).args, "offset": STREAM_STEP // 2})

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        if _word(filling.name):
            return np.asarray(STREAM_STEP * np.floor(2 + filling.chance * 2**31))
        return super().data(spec, args, filling)


@dataclass(frozen=True, eq=False)
class DrawnIntoOutput(Drawn):
    """The output alone gives the shape. It comes before the inputs in `calls`, for `shapes` and for the reference."""

    def _samples(self, spec: Spec, calls: Sequence[Inputs], level: Level, large: bool = False) -> Iterator[Sample]:
        for call, sample in zip(calls, super()._samples(spec, [each[1:] for each in calls], level, large), strict=True):
            yield sample._replace(args={**sample.args, spec.outputs[0].name: call[0]})

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        return [self.shapes(*(args[param.name] for param in (*spec.outputs, *spec.inputs)))]

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [args[spec.outputs[0].name].shape, *inputs.values()]


def first_shape(x: Any, *others: object) -> Shape:
    return tuple(x.shape)
