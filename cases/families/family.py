"""What a family says of its operators. Subclass `Family` for arguments that fit together in a new way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from aclnn_cts.cases.families.extents import with_other_extents
from aclnn_cts.cases.families.kernels import lined_up
from aclnn_cts.cases.model.call import Maker
from aclnn_cts.cases.model.case import Level, Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

if TYPE_CHECKING:
    from aclnn_cts.cases.families.traits import Input, Traits

# A call's arguments by parameter: tensors, scalars, tuples of them, tuples of numbers, plain values or None.
Args: TypeAlias = Mapping[str, Any]
# The shape of a tensor, or a list with one for each member of a tensor list.
Shapes: TypeAlias = Shape | list[Shape]
_POSITION_DTYPES = {"INT32", "INT64"}


def _listed(param: Param) -> set[str]:
    return set(" ".join(param.dtypes.values()).split())


def float_if_only_that(param: Param, result: str) -> str:
    """An output that can only be FLOAT, as a norm's statistic, has all of its digits."""
    return "FLOAT" if _listed(param) == {"FLOAT"} else result


class InFormat(tuple[int, ...]):
    """A shape, of a sample or an output, whose tensor has this format and not the usual one of its rank."""

    format: str

    def __new__(cls, shape: Iterable[int], format: str) -> "InFormat":
        own = super().__new__(cls, shape)
        own.format = format
        return own


class Sample(NamedTuple):
    """Shapes and attributes, by parameter. Outputs follow from them, and other attributes take their usual values."""

    # A shape for a tensor, a list of shapes for a tensor list, None for a null pointer, else the value. A `Tensor` in
    # the place of a shape also fixes the dtype, and for an output a text names its layout.
    args: Args
    level: Level = "standard"  # the lowest that runs it
    recipes: tuple[str, ...] = ()  # in place of the family's own
    large: bool = False  # below the nightly level, integers of one dtype for each width stand for the others
    sequence: str = ""  # its cases are several calls: see `data/sequences.py`


class Filling(NamedTuple):
    """One input tensor that is being given its values."""

    name: str  # of its parameter
    hint: "Input"
    recipe: str
    ordinary: Array  # what the recipe gives, in the tensor's shape and dtype
    chance: Array  # seeded numbers, uniform on [0, 1), in the same shape
    member: int = 0  # its place in a list


class Misfit(ValueError):
    """From `output_shapes`: the inputs break a requirement, which the message names."""


class Unmodelled(ValueError):
    """From `output_shapes`: the page settles this call, but the suite does not model it. The message names the mode."""


