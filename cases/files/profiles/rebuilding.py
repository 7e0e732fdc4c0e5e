"""From one profiled kernel to a valid call of its entry point, with the same tensors."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import prod
from typing import Any, NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.assembler import usual_format
from aclnn_cts.cases.enumeration.scalars import as_scalar, attribute_values
from aclnn_cts.cases.enumeration.typings import listed_dtypes
from aclnn_cts.cases.families.family import Args, InFormat, Shapes, Unmodelled
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.rulebook import result_dtype, rulebook
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.files.profiles.guesses import guesses, nearest_first
from aclnn_cts.cases.model.case import Alias, Arg, Scalar, Shape, Tensor, resolved, tensors_in
from aclnn_cts.cases.model.dtypes import FORMAT_RANKS, KIND
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.cases.specs.spec import Spec

_MOST_WAYS, _MOST_SETTINGS, _MOST_TRIED, _MOST_CHECKED = 48, 400, 2000, 150
_MOST_USUAL = 6
_EXACT = 3  # the best fit: the output has the kernel's shape and dtype


class Rebuilt(NamedTuple):
    args: dict[str, Arg]
    assumed: tuple[str, ...]  # the parameters that the kernel does not show as they are


class NotRebuilt(Exception):
    """The message says why."""


def _without_ones(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def _members(shapes: Shapes | None) -> list[Shape]:
    return [] if shapes is None else shapes if isinstance(shapes, list) else [shapes]


def _in_format(param: Param, tensor: Tensor) -> Tensor:
    """The profile's label stays where the page lists it."""
    listed = (param.formats or "ND").split()
    if tensor.tiled:
        return tensor if "FRACTAL_NZ" in listed else _in_format(param, Tensor(tensor.dtype, tensor.shape))
    if tensor.format in listed and FORMAT_RANKS.get(tensor.format, len(tensor.shape)) == len(tensor.shape):
        return tensor
    return replace(tensor, format=usual_format(param, len(tensor.shape)))


def _tensor(param: Param, given: Shape | Tensor, dtype: str) -> Tensor:
    if isinstance(given, InFormat):
        return Tensor(dtype, tuple(given), format=given.format)
    return _in_format(param, given if isinstance(given, Tensor) else Tensor(dtype, tuple(given), format=""))


def _placed(param: Param, given: Any, dtype: str) -> Arg:
    if given is None or isinstance(given, Alias):
        return given
    members = tuple([_tensor(param, each, dtype) for each in (given if isinstance(given, list) else [given])])
    return members if param.is_list else members[0]


