"""A family that knows arguments by their role, so that the versions of an operator share their checks and calls."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple, TypeAlias

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.extents import with_other_extents
from aclnn_cts.cases.families.family import Args, Family, Filling, Misfit, Sample, Shapes, Unmodelled
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Alias, Level, Shape, Tensor
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, Array
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.cases.specs.rules import listed_on, required
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call

# Inputs by role: for a tensor its shape, or a `Tensor` to fix the dtype too. What is left out is a null pointer.
Draft: TypeAlias = dict[str, Any]
Fill: TypeAlias = Callable[[Filling, Call], Array]
EVERYWHERE = "910 310p 310b a2 a3 950"
_UNLISTED = "these dtypes do not go together"
_SMOKE_SAMPLES, _RANDOM_TRIES = 3, 8
_WIDE_INTEGERS = ("INT32", "UINT32", "INT64")


class Drafts(NamedTuple):
    """For all versions and products: each runs those that it takes, and must refuse those that break its rules."""

    usual: Sequence[Draft]
    large: Sequence[Draft] = ()
    nightly: Sequence[Draft] = ()


class Unused(NamedTuple):
    """An output that this call does not write. No page says what becomes of one with another shape."""

    shape: Shape


def members(arg: Any) -> list[Any]:
    """Of a list, of a tensor where one version has that for a list, or of a null pointer."""
    return [*arg] if isinstance(arg, tuple | list) else [] if arg is None else [arg]


def goes(holds: object) -> None:
    """The page requires this of a call's dtypes."""
    need(holds, _UNLISTED)


def alike(*args: Any) -> None:
    """These tensors and lists have one dtype."""
    goes(len({each.dtype for arg in args for each in members(arg)}) <= 1)


def one_of(output: Tensor | None, *shapes: Shape) -> Shape:
    """Where a page gives an output several shapes."""
    return output.shape if output is not None and output.shape in shapes else shapes[0]


def by_slot(slots: Sequence[Tensor | None], roles: str) -> Call:
    """A kernel's tensors by role. One that was absent may still show with a dtype, but has no elements or no axes."""
    own = zip(roles.split(), slots, strict=False)
    return Call(**{role: _unlabelled(slot) for role, slot in own if slot and slot.shape and slot.size})


def _unlabelled(slot: Tensor) -> Tensor:
    return slot if slot.tiled else Tensor(slot.dtype, slot.shape)


def _typed(param: Param, arg: Any, dtype: str, product: str) -> Any:
    """A bare shape gets the lead's dtype, or else the first that the page lists."""
    if isinstance(arg, list):
        typed = [_typed(param, each, dtype, product) for each in arg]
        return typed if param.is_list else typed[0]
    if not param.holds_tensors or arg is None or isinstance(arg, Tensor | Alias):
        return arg
    listed = listed_on(param, product)
    return Tensor(dtype if dtype in listed else "INT32" if "INT32" in listed else listed[0], getattr(arg, "shape", arg))


def _laid_out(arg: Any) -> Any:
    if isinstance(arg, list):
        return tuple(map(_laid_out, arg))
    if not isinstance(arg, Tensor) or arg.layout != "dense":
        return arg
    layout, format = getattr(arg.shape, "layout", "dense"), getattr(arg.shape, "format", "ND")
    return lay_out(arg.dtype, tuple(arg.shape), layout, format)


def _shapes(arg: Any) -> Any:
    return [*map(_shapes, arg)] if isinstance(arg, list) else getattr(arg, "shape", arg)


