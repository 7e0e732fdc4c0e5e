"""The family of products whose pages list the dtypes that go together, product by product."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from math import prod
from random import Random
from typing import Any, NamedTuple
from zlib import crc32

from aclnn_cts.cases.families.described import modelled, stated
from aclnn_cts.cases.families.extents import random_extent
from aclnn_cts.cases.families.family import Args, Family, Filling, Misfit, Sample, Shapes, Unmodelled
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level, Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.rules import required
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.quantised_products.parts.data import SMALL_WHOLE, values_for
from aclnn_cts.oracles.operators.quantised_products.parts.forms import WORDS, Call, Form
from aclnn_cts.oracles.operators.quantised_products.parts.kernels import SLOTS, ways_to

QUANTISED = Traits(result="converted", exact=False)
_EARLIER = ("8.5.0", "9.0.0")  # releases whose tables also have rows that are gone since
_UNLISTED = "no row of the tables has these dtypes"
_WORDS = {
    "-": (None,),
    "F32": ("FLOAT",),
    "F16": ("FLOAT16",),
    "BF16": ("BFLOAT16",),
    "E4M3": ("FLOAT8_E4M3FN",),
    "FP8": ("FLOAT8_E4M3FN", "FLOAT8_E5M2"),
    "FP4": ("FLOAT4_E2M1",),
    "E8M0": ("FLOAT8_E8M0",),
    "PACKED": ("UINT64", "INT64"),
}
# M, K and N.
_EXTENTS: list[Shape] = [
    *((5, 35, 19), (17, 67, 33), (16, 32, 48), (1, 7, 5), (3, 1, 5), (3, 7, 1)),
    *(each for at in (15, 16, 17, 127, 128, 129, 255, 256, 257) for each in ((at, 19, 5), (3, at, 5), (3, 19, at))),
]
_LARGE: list[Shape] = [(2, 16385, 3), (1, 1024, 257), (2051, 3, 2), (129, 257, 131)]
_NIGHTLY: list[Shape] = [(1, 65528, 2), (513, 513, 513), (16, 4096, 1280), (65535, 2, 3)]
_MOST_RANDOM_EXTENT = 300


class Row(NamedTuple):
    products: str  # empty for all
    cells: str  # for each column its dtypes, between slashes; "-" is a null pointer
    forms: tuple[Form, ...] | str  # or in words, a mode that is not modelled
    since: str = ""  # the first release that has it

    @property
    def modelled(self) -> tuple[Form, ...]:
        return () if isinstance(self.forms, str) else self.forms

    def choices(self) -> list[list[str | None]]:
        cells = (cell.split("/") for cell in self.cells.split())
        return [[dtype for word in cell for dtype in _WORDS.get(word, (word,))] for cell in cells]


class _Kind(NamedTuple):
    """One way to fill in a row."""

    form: Form
    dtypes: dict[str, str | None]
    is_first: bool  # of its row and form, among those with its dtype of x1


def _picked(turn: int, name: str, choices: Sequence[Any]) -> Any:
    return choices[crc32(f"{turn * turn} {name}".encode()) // 7 % len(choices) if turn else 0]


@dataclass(frozen=True, eq=False)
class Tabled(Family):
    """The reference gets two `Call`s: the values, and the tensors that hold them with their extents and form.

    A tensor that has no column is reserved, and must be a null pointer.
    """

    roles: str  # of the parameters, in the prototype's order
    columns: str
    rows: Sequence[Row]
    typical: float = 32  # about how large the data makes a result
    product: str = ""
    name: str = "quantised matmul"
    crossed = False
    small_dtypes = True
    main_kernels = "MatMul|Conv"

    def on(self, product: str) -> Family:
        return replace(self, product=product)

    def _names(self, spec: Spec) -> dict[str, str]:
        return dict(zip(self.roles.split(), spec.by_name, strict=True))

    def _call(self, spec: Spec, args: Args) -> Call:
        given = {role: args.get(name) for role, name in self._names(spec).items()}
        return Call(**given, api=spec.api, product=self.product)

    def _rows(self, spec: Spec) -> list[tuple[Row, dict[str, list[str | None]]]]:
        """Without those that need a parameter which the entry point lacks. A product without any has all."""
        release, names = spec.borrowed.get(self.product, spec.release), self._names(spec)
        current = [row for row in self.rows if release not in _EARLIER or release >= row.since]
        rows = [row for row in current if holds_on(row.products, self.product)] or current
        tables = ((row, dict(zip(self.columns.split(), row.choices(), strict=True))) for row in rows)
        return [
            (row, {role: cell for role, cell in cells.items() if role in names})
            for row, cells in tables
            if all(role in names or None in cell for role, cell in cells.items())
        ]

    def _forms(self, spec: Spec, args: Args) -> list[Form]:
        """While a call is put together, its output is not there yet."""
        roles = {role: spec.by_name[name] for role, name in self._names(spec).items()}
        given = {role: args[param.name] for role, param in roles.items() if param.kind == "tensor"}
        stated(all(tensor or roles[role].optional or role == "out" for role, tensor in given.items()))
        dtypes = {role: tensor and tensor.dtype for role, tensor in given.items() if tensor or role != "out"}
        fitting = [
            row for row, cells in _rows_of(self, spec) if all(dtypes[r] in cells.get(r, (None,)) for r in dtypes)
        ]
        if fitting and isinstance(mode := fitting[0].forms, str):
            raise Unmodelled(mode)
        return [*dict.fromkeys(form for row in fitting for form in row.modelled)]

    def _checked(self, spec: Spec, args: Args) -> tuple[Call, Shape]:
        """By the first form that fits. A form that leaves the call open goes before those that refuse it."""
        forms, refusals = self._forms(spec, args), list[ValueError]()
        changed = spec.borrowed.get(self.product, spec.release) in _EARLIER and self.product == "950"
        modelled(forms or not changed, "dtypes that only the tables of an earlier release may list")
        for form in forms:
            call = self._call(spec, args)
            try:
                call.form, shape = form, form.check(call)
                return call, shape
            except ValueError as refusal:
                refusals.append(refusal)
        raise min(refusals, key=lambda each: isinstance(each, Misfit), default=Misfit(_UNLISTED))

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        return [self._checked(spec, args)[1]]

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield required(spec, "dtype", f"misfit == '{_UNLISTED}'", _UNLISTED, "constraints")
        when = f"misfit not in ('', '{_UNLISTED}')"
        yield required(spec, "shape", when, "the arguments do not fit together", "parameters and constraints")

    def _kinds(self, spec: Spec) -> dict[str | None, list[_Kind]]:
        """By the dtype of x1."""
        kinds: dict[str | None, list[_Kind]] = {}
        for row, cells in _rows_of(self, spec):
            for form, lead in product(row.modelled, cells["x1"]):
                for at, dtypes in enumerate(product(*(cells | {"x1": [lead]}).values())):
                    kinds.setdefault(lead, []).append(_Kind(form, dict(zip(cells, dtypes, strict=True)), not at))
        return kinds

    def _sample(self, spec: Spec, kind: _Kind, extents: Shape, turn: int, level: Level, large: bool = False) -> Sample:
        names = self._names(spec)
        call = self._call(spec, {names[role]: Tensor(dtype, ()) for role, dtype in kind.dtypes.items() if dtype})
        kind.form.make(call, extents, partial(_picked, turn), large)
        return Sample({name: getattr(call, role) for role, name in names.items()}, level, large=large)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        """Each combination of dtypes comes once or more, and so does each set of extents in each dtype of x1."""
        for kinds in self._kinds(spec).values():
            firsts = [kind for kind in kinds if kind.is_first]
            for turn in range(max(len(firsts), 3)):
                yield self._sample(spec, firsts[turn % len(firsts)], _EXTENTS[turn % 3], turn, "smoke")
            for turn in range(3, 3 + max(len(kinds), len(_EXTENTS))):
                yield self._sample(spec, kinds[turn % len(kinds)], _EXTENTS[turn % len(_EXTENTS)], turn, "standard")
            for turn in range(max(len(firsts), len(_LARGE))):
                kind = firsts[turn % len(firsts)]
                yield self._sample(spec, kind, _LARGE[turn % len(_LARGE)], turn, "standard", large=True)
                yield self._sample(spec, kind, _NIGHTLY[turn % len(_NIGHTLY)], turn, "nightly", large=True)

    def random_sample(self, spec: Spec, samples: Sequence[Sample], chance: Random) -> Sample:
        kind = chance.choice(self._kinds(spec)[self._call(spec, samples[0].args).x1.dtype])
        extents = tuple(min(random_extent(chance), _MOST_RANDOM_EXTENT) for _ in range(3))
        return self._sample(spec, kind, extents, chance.randrange(1 << 16), "standard")

    def operations(self, spec: Spec, args: Args) -> int:
        call, shape = self._checked(spec, args)
        return 2 * prod(shape) * int(call.k or 0)

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        if kernel.type.lower() not in SLOTS:
            return super().from_kernel(spec, kernel)
        names, forms = self._names(spec), [form for row, _ in _rows_of(self, spec) for form in row.modelled]
        return (
            {names[role]: value for role, value in way.items() if role in names}
            for way in ways_to(kernel, forms, "transpose2" in names)
            if all(role in names for role, value in way.items() if isinstance(value, Tensor))
        )

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return ()

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        return (getattr(args[spec.outputs[0].name], "dtype", "FLOAT"),)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()

    def large_values(self, spec: Spec, args: Args, name: str) -> Sequence[float]:
        is_operand = name in (self._names(spec)[role] for role in ("x1", "x2"))
        return SMALL_WHOLE.tolist() if is_operand and args[name].dtype not in WORDS else ()

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        role = next(role for role, name in self._names(spec).items() if name == filling.name)
        return values_for(role, filling, self._call(spec, args), self.typical)

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return self._call(spec, inputs), self._checked(spec, args)[0]


_rows_of = lru_cache(maxsize=16)(Tabled._rows)
