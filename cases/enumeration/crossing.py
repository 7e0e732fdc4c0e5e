"""A family's samples, crossed with dtypes, attributes, layouts and data."""

from collections.abc import Iterator
from itertools import combinations, product

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.typings import COMMON_DTYPES, Typing
from aclnn_cts.cases.families.family import Args, Sample
from aclnn_cts.cases.model.case import (
    LEVELS,
    TRAILING,
    Arg,
    Case,
    Level,
    Shape,
    Tensor,
    resolved,
    tensors_in,
    with_leaves,
)
from aclnn_cts.cases.model.dtypes import KIND
from aclnn_cts.cases.model.layouts import VIEWS

_SMOKE_VIEWS = 2


def is_settled(calls: Assembler, args: dict[str, Arg]) -> bool:
    return not calls.rules.check(resolved(args)).broken


def sound_settings(calls: Assembler, typing: Typing) -> list[Args]:
    """Those for which the documents give outputs."""
    sound = [
        each
        for each in calls.settings(typing)
        if is_settled(calls, calls.args(typing, {**each, **calls.first_in(typing)}))
    ]
    return [*sound] or [{}]


def _with_data(calls: Assembler, args: dict[str, Arg], sample: Sample) -> Iterator[Case]:
    for recipe in sample.recipes or calls.traits.family.recipes(calls.traits):
        yield calls.case(args, recipe, sample.sequence)


def _samples(calls: Assembler, typing: Typing, settings: list[Args], level: Level) -> Iterator[Case]:
    """The settings take turns, so that each meets shapes of every kind."""
    dtype = typing[calls.lead.name]
    takes_large = level == "nightly" or KIND[dtype] == "float" or dtype in calls.one_per_width
    for turn, sample in enumerate(calls.samples_in(dtype)):
        if LEVELS.index(sample.level) <= LEVELS.index(level) and (takes_large or not sample.large):
            yield from _with_data(calls, calls.args(typing, {**settings[turn % len(settings)], **sample.args}), sample)


def _attributes(calls: Assembler, typing: Typing) -> Iterator[Case]:
    """Every setting, valid or not, on the smoke samples and on those with data of their own."""
    chosen = [sample for sample in calls.samples if sample.level == "smoke" or (sample.recipes and not sample.large)]
    for setting, sample in product(calls.settings(typing) if calls.attributes else (), chosen):
        yield from _with_data(calls, calls.args(typing, {**setting, **sample.args}), sample)


def _varies_each(calls: Assembler, typing: Typing, level: Level) -> bool:
    """Whether each tensor's layout and dtype are varied alone."""
    usual = level == "standard" and typing[calls.lead.name] == calls.valid_dtypes[0]
    return usual or level == "nightly" or not calls.traits.family.costly


def _layouts(calls: Assembler, typing: Typing, settings: list[Args], level: Level) -> Iterator[Case]:
    """Each tensor's layout varied alone, then all together."""
    names = [param.name for param in calls.spec.tensor_holders]
    choices = [
        {param.name: layout}
        for param in calls.spec.tensor_holders
        for layout in (VIEWS if level != "smoke" and calls.traits.family.crossed else VIEWS[:_SMOKE_VIEWS])
        if layout != "expanded" or param.role == "in"
    ] * _varies_each(calls, typing, level)
    strided = [name for name in names if calls.spec.by_name[name].strided]
    if calls.traits.family.costly:
        choices.append(dict.fromkeys(strided, "transposed"))
    if level != "smoke":
        choices += [dict.fromkeys(strided, "transposed"), dict(zip(strided, ("stepped", "sliced") * 9, strict=False))]
    samples = [each for each in calls.samples_in(typing[calls.lead.name]) if each.level == "smoke" and not each.recipes]
    for sample in samples[:1] if level == "smoke" else (samples[0], samples[-1]):
        for layouts in choices:
            yield calls.case(calls.args(typing, {**settings[0], **sample.args}, layouts))