class Rebuilder:
    """For one entry point on one product."""

    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        self.spec, self.traits, self.rules = spec, traits, rulebook(spec, traits, product)
        self._listed = {param.name: listed_dtypes(param, product, traits) for param in spec.params if param.is_typed}
        self._hints = {param.name: traits.input(position) for position, param in enumerate(spec.inputs)}
        self._samples = [] if traits.family.in_pieces else [each.args for each in self.rules.family.samples(spec)]
        self._tried = self._checked = 0
        self._objection = ""

    def _nearest(self, name: str, dtype: str) -> str:
        return min(self._listed[name], key=lambda each: (each != dtype, KIND[each] != KIND[dtype]))

    def _usual(self, param: Param, dtype: str) -> list[Any]:
        sampled = [each[param.name] for each in self._samples if param.name in each]
        hinted = attribute_values(param, self._hints[param.name], self.traits.exact, dtype)
        values = [each.value if isinstance(each, Scalar) else each for each in (*sampled, *hinted)]
        return [*islice(dict.fromkeys(values), _MOST_USUAL), *[None] * param.optional]

    def _tensors(self, given: Args, dtype: str) -> Iterator[dict[str, Arg]]:
        """In the kernel's dtypes, and then in the nearest that the page lists, since the call may have cast them."""
        params = [param for param in self.spec.inputs if param.holds_tensors]
        own = {param.name: _placed(param, given.get(param.name), self._nearest(param.name, dtype)) for param in params}
        yield own
        cast = {
            name: replace(arg, dtype=self._nearest(name, arg.dtype)) if isinstance(arg, Tensor) else arg
            for name, arg in own.items()
        }
        if cast != own:
            yield cast

    def _settings(self, given: Args, tensors: dict[str, Arg], outputs: list[Tensor]) -> Iterator[dict[str, Arg]]:
        held, output = list(tensors_in(tensors).values()), outputs[0]
        params, choices = [param for param in self.spec.inputs if not param.holds_tensors], []
        for param in params:
            dtype = self._nearest(param.name, (held or [output])[0].dtype) if param.is_typed else output.dtype
            if param.name in given or base_type(param.ctype) == "aclDataType":
                values = [given[param.name]] if param.name in given else [dtype, *self._usual(param, "FLOAT")]
            else:
                values = guesses(
                    param, [each.shape for each in held], [each.shape for each in outputs], self._usual(param, dtype)
                )
            if param.kind in ("scalar", "scalar-list"):
                values = [as_scalar(each, dtype) if isinstance(each, int | float) else each for each in values]
            if param.kind == "scalar-list":
                values = [(each,) * len(tensors_in(dict([*tensors.items()][:1]))) for each in values]
            choices.append(values or [None])
        names = [param.name for param in params]
        return (dict(zip(names, each, strict=True)) for each in islice(nearest_first(choices), _MOST_SETTINGS))

    def _output_choices(self, param: Param, due: Shapes | None, slot: Tensor | None, args: Args) -> list[Arg]:
        result = result_dtype(self.traits, self.rules.compute_dtype(dict(args))) or "FLOAT"
        natural = self._nearest(param.name, self.rules.family.output_dtype(param, result))
        dtypes = dict.fromkeys(
            (*[slot.dtype] * (slot.dtype in self._listed[param.name]), natural) if slot else [natural]
        )
        choices = [_placed(param, due, dtype) for dtype in dtypes]
        if slot and isinstance(first := choices[0], Tensor) and slot.shape == first.shape and not slot.tiled:
            choices.insert(0, _in_format(param, replace(slot, dtype=first.dtype)))
        absent = [None] * param.optional
        return list(dict.fromkeys([*choices, *absent] if slot and slot.shape else [*absent, *choices]))

    def _with_outputs(self, given: Args, args: dict[str, Arg], kernel: Kernel) -> Iterator[dict[str, Arg]]:
        """Each output takes the dtype of the first slot of its size that is still free."""
        pure = [param for param in self.spec.outputs if param.role == "out"]
        slots = [slot for slot in kernel.outputs if slot is not None]
        # Some families read the shape that the caller chose.
        chosen = {p.name: _placed(p, given.get(p.name, slot), slot.dtype) for p, slot in zip(pure, slots, strict=False)}
        due = self.rules.output_shapes(args := {**dict.fromkeys(self.spec.by_name), **args, **chosen})
        if due is None:
            self._objection = self._objection or self.rules.unmodelled(args)
            return
        sizes = {prod(shape) for each in due.values() for shape in _members(each)}
        updated = tensors_in({param.name: args[param.name] for param in self.spec.outputs if param.role == "inout"})
        if slots and slots[0].size not in sizes | {each.storage_size for each in updated.values()}:
            return
        choices = []
        for param in pure:
            shapes = _members(due.get(param.name))
            slot = next((slot for slot in slots if shapes and slot.size == prod(shapes[0])), None)
            if slot:
                slots.remove(slot)
            if param.name in given:
                choices.append([_placed(param, given[param.name], (slot or Tensor("FLOAT", ())).dtype)])
            else:
                choices.append(self._output_choices(param, due.get(param.name), slot, args))
        for outputs in islice(nearest_first(choices), 8):
            yield args | {param.name: output for param, output in zip(pure, outputs, strict=True)}

    def _fit(self, args: dict[str, Arg], kernel: Kernel) -> int:
        wanted = next(filter(None, kernel.outputs), None)
        outputs = tensors_in({param.name: args[param.name] for param in self.spec.outputs}).values()
        if wanted is None:
            return _EXACT
        alike = (each for each in outputs if wanted.size in (each.size, each.storage_size))
        fits = (
            2 * (_without_ones(wanted.shape) in map(_without_ones, (x.shape, x.storage_dims)))
            + (x.dtype == wanted.dtype)
            for x in alike
        )
        return max(fits, default=-1)

    def _calls(self, ways: Iterable[Args], kernel: Kernel) -> Iterator[dict[str, Arg]]:
        outputs = [*filter(None, kernel.outputs)] or [*filter(None, kernel.inputs)]
        dtype = (shaped(kernel.inputs) or outputs)[0].dtype
        for given in islice(ways, _MOST_WAYS):
            for tensors in self._tensors(given, dtype):
                for setting in self._settings(given, tensors, outputs):
                    self._tried += 1
                    if self._tried > _MOST_TRIED or self._checked > _MOST_CHECKED:
                        return
                    yield from self._with_outputs(given, tensors | setting, kernel)

    def rebuilt(self, kernel: Kernel) -> Rebuilt:
        """Raises `NotRebuilt`."""
        self._tried, self._checked, self._objection = 0, 0, ""
        best, best_fit = None, -1
        try:
            for args in self._calls(self.rules.family.from_kernel(self.spec, kernel), kernel):
                if (fit := self._fit(args, kernel)) > best_fit:
                    self._checked += 1
                    if broken := self.rules.check(resolved(args)).broken:
                        self._objection = self._objection or broken[0].rule.says
                    else:
                        best, best_fit = args, fit
                if best_fit == _EXACT:
                    break
        except NO_VALUE as error:  # a family's own reading of slots that are not what it expects
            self._objection = self._objection or (str(error) if isinstance(error, Unmodelled) else "")
        if best is None:
            raise NotRebuilt(self._objection)
        return Rebuilt(best, _assumed(best, kernel))


def _assumed(args: dict[str, Arg], kernel: Kernel) -> tuple[str, ...]:
    slots = {(slot.dtype, slot.shape) for slot in (*kernel.inputs, *kernel.outputs) if slot is not None}

    def is_shown(name: str, arg: Arg) -> bool:
        tensors = tensors_in({name: arg}).values()
        return all((each.dtype, each.shape) in slots and not each.strided for each in tensors) and bool(tensors)

    return tuple(name for name, arg in args.items() if arg is not None and not is_shown(name, arg))