class Family(ABC):
    name: str = "custom"
    # Each output element depends on the matching input elements alone, so the reference may be computed in pieces.
    in_pieces: ClassVar[bool] = False
    # False spares calls of very many tensors, or with dtypes from a table, the pairing of all that can vary.
    crossed: bool = True
    # Even its smallest call is costly. Below the nightly level, only one dtype varies each tensor alone.
    costly: ClassVar[bool] = False
    heavy: bool = False  # even its least valid call has millions of elements: below nightly, only `samples` run
    names_formats: bool = False  # enumerated tensors get the format of their rank even where ND is listed too
    small_dtypes: bool = False  # INT4 and the floats of 8 and 4 bits are enumerated where the page lists them
    preparer: str = ""  # these three are passed on to the backend: see `Call`
    maker: Maker | None = None  # for valid calls alone
    needs_executor: bool = True
    main_kernels: str = ""  # a pattern for the types of kernel that do the work, where a call launches others too
    makes_data: ClassVar[bool] = False  # its inputs depend on each other's values: see `make_data`
    grows: ClassVar[bool] = True  # False: its first and last large nightly samples are timed, in place of grown ones
    widens: ClassVar[bool] = True  # False: the reference gets floats as float32 at least, and widens what it reads

    @abstractmethod
    def samples(self, spec: Spec) -> Iterable[Sample]:
        """Valid calls, small to large. The first is the everyday one, which is also run in every layout and dtype."""

    @abstractmethod
    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        """In the prototype's order. None, or an error from reading an argument, says that the inputs do not fit."""

    def on(self, product: str) -> "Family":
        """The family whose shapes and rules hold on this product, where a page tells products apart."""
        return self

    def probes(self, spec: Spec) -> Iterable[Sample]:
        """A few valid calls, that of rank 4 first, which meet all data and the rare views in each dtype of models.

        A large one is large in two ways at once, and runs once in each such dtype.
        """
        return ()

    def random_sample(self, spec: Spec, samples: Sequence[Sample], chance: Random) -> Sample:
        """For `--explore`: by default one of `samples` with other extents. One that breaks a rule is dropped."""
        sample = chance.choice([sample for sample in samples if sample.level != "nightly"])
        return sample._replace(args=with_other_extents(spec, dict(sample.args), chance, self.changed_share(chance)))

    def changed_share(self, chance: Random) -> float:
        """Of a sample's extents, in `random_sample`."""
        return 0.75

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterable[Sample]:
        """For huge tensors: calls on `rows` rows of `width` elements, the plainest first.

        Each row of every output must follow from that row of the inputs with `rows` rows, and from the other inputs.
        """
        return ()

    def growing_axes(self) -> slice:
        """For timed calls, where there are no `row_samples`: the axes whose extents grow to make a sample large."""
        return slice(1)

    def operations(self, spec: Spec, args: Args) -> int:
        """The multiplications and additions of a valid call. 0 where its bytes say more about its time."""
        return 0

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        """The calls that may have launched a profiled kernel, the likeliest first.

        Each gives its input tensors: a `Tensor`, a list of them, a bare shape where any dtype will do, or None. It may
        give attributes and outputs too; the others are guessed. The first valid call with the kernel's output is taken.
        """
        return lined_up(spec, kernel)

    def misfit(self, spec: Spec) -> str:
        """Why this prototype cannot be one of the family; empty when it can."""
        return "" if spec.outputs and spec.inputs else "it lacks an input or an output"

    def breakages(self, spec: Spec) -> Iterable[Sample]:
        """Calls that are wrong in the family's own ways. The rules say what each must return."""
        return ()

    def input_rules(self, spec: Spec) -> Iterable[Rule]:
        """How the inputs must fit together, beyond what the page's own rules say."""
        return ()

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        for param in spec.outputs:
            own = f"{param.name}.shapes" if param.is_list else f"{param.name}.shape"
            yield required(spec, "shape", f"{own} != {param.name}_shape", f"{param.name} lacks the result's shape")

    def rules(self, spec: Spec, traits: "Traits") -> Iterator[Rule]:
        yield from self.input_rules(spec)
        yield from self.output_rules(spec)
        yield open_rule("shape", "not inputs_fit", "the formula has no meaning for these arguments")
        for param in spec.outputs:
            if self.output_dtype(param, "") == "" and traits.result != "converted":
                own = f"{param.name}.dtypes[0]" if param.is_list else f"{param.name}.dtype"
                says = f"the result cannot be cast to {param.name}"
                yield required(spec, "cast", f"not castable(result_dtype, {own})", says, "rules on casting")
            elif self.output_dtype(param, "") == "INT64" and "BOOL" in _listed(param):
                yield open_rule("cast", f"{param.name}.dtype == BOOL", f"{param.name} cannot hold a position")

    def operands(self, spec: Spec, traits: "Traits") -> tuple[str, ...]:
        """The inputs that are promoted to the compute dtype. The others are read at their own precision."""
        return tuple(param.name for param in spec.inputs if param.holds_tensors)[:1]

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        """Every permitted reading, the plainest first."""
        return (promoted,)

    def output_dtype(self, param: Param, result: str) -> str:
        """The dtype that an output's values have before they are cast to its tensor's."""
        listed = _listed(param)
        return "INT64" if param.name.startswith("indices") or (listed and listed <= _POSITION_DTYPES) else result

    def for_dtypes(self, spec: Spec, sample: Args, typing: Mapping[str, str], product: str) -> Args:
        """For enumeration: a sample's arguments, where these dtypes or this product need others."""
        return sample

    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        """For enumeration: outputs whose dtype an input names, or whose dtype `output_shapes` must see."""
        return {}

    def may_fault(self, spec: Spec, args: Args) -> bool:
        """Launching this call is hazardous, whatever data the suite makes for it."""
        return False

    def resized(self, spec: Spec) -> tuple[str, ...]:
        """The outputs whose shape depends on the data. `output_shapes` gives their largest."""
        return ()

    def recipes(self, traits: "Traits") -> tuple[str, ...]:
        return ("random",) if traits.exact else ("random", "whole")

    def rare_recipes(self, traits: "Traits", floats: bool) -> tuple[str, ...]:
        """Those that meet each sample in some dtype, but not in all. `floats` speaks of the lead's dtype."""
        return ("specials",)

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        """Those for the probes, with a lead of this dtype. `data` must apply them: see `rows.py`."""
        return ()

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        """Values that suit the argument, such as indices in range. They must be the same on every host."""
        return filling.ordinary

    def large_values(self, spec: Spec, args: Args, name: str) -> Sequence[float]:
        """Under the recipe `large`: the few values that this input is drawn from. With none, `data` is asked."""
        return ()

    def make_data(self, spec: Spec, args: Args, seed: int, keep: Callable[[str, Array], Array]) -> None:
        """Under `makes_data`, before `data`, which fills the leaves that this leaves out.

        `keep` takes a leaf and its values, and returns what the leaf will hold: rounded, or given by the case.
        """
        return

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        """What the reference is given. `inputs` holds each input's values, in the prototype's order."""
        return list(inputs.values())


def tensor_inputs(spec: Spec) -> list[str]:
    return [param.name for param in spec.inputs if param.holds_tensors]