def _dtypes(calls: Assembler, typing: Typing) -> Iterator[Case]:
    """Every dtype, listed or not, for one parameter at a time; then the valid choices for any two."""
    args = calls.everyday(typing)
    others = [param.name for param in calls.typed if param is not calls.lead and args[param.name] is not None]
    for name, dtype in product(others, COMMON_DTYPES):
        yield calls.case(calls.everyday({**typing, name: dtype}))
    for pair in combinations(others, 2) if calls.traits.family.crossed else ():
        for choice in product(*(calls.listed[name] for name in pair)):
            if calls.is_valid(paired := calls.everyday(typing | dict(zip(pair, choice, strict=True)))):
                yield calls.case(paired)
    for param in calls.spec.params:
        if param.kind == "tensor-list" and args[param.name]:
            leaf, last = [*tensors_in({param.name: args[param.name]}).items()][-1]
            for dtype in calls.listed[param.name]:
                yield calls.case(with_leaves(args, {leaf: replace(last, dtype=dtype)}))


def _unlike(shape: Shape) -> list[Shape]:
    changed = [(*shape[:-1], shape[-1] + step) for step in (1, -1)] if shape else [(2,)]
    return [*changed, shape[::-1], (1, *shape), shape[1:]]


def _broken(calls: Assembler, typing: Typing) -> Iterator[dict[str, Arg]]:
    """One thing wrong in the everyday call."""
    args = calls.everyday(typing)
    pointers = [param.name for param in calls.spec.params if param.kind != "plain"]
    yield from ({**args, name: None} for name in (*pointers, *TRAILING))
    for name, arg in args.items():
        if isinstance(arg, tuple) and calls.spec.by_name[name].is_list:
            yield from ({**args, name: members} for members in ((*arg[:-1], None), arg[:-1], (*arg, arg[0])))
        elif isinstance(arg, str) and calls.spec.by_name[name].kind == "plain":
            yield {**args, name: "FLOAT16" if arg == "FLOAT" else "FLOAT"}
        for leaf, tensor in [*tensors_in({name: arg}).items()][-1:]:
            yield from (with_leaves(args, {leaf: Tensor(tensor.dtype, shape)}) for shape in _unlike(tensor.shape))
    yield with_leaves(args, {leaf: replace(tensor, format="NCHW") for leaf, tensor in tensors_in(args).items()})
    setting = sound_settings(calls, typing)[0]
    yield from (calls.args(typing, {**setting, **each.args}) for each in calls.rules.family.breakages(calls.spec))


def _sequences(calls: Assembler, typing: Typing, settings: list[Args]) -> Iterator[Case]:
    lead, everyday = calls.lead.name, {**settings[0], **calls.first_in(typing)}
    yield calls.case(calls.args(typing, everyday), sequence="then-data")
    if calls.lead.kind == "tensor" and calls.lead.role != "out":
        yield calls.case(calls.args(typing, everyday, {lead: "transposed"}), sequence="then-layout")
    large = [sample for sample in calls.samples_in(typing[lead]) if sample.large and sample.level != "nightly"]
    for sample in large[-1:] if typing[lead] in calls.one_per_width else ():
        yield calls.case(calls.args(typing, {**settings[0], **sample.args}), sequence="repeated")


def sampled_cases(calls: Assembler, dtype: str, level: Level) -> Iterator[Case]:
    typing = calls.typing(dtype)
    if typing is None:
        yield calls.case(calls.everyday(calls.plain_typing(dtype)))
        for twin in calls.valid_dtypes[: level == "nightly" or not calls.rules.family.heavy]:
            yield calls.case(calls.everyday({**(calls.typing(twin) or {}), calls.lead.name: dtype}))
        return
    settings = sound_settings(calls, typing)
    # Where the page promises nothing, the costly cases would judge nothing.
    depth = level if calls.spec.products.get(calls.product) else "smoke"
    yield from _samples(calls, typing, settings, depth)
    if calls.rules.family.heavy and depth != "nightly":
        return
    yield from _layouts(calls, typing, settings, depth)
    if level == "nightly" or dtype == calls.valid_dtypes[0]:
        yield from map(calls.case, _broken(calls, typing))
    if depth != "smoke":
        yield from _attributes(calls, typing)
        yield from _dtypes(calls, typing) if _varies_each(calls, typing, level) else ()
        yield from _sequences(calls, typing, settings)
