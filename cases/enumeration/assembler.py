"""Turn a family's sample and a choice of dtypes into the arguments of a call."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice, product
from typing import Any

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.scalars import as_scalar
from aclnn_cts.cases.enumeration.typings import Typing, Typings
from aclnn_cts.cases.families.family import Args, InFormat, Sample, Shapes
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Alias, Arg, Scalar, Shape, Tensor, tensors_in
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, CHANNELS_FIRST, FORMAT_RANKS
from aclnn_cts.cases.model.layouts import TILED, Laid, lay_out, splits_bytes
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.specs.spec import Spec

_MOST_SETTINGS = 64
_SCALARS_IN_A_LIST = 3


def usual_format(param: Param, rank: int) -> str:
    """Where the page does not list ND, it is named by rank as torch_npu does, unless the page lists only another."""
    listed, named = (param.formats or "ND").split(), CHANNELS_FIRST.get(rank, "ND")
    own = [each for each in listed if FORMAT_RANKS.get(each) == rank]
    return "ND" if "ND" in listed else own[0] if own and named not in own else named


def _tensor(param: Param, dtype: str, shape: Shape | Tensor, layout: str) -> Tensor:
    if isinstance(shape, Tensor):
        dtype, shape = shape.dtype, shape.shape
    if isinstance(shape, Laid):
        layout = shape.layout
    elif param.formats == "FRACTAL_NZ" and layout not in TILED:
        layout = "nz"
    if layout in TILED and len(shape) < 2:
        layout = "dense"
    tensor = lay_out(dtype, tuple(shape), layout if shape else "dense")
    if layout in TILED:
        return tensor
    if splits_bytes(tensor):
        tensor = lay_out(dtype, tuple(shape))
    format = shape.format if isinstance(shape, InFormat) else usual_format(param, len(shape))
    return tensor if format == "ND" else replace(tensor, format=format)


def _placed(param: Param, dtype: str, shapes: Shapes | Alias | None, layout: str) -> Arg:
    if shapes is None or isinstance(shapes, Alias):
        return shapes
    if isinstance(shapes, list):
        return tuple([_tensor(param, dtype, shape, layout) for shape in shapes])
    return (_tensor(param, dtype, shapes, layout),) if param.is_list else _tensor(param, dtype, shapes, layout)


def _fixed_dtype(arg: object, otherwise: str = "") -> str:
    """That which a sample gives a tensor, or the members of a list."""
    return getattr(arg[0] if isinstance(arg, list) and arg else arg, "dtype", otherwise)


def _untyped(arg: Any) -> Any:
    return [*map(_untyped, arg)] if isinstance(arg, list) else arg.shape if isinstance(arg, Tensor) else arg


class Assembler(Typings):
    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        super().__init__(spec, traits, product)
        self.samples = list(self.rules.family.samples(spec))
        self.first = self.samples[0].args
        self._everyday = lru_cache(maxsize=64)(self._first_valid)
        # Where samples fix the lead's dtype, each dtype has an everyday call of its own.
        leads = ((sample.args.get(self.lead.name), sample.args) for sample in reversed(self.samples))
        self._firsts = {_fixed_dtype(lead): args for lead, args in leads if _fixed_dtype(lead)}
        named = [param for param in spec.tensors if "NCHW" in (param.formats or "") and self.rules.family.names_formats]
        self._named = {param.name: replace(param, formats="NCHW") for param in named}
        # What no sample fixes is tried through all of its values.
        self.attributes = [
            param
            for param in spec.inputs
            if not param.holds_tensors and param.name not in self.first and base_type(param.ctype) != "aclDataType"
        ]

    def samples_in(self, dtype: str) -> list[Sample]:
        """Those that do not fix another dtype for the lead."""
        return [each for each in self.samples if _fixed_dtype(each.args.get(self.lead.name), dtype) == dtype]

    def first_in(self, typing: Typing) -> Args:
        """The everyday sample, in these dtypes."""
        if not self._firsts:
            return self.first
        first = self._firsts.get(typing[self.lead.name], self.first)
        return {name: _untyped(arg) for name, arg in first.items()}

    def _search(self, dtype: str) -> Typing | None:
        if not self._firsts:
            return super()._search(dtype)
        first = self._firsts.get(dtype)
        return {p.name: _fixed_dtype(first.get(p.name), dtype) for p in self.typed} if first else None

    def everyday(self, typing: Typing) -> dict[str, Arg]:
        """With the first setting of the attributes that is valid, since that can depend on the dtypes."""
        return dict(self._everyday(tuple(typing.items())))

    def _first_valid(self, dtypes: tuple[tuple[str, str], ...]) -> dict[str, Arg]:
        first = self.first_in(typing := dict(dtypes))
        if self.is_valid(usual := self.args(typing, first)):
            return usual
        settings = (self.args(typing, {**setting, **first}) for setting in self.settings(typing)[:4])
        return next((args for args in settings if args != usual and self.is_valid(args)), usual)

    def with_natural_outputs(self, typing: Typing) -> Typing:
        """Unless the page leaves that open, as where a mode lowers the compute dtype."""
        natural = super().with_natural_outputs(typing)
        if natural == typing:
            return natural
        lost, kept = ({check.rule for check in self.rules.check(self.everyday(t)).broken} for t in (natural, typing))
        return typing if kept < lost and (not kept or all(rule.status is None for rule in lost - kept)) else natural

    def settings(self, typing: Typing) -> list[dict[str, Any]]:
        """Every combination of the attributes' values, the usual one first."""
        choices = [self.choices(param, typing.get(param.name, "")) for param in self.attributes]
        names = [param.name for param in self.attributes]
        return [dict(zip(names, values, strict=True)) for values in islice(product(*choices), _MOST_SETTINGS)]

    def _attribute(self, param: Param, typing: Typing, sample: Args) -> Any:
        value = sample[param.name] if param.name in sample else self.usual(param, typing)
        if param.kind == "scalar" and isinstance(value, int | float):
            return as_scalar(value, typing[param.name])
        if param.kind != "scalar-list" or not isinstance(value, Scalar):
            return value
        # Neighbours differ, so that a kernel which takes one for all is caught.
        others = [each for each in self.choices(param, value.dtype) if each != value]
        period = [value, *others][:_SCALARS_IN_A_LIST]
        return tuple([period[at % len(period)] for at in range(len(sample[self.lead.name]))])

    def args(self, typing: Typing, sample: Args, layouts: Mapping[str, str] | None = None) -> dict[str, Arg]:
        """Outputs that the sample leaves out get the shapes that are due, or where none are, the lead's."""
        layouts, args = layouts or {}, dict[str, Arg].fromkeys(self.spec.by_name)
        sample = self.traits.family.for_dtypes(self.spec, sample, typing, self.product)
        for param in self.spec.inputs:
            name = param.name
            if param.holds_tensors:
                args[name] = _placed(
                    self._named.get(name, param), typing[name], sample[name], layouts.get(name, "dense")
                )
            else:
                args[name] = self._attribute(param, typing, sample)
        for name, dtype in self.traits.family.chosen_dtypes(self.spec, args, typing).items():
            # A dtype that the page does not list is being tried on purpose, and one without data cannot be.
            typing = {**typing, name: dtype} if typing[name] in self.listed[name] and dtype in ALL_DTYPES else typing
            args[name] = Tensor(typing[name], ())
        due = self.rules.output_shapes(args) or self._any_shapes(args)
        for param in self.spec.outputs:
            if param.role == "out":
                name = param.name
                given = sample.get(name, due[name])
                shapes, layout = (due[name], given) if isinstance(given, str) else (given, layouts.get(name, "dense"))
                args[name] = _placed(self._named.get(name, param), typing[name], shapes, layout)
        return args

    def _any_shapes(self, args: dict[str, Arg]) -> dict[str, Shapes]:
        shapes = [tensor.shape for tensor in tensors_in({"": args[self.lead.name]}).values()]
        return {param.name: shapes if param.is_list else next(iter(shapes), (1,)) for param in self.spec.outputs}
