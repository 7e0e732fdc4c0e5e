"""The families whose samples are scenes, and whose functions get a call's arguments by role."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from typing import Any, ClassVar, TypeAlias

from aclnn_cts.cases.families.described import Described, need, stated
from aclnn_cts.cases.families.family import Args, Family, Sample, Shapes, Unmodelled, float_if_only_that
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level, Shape, Tensor, member_name
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.cases.specs.rules import listed_on, open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call, members, role_of
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, geometry_of
from aclnn_cts.oracles.operators.transformer.attention.parts.profiled import (
    by_their_kind,
    guessed_inputs,
    in_their_order,
)
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes, arguments_of
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import visible_pairs

# Gives a role its values, which it makes from each tensor and a seed, and notes them in the call of values.
Fill: TypeAlias = Callable[[str, Callable[[Tensor, int], Array]], None]

_USUAL = {
    "sparse_mode": 0,
    "pre_tokens": UNBOUNDED,
    "next_tokens": UNBOUNDED,
    "keep_prob": 1.0,
    "running_totals": True,  # the lengths of packed sequences
    "fast_modes": {},  # by the query's dtype: the values of innerPrecise under which the scores are rounded to it
    "unmodelled": {},  # attributes that select such a mode, so that a run lists it as not judged
    "cache_layout": "BSND",  # of a paged cache with four axes
}
_SMOKE_SCENES = 3
_SWEEP_STEP = 7  # at the standard level
_LONGEST_RANDOM = 300


def _absent(param: Param) -> Any:
    return {"plain": False if base_type(param.ctype) == "bool" else 0, "text": ""}.get(param.kind)


@lru_cache(maxsize=128)
def _listed(spec: Spec, product: str) -> dict[str, tuple[str, ...]]:
    return {param.name: listed_on(param, product) for param in spec.tensor_holders}


def _are_listed(spec: Spec, product: str, args: Args) -> bool:
    given = (
        (each, listed) for name, listed in _listed(spec, product).items() if args[name] for each in members(args[name])
    )
    return all(each and each.dtype in listed for each, listed in given)


@dataclass(frozen=True, eq=False)
class ByRole(Family):
    """The reference gets the call of tensors, the call of values and the geometry."""

    scenes: Scenes
    limits: Callable[[Call, Geometry], Geometry | None]  # what the page asks beyond that the shapes fit
    # The attributes that a scene leaves alone or that the entry point lacks, and the conventions of its page.
    usual: Mapping[str, Any] = field(default_factory=dict)
    renamed: tuple[tuple[str, str], ...] = ()  # parameters whose role is not the usual one of their name
    product: str = ""  # empty while data is made, when `limits` must let pass what any product takes
    name: str = "attention"
    _blanks: dict[str, dict[str, Any]] = field(default_factory=dict, init=False)
    crossed = False
    costly = True
    makes_data = True
    grows = False  # the lengths would stay behind
    widens = False
    main_kernels = "Attention|Indexer"
    products: ClassVar[int] = 2  # of matrices, with a row for each query and a column for each key
    lead_dtypes: ClassVar[tuple[str, ...]] = ("FLOAT", "FLOAT16", "BFLOAT16")  # of its samples

    @abstractmethod
    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        """Of the outputs that the call asks for, by role."""

    @abstractmethod
    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        """`v` starts with the attributes and `seed_of_data` alone."""

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        return arguments_of(c, scene, dtype)

    def output_dtypes(self, c: Call) -> dict[str, str]:
        """By role, of those that have neither the query's dtype nor only one."""
        return {}

    def on(self, product: str) -> "ByRole":
        return replace(self, product=product)

    def call(self, api: str, params: Sequence[Param], args: Args) -> Call:
        if api not in self._blanks:
            names = {dict(self.renamed).get(param.name) or role_of(param.name): param.name for param in params}
            outputs = [role for role, param in zip(names, params, strict=True) if param.role != "in"]
            about = {"names": names, "outputs": outputs, "api": api.removeprefix("aclnn"), "product": self.product}
            self._blanks[api] = {**_USUAL, **self.usual, **about}
        blank = self._blanks[api]
        return Call(**blank | {role: args[name] for role, name in blank["names"].items() if name in args})

    def geometry(self, c: Call) -> Geometry:
        g = geometry_of(c)
        return self.limits(c, g) or g

    def _checked(self, spec: Spec, args: Args) -> tuple[Call, Geometry]:
        stated(all(args[param.name] is not None or param.optional for param in spec.inputs))
        c = self.call(spec.api, spec.params, args)
        return c, self.geometry(c)

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        c, g = self._checked(spec, args)
        shapes: dict[str, Any] = self.shapes(c, g)
        return [shapes.get(role) for role in c.outputs]  # type: ignore[misc]

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        says = "the arguments do not fit together"
        yield required(spec, "shape", "misfit != ''", says, "parameters and constraints")
        for param in spec.outputs:
            when = f"null({param.name}) and len({param.name}_shape) > 0"
            yield from [open_rule("null", when, f"{param.name} is asked for, but is a null pointer")] * param.optional

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return (spec.inputs[0].name,)

    def output_dtype(self, param: Param, result: str) -> str:
        return super().output_dtype(param, float_if_only_that(param, result))

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()

    def completed(self, spec: Spec, given: dict[str, Any]) -> dict[str, Any]:
        """All arguments by parameter, from some inputs by role. Raises where that is no valid call of this spec."""
        blank = self.call(spec.api, spec.params, {})
        stated(all(blank.has(role) or value in (None, getattr(blank, role)) for role, value in given.items()))
        known = vars(blank) | given
        args = {name: known.get(role) for role, name in blank.names.items()}
        args |= {param.name: _absent(param) for param in spec.params if args[param.name] is None}
        c, g = self._checked(spec, args)
        for role, shape in self.shapes(c, g).items():
            if role in c.outputs:
                listed = _listed(spec, self.product)[c.names[role]]
                dtype = listed[0] if len(listed) == 1 else self.output_dtypes(c).get(role, c.query.dtype)
                args[c.names[role]] = Tensor(dtype, shape)
        stated(all(args[param.name] or param.optional for param in spec.outputs))
        stated(_are_listed(spec, self.product, args))
        return args

    def sample(self, spec: Spec, scene: Scene, dtype: str, level: Level = "standard") -> Sample | None:
        try:
            args = self.completed(spec, self.inputs_of(self.call(spec.api, spec.params, {}), scene, dtype))
        except NO_VALUE:
            return None
        # A list that is given by its shapes is tried in other dtypes too.
        for name in (param.name for param in spec.params if param.is_list):
            args[name] = [each.shape if each.dtype == dtype else each for each in args[name]]
        return Sample(args, level)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        """A product that the page does not tick gets those of one that it does."""
        own = self if self.product in spec.supported else self.on(spec.supported[0])
        usual, large, nightly, sweep = self.scenes
        listed = _listed(spec, own.product)[spec.inputs[0].name]
        dtypes = [dtype for dtype in listed if dtype in self.lead_dtypes]

        def valid(scenes: Iterable[Scene], dtype: str, level: Level) -> Iterator[Sample]:
            return filter(None, (own.sample(spec, scene, dtype, level) for scene in scenes))

        for turn, dtype in enumerate(dtypes):
            for at, sample in enumerate(valid(usual, dtype, "standard")):
                yield sample._replace(level="smoke") if at < _SMOKE_SCENES else sample
            for at in range(turn, len(sweep), len(dtypes)):
                yield from valid(sweep[at : at + 1], dtype, "nightly" if at % _SWEEP_STEP else "standard")
            yield from (sample._replace(large=True) for sample in valid(large, dtype, "standard"))
            yield from (sample._replace(large=True) for sample in valid(nightly, dtype, "nightly"))

    def random_sample(self, spec: Spec, samples: Sequence[Sample], chance: Random) -> Sample:
        """A scene with other lengths."""
        scene = chance.choice(self.scenes.usual)
        queries = tuple(each and chance.randint(1, min(3 * each - 2, _LONGEST_RANDOM)) for each in scene.queries)
        same = scene.queries == scene.keys
        keys = queries if same else tuple(each + chance.randrange(_LONGEST_RANDOM) for each in queries)
        dtype = samples[0].args[spec.inputs[0].name].dtype
        return self.sample(spec, scene._replace(queries=queries, keys=keys), dtype) or chance.choice(samples[:3])

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        sample = next(self.samples(spec))
        c = self.call(spec.api, spec.params, sample.args)
        beyond = isinstance(c.key_lengths, tuple) and (*c.key_lengths[:-1], c.key_lengths[-1] + _LONGEST_RANDOM)
        wrong = {"layout": "DNSB", "heads": c.heads and c.heads + 1, "key_heads": 7, "key_lengths": beyond}
        for role, value in (wrong | c.unmodelled).items():
            if value and c.has(role):
                yield sample._replace(args={**sample.args, c.names[role]: value})

    def operations(self, spec: Spec, args: Args) -> int:
        c, g = self._checked(spec, args)
        try:
            return self.products * g.query.heads * (g.query.width + g.value_width) * visible_pairs(c, g)
        except LeftOpen:
            return 0

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterator[Args]:
        blank, shown = self.call(spec.api, spec.params, {}), {each.shape for each in shaped(kernel.outputs)}
        slotted = {param.name for param in spec.inputs if param.holds_tensors or param.kind == "array"}
        roles = [role for role, name in blank.names.items() if name in slotted]
        tensors, unmodelled = (by_their_kind if blank.has("drop_mask") else in_their_order)(roles, kernel), None
        for given in guessed_inputs(blank, tensors, kernel):
            try:
                args = self.completed(spec, given)
            except NO_VALUE as error:
                unmodelled = error if isinstance(error, Unmodelled) else unmodelled
                continue
            c, g = self._checked(spec, args)
            unsure = ("peak", "total") if g.packed or c.idle else ()  # their pages give them two shapes
            due = (getattr(c, role) for role in c.outputs if role not in (*unsure, "scores"))
            if all(each.shape in shown for each in due if each):
                yield args | {param.name: list(args[param.name]) for param in spec.params if param.is_list}
        if unmodelled:
            raise unmodelled

    def make_data(self, spec: Spec, args: Args, seed: int, keep: Callable[[str, Array], Array]) -> None:
        stated(_are_listed(spec, self.product, args))
        c, g = self._checked(spec, args)
        self.shapes(c, g)
        v = self.call(spec.api, spec.params, {p.name: args[p.name] for p in spec.inputs if not p.holds_tensors})
        v.seed_of_data = seed

        def fill(role: str, make: Callable[[Tensor, int], Array]) -> None:
            arg = getattr(c, role)
            if role in c.outputs or arg is None or not isinstance(members(arg)[0], Tensor):
                return
            name, own = c.names[role], seed + 1009 * list(c.names).index(role)
            if isinstance(arg, Tensor):
                setattr(v, role, keep(name, make(arg, own)))
            else:
                setattr(v, role, [keep(member_name(name, at), make(each, own + at)) for at, each in enumerate(arg)])

        try:
            self.make_values(c, v, g, fill)
        except LeftOpen:  # and so is the call, whatever the other tensors hold
            return

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        c, g = self._checked(spec, args)
        return c, self.call(spec.api, spec.params, inputs), g


class Sparing(Described):
    """For the operators around attention, whose smallest calls are costly too."""

    crossed = False
    costly = True

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()


def check_dtypes(c: Call, roles: str) -> None:
    """These have the query's."""
    tensors = (each for role in roles.split() for each in members(getattr(c, role)) if each)
    need(all(each.dtype == c.query.dtype for each in tensors), "a tensor lacks the dtype of the query")