@dataclass(frozen=True, eq=False)
class ByRole(Family):
    """Each function gets a `Call`: the arguments by role, with `api` and `product`.

    `check` gives the pure outputs by role, each as in a draft or `Unused`. They are None in its call while that is put
    together. The reference gets two calls: the values, and the tensors that hold them.
    """

    name: str = field()
    check: Callable[[Call], Mapping[str, Any]]
    drafts: Callable[[Call], Drafts]  # its call has no arguments, but the `dtype` of the lead
    fills: Mapping[str, Fill] = field(default_factory=dict)
    implied: Mapping[str, Any] = field(default_factory=dict)  # what a version without this argument behaves like
    lead: str = "x"
    # For inputs that depend on each other: gets the call, a seed, and `keep` for a role and its values.
    made: Callable[[Call, int, Callable[[str, Array], Array]], None] | None = None
    kernels: Callable[[Kernel, Call], Iterable[Draft]] | None = None  # the calls that may have launched a kernel
    few: Callable[[str, Call], Sequence[float]] | None = None  # `large_values`, by role
    work: Callable[[Call], int] | None = None  # `operations`
    heavy_on: str = ""  # the products on which it is `heavy`
    exact_sums: bool = True  # False: whole numbers would not make its results exact
    roles: tuple[str, ...] = ()  # of the parameters, in the prototype's order
    product: str = ""
    crossed = False
    small_dtypes = True
    makes_data = True

    def on(self, product: str) -> Family:
        return replace(self, product=product)

    @property
    def heavy(self) -> bool:  # type: ignore[override]
        return self.product in self.heavy_on.split()

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return super().recipes(traits) if self.exact_sums else ("random",)

    def misfit(self, spec: Spec) -> str:
        return "" if len(spec.params) == len(self.roles) else f"it does not have {len(self.roles)} parameters"

    def params(self, spec: Spec) -> dict[str, Param]:
        return dict(zip(self.roles, spec.params, strict=True))

    def call(self, spec: Spec, args: Args) -> Call:
        """A product that the page does not tick gets the calls of one that it does."""
        product = self.product if self.product in spec.supported else next(iter(spec.supported), self.product)
        given = {role: args.get(param.name) for role, param in self.params(spec).items()}
        return Call(**{**self.implied, **given}, api=spec.api.removeprefix("aclnn"), product=product)

    def _due(self, spec: Spec, args: Args) -> Mapping[str, Any]:
        stated(all(args[param.name] is not None or param.optional for param in spec.inputs))
        return self.check(self.call(spec, args))

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        due, shapes = self._due(spec, args), []
        complete = any(args[param.name] is not None for param in spec.outputs if param.role == "out")
        for role, param in self.params(spec).items():
            given, own = args[param.name], due.get(role)
            if param.role == "inout":
                shapes.append(_shapes(given))
            elif param.role == "out":
                if isinstance(own, Unused) or own is None:
                    stated(given is None or (own is not None and given.shape == own.shape))
                elif complete:
                    stated(given is not None or not param.optional)
                    alike(given, [each for each in members(own) if isinstance(each, Tensor)])
                shapes.append(_shapes(own))
        return shapes

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield required(spec, "dtype", f"misfit == '{_UNLISTED}'", _UNLISTED, "parameters and constraints")
        when = f"misfit not in ('', '{_UNLISTED}')"
        yield required(spec, "shape", when, "the arguments do not fit together", "parameters and constraints")

    def completed(self, spec: Spec, draft: Draft, dtype: str) -> tuple[Draft, Exception | None]:
        """By parameter, with dtypes and outputs; and what `check` has against it."""
        params, product = self.params(spec), self.call(spec, {}).product
        given = {**self.implied, **draft}
        args = {param.name: _typed(param, given.get(role), dtype, product) for role, param in params.items()}
        inputs = {param.name: args[param.name] for param in spec.inputs}
        try:
            due = self._due(spec, {name: _laid_out(arg) for name, arg in args.items()})
        except NO_VALUE as objection:
            return inputs | {name: arg for name, arg in args.items() if arg is not None}, objection
        outputs = {role: param for role, param in params.items() if param.role == "out"}
        due = {**due, **{role: arg for role, arg in draft.items() if isinstance(arg, Alias)}}
        return inputs | {p.name: _typed(p, due.get(role), dtype, product) for role, p in outputs.items()}, None

    def _in_version(self, spec: Spec, drafts: Iterable[Draft]) -> Iterator[Draft]:
        params = self.params(spec)
        for draft in drafts:
            lacking = (role for role, arg in draft.items() if role not in params and arg != self.implied.get(role))
            lists = (role for role, arg in draft.items() if isinstance(arg, list) and len(arg) > 1)
            if not any(lacking) and all(params[role].is_list for role in lists):
                yield draft

    def _sorted(self, spec: Spec) -> tuple[list[Sample], list[Sample]]:
        """The samples, among which are the modes that are not modelled, and the breakages."""
        samples, broken, context = list[Sample](), list[Sample](), self.call(spec, {})
        for dtype in filter(ALL_DTYPES.__contains__, listed_on(self.params(spec)[self.lead], context.product)):
            drafts, valid, unmodelled = self.drafts(Call(**vars(context), dtype=dtype)), 0, dict[str, Sample]()
            first, previous = not samples, Draft()
            levels: tuple[Level, ...] = ("standard", "standard", "nightly")
            for at, (level, some) in enumerate(zip(levels, drafts, strict=True)):
                for draft in self._in_version(spec, some):
                    args, objection = self.completed(spec, draft, dtype)
                    if objection is None:
                        valid, previous = valid + 1, args
                        small = not at and valid <= (1 if self.heavy else _SMOKE_SAMPLES)
                        samples.append(Sample(args, "smoke" if small else level, large=at > 0))
                    elif isinstance(objection, Unmodelled):
                        unmodelled.setdefault(str(objection), Sample(args, recipes=("random",)))
                    elif isinstance(objection, Misfit) and first and not at:
                        # The outputs of its neighbour suit it more often than the lead's shape would.
                        broken.append(Sample(previous | args, "smoke"))
            samples += unmodelled.values() if valid else ()
        return samples, broken

    def samples(self, spec: Spec) -> list[Sample]:
        return _sorted(self, spec)[0]

    def breakages(self, spec: Spec) -> list[Sample]:
        return _sorted(self, spec)[1]

    def random_sample(self, spec: Spec, samples: Sequence[Sample], chance: Random) -> Sample:
        """Extents follow from each other and from attributes here, so that few changes leave a valid call."""
        sample = chance.choice([each for each in samples if each.level != "nightly"])
        roles = {param.name: role for role, param in self.params(spec).items()}
        dtype = members(sample.args[self.params(spec)[self.lead].name])[0].dtype
        for _ in range(_RANDOM_TRIES):
            shapes = with_other_extents(spec, {name: _shapes(arg) for name, arg in sample.args.items()}, chance, 0.3)
            with suppress(*NO_VALUE):
                draft = {roles[name]: _reshaped(arg, shapes[name]) for name, arg in sample.args.items()}
                args, objection = self.completed(spec, draft, dtype)
                if objection is None:
                    return sample._replace(args=args)
        return sample

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterator[Args]:
        drafts = self.kernels(kernel, self.call(spec, {})) if self.kernels else ()
        with suppress(*NO_VALUE):
            for draft in self._in_version(spec, drafts):
                args, objection = self.completed(spec, draft, members(draft[self.lead])[0].dtype)
                if objection is None or isinstance(objection, Unmodelled):
                    yield args
        yield from super().from_kernel(spec, kernel)

    def operations(self, spec: Spec, args: Args) -> int:
        return self.work(self.call(spec, args)) if self.work else 0

    def _role(self, spec: Spec, name: str) -> str:
        return self.roles[[*spec.by_name].index(name)]

    def large_values(self, spec: Spec, args: Args, name: str) -> Sequence[float]:
        return self.few(self._role(spec, name), self.call(spec, args)) if self.few else ()

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return ()

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        """The pages name none. FLOAT holds every dtype but the wide integers, which are only moved or summed."""
        dtype = next((each.dtype for each in members(args[spec.outputs[0].name]) if each), "")
        return (dtype if dtype in _WIDE_INTEGERS else "FLOAT",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        fill = self.fills.get(self._role(spec, filling.name))
        return fill(filling, self.call(spec, args)) if fill else filling.ordinary

    def make_data(self, spec: Spec, args: Args, seed: int, keep: Callable[[str, Array], Array]) -> None:
        def kept(role: str, values: Array) -> Array:
            param = self.params(spec)[role]
            return keep(param.name + "[0]" * param.is_list, values)

        if self.made:
            self.made(self.call(spec, args), seed, kept)

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        call = self.call(spec, args)
        call.outputs = [role for role, param in self.params(spec).items() if param.role != "in"]
        return self.call(spec, inputs), call


class Unwidened(ByRole):
    """The reference widens only what it reads at one time, since the inputs are large."""

    widens = False


def _reshaped(arg: Any, shapes: Any) -> Any:
    """A shape with a layout or format of its own stays."""
    if isinstance(arg, list):
        return [*map(_reshaped, arg, shapes)]
    return Tensor(arg.dtype, shapes) if isinstance(arg, Tensor) and type(arg.shape) is tuple else arg


_sorted = lru_cache(maxsize=16)(ByRole._sorted)
