"""Reference values for a family whose formula needs the whole call at once."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.rulebook import Rulebook, result_dtype
from aclnn_cts.cases.model.call import is_unwritten
from aclnn_cts.cases.model.case import Arg, Scalar, Shape, Tensor, leaves, tensors_in
from aclnn_cts.cases.model.convert import as_passed, beyond_range, computable, convert, to_numbers
from aclnn_cts.cases.model.dtypes import KIND, NUMPY, REAL_PART, SMALL_FLOATS, Array
from aclnn_cts.cases.model.parameters import ARRAY_ELEMENTS, Param, base_type
from aclnn_cts.oracles.operators.answers import AnyOf, Between, InRows, Positions, Sum, Together, confirm
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator, Partial, bound, either
from aclnn_cts.oracles.operators.large import widened
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.oracles.reference.joint import JointOutputs
from aclnn_cts.oracles.reference.method import COARSEST_FIRST, Reading
from aclnn_cts.oracles.reference.part import Part
from aclnn_cts.oracles.reference.sums import ROUNDINGS_AFTER_EXACT_SUM, expected_sum, slack_without_terms


class UnfitAnswer(Exception):
    """The reference's answer is not what its family says that the outputs are."""


def _widened(values: Array, exact: bool) -> Array:
    if not exact:
        return widened(values)
    return values.astype(np.float32) if values.dtype == np.float16 else computable(values)


def _value(param: Param, arg: Arg, inputs: dict[str, Array], reading: Reading | None, exact: bool) -> Any:
    """`reading` is None for an input that is read at its own precision."""
    if param.kind == "array" and isinstance(arg, tuple):
        return tuple(as_passed(number, ARRAY_ELEMENTS[base_type(param.ctype)]) for number in arg)
    if not param.is_typed or arg is None:
        return as_passed(arg, param.ctype)
    values = [
        to_numbers(inputs[leaf])[0]
        if isinstance(member, Scalar)
        else _widened(reading.convert(inputs[leaf], reading.compute) if reading else inputs[leaf], exact)
        for leaf, member in leaves(param.name, arg)
    ]
    return values if param.is_list else values[0]


def _without_ones(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def _reshaped(expected: Expected, shape: Shape) -> Expected:
    def fitted(array: Array | None) -> Array | None:
        return None if array is None or not array.any() else np.broadcast_to(array, own).reshape(shape)

    own, between = expected.values.shape, expected.between
    return expected._replace(
        values=expected.values.reshape(shape),
        open=fitted(expected.open),
        open_sign=fitted(expected.open_sign),
        between=between and (between[0].reshape(shape), between[1].reshape(shape)),
    )


def _expected(answer: Any, exact: bool, reading: Reading, result: str, output: str) -> Expected:
    floats = [dtype for dtype in COARSEST_FIRST if dtype in (REAL_PART.get(each, each) for each in (result, output))]
    tolerant = not exact and KIND[result] in ("float", "complex")
    accuracy = floats[0] if tolerant and floats and output not in SMALL_FLOATS else ""
    if isinstance(answer, Sum):
        return expected_sum(answer, reading.compute, result, output, accuracy)
    if isinstance(answer, Between):
        shown, low, high = (convert(each, output) for each in answer[:3])
        return Expected(shown, output, answer.open, between=(low, high))
    if isinstance(answer, Positions | AnyOf):
        anything = answer.open if isinstance(answer, AnyOf) else None
        return Expected(convert(np.asarray(answer.values), output), output, anything, others=answer)
    values, unsettled, open_sign, bitwise = answer if isinstance(answer, Partial) else Partial(answer)
    values = np.asarray(values)
    if values.dtype.kind not in "iubfc":
        raise UnfitAnswer(f"it gives a {type(answer).__name__} where an array of numbers is due")
    if tolerant and output in SMALL_FLOATS and not bitwise:
        # A kernel that works in FLOAT may come down on either side of a tie.
        terms = Sum(values, np.abs(values), ROUNDINGS_AFTER_EXACT_SUM, open=unsettled)
        return expected_sum(terms, reading.compute, result, output, accuracy)
    for dtype in (result, output) if output in SMALL_FLOATS else (result,):
        unsettled = either(unsettled, beyond_range(values, dtype))
    stored = reading.convert(reading.convert(values, result), output)
    slack = partial(slack_without_terms, values, reading.compute)
    return Expected(stored, output, unsettled, open_sign, "" if bitwise else accuracy, slack=slack)


def _written(tensor: Tensor) -> Expected:
    """All that the depth `contract` asks of an output: it no longer holds what it was filled with."""

    def allows(actual: Array) -> Array:
        return np.full(actual.shape, not is_unwritten(convert(actual, tensor.dtype)))

    zeros = np.zeros(tensor.shape, NUMPY[tensor.dtype])
    return Expected(zeros, tensor.dtype, others=AnyOf(zeros, allows), shown={})


def contract_outputs(rules: Rulebook, args: dict[str, Arg]) -> dict[str, Expected]:
    names = [param.name for param in rules.spec.outputs if param.name not in rules.family.resized(rules.spec)]
    return {leaf: _written(tensor) for leaf, tensor in tensors_in({name: args[name] for name in names}).items()}


def _by_leaf(outputs: tuple[Param, ...], args: dict[str, Arg], given: Any) -> Iterator[tuple[Param, str, Tensor, Any]]:
    answers = given if type(given) is tuple else (given,)
    if len(answers) != len(outputs):
        raise UnfitAnswer(f"it gives {len(answers)} answers for {len(outputs)} outputs; give several as a tuple")
    for param, answer in zip(outputs, answers, strict=True):
        tensors = tensors_in({param.name: args[param.name]})
        if answer is None or not tensors:
            continue
        if param.is_list and (not isinstance(answer, list) or len(answer) != len(tensors)):
            raise UnfitAnswer(f"it does not give a list with an answer for each member of {param.name}")
        members = answer if param.is_list else [answer]
        yield from ((param, *leaf, member) for leaf, member in zip(tensors.items(), members, strict=True))


def _one_of_many(values: Array | None) -> AnyOf | None:
    return None if values is None else AnyOf(values, lambda given: np.zeros(given.shape, bool))


def _joint(
    together: Together, names: list[str], resized: tuple[str, ...], expect: Callable[[Any], dict[str, Expected]]
) -> JointOutputs:
    one = expect(tuple(map(_one_of_many, together.values)))

    def given(seen: Mapping[str, Array]) -> dict[str, Expected]:
        for leaf, own in one.items():
            alike = leaf in seen and seen[leaf].dtype == own.values.dtype
            fits = alike and (leaf in resized or seen[leaf].shape == own.values.shape)
            confirm(fits, f"{leaf} is missing, or has another shape or dtype")
            # A short draw could be any bits, and so also those that were there before.
            confirm(own.open is not None or not is_unwritten(seen[leaf]), f"{leaf} was not written")
        with np.errstate(all="ignore"):
            answers = together.given(*(_widened(seen[leaf], True) if leaf in one else None for leaf in names))
            standing = {leaf: Expected(seen[leaf], own.dtype, shown={}) for leaf, own in one.items()}
            return standing | (expect(answers) if answers else {})

    return JointOutputs(one, given, together.varies)


def _in_part(answer: InRows, tensor: Tensor, expect: Callable[[Any], Expected]) -> Expected:
    if not answer.height or tensor.size % answer.height:
        raise UnfitAnswer(f"it sees {answer.height} rows in the shape {tensor.shape}")

    def expected(rows: Array) -> Expected:
        with np.errstate(all="ignore"):
            return _reshaped(expect(answer.answer(rows)), (len(rows), tensor.size // answer.height))

    shape_only = np.broadcast_to(np.zeros((), NUMPY[tensor.dtype]), tensor.shape)
    return Expected(shape_only, tensor.dtype, shown={}, part=Part(answer, expected))


def _as_held(param: Param, arg: Arg, inputs: dict[str, Array], reading: Reading | None) -> Any:
    if not param.holds_tensors or arg is None:
        return _value(param, arg, inputs, reading, False)
    members = [inputs[leaf] for leaf, _ in leaves(param.name, arg)]
    return members if param.is_list else members[0]


def _is_made_for_size(rules: Rulebook, args: dict[str, Arg]) -> bool:
    """A large formula relies on the recipe's data, which values of the user's own replace."""
    operands = tensors_in({name: args[name] for name in rules.operands}).values()
    return all(tensor.values is None and tensor.draw is None for tensor in operands)


def whole_outputs(
    operator: Operator,
    rules: Rulebook,
    args: dict[str, Arg],
    inputs: dict[str, Array],
    reading: Reading,
    large: bool = False,
) -> dict[str, Expected]:
    """For a call that breaks no rule, with aliases resolved. An answer of None is an output that holds nothing stated.

    Raises `LeftOpen`.
    """
    spec, family, exact, compute = rules.spec, rules.family, operator.traits.exact, reading.compute
    read, written = (
        tuple(next((leaf.dtype for _, leaf in leaves("", args[p.name])), None) for p in params)
        for params in (spec.inputs, spec.outputs)
    )
    output = next((tensor.dtype for tensor in tensors_in({"": args[rules.output]}).values()), compute)
    formats = tuple(getattr(args[param.name], "format", None) for param in spec.inputs)
    dtypes = Dtypes(compute, read, output, written, formats)
    result = result_dtype(operator.traits, compute) or output
    narrow = exact or not family.widens
    large = large and _is_made_for_size(rules, args)
    special = not large and any(not np.isfinite(computable(each)).all() for each in inputs.values() if each.ndim)

    def expect(answers: Any) -> dict[str, Expected]:
        expected = {}
        for param, leaf, tensor, answer in _by_leaf(spec.outputs, args, answers):
            own = family.output_dtype(param, result)
            one_of = partial(_expected, exact=exact, reading=reading, result=own, output=tensor.dtype)
            if isinstance(answer, InRows):
                expected[leaf] = _in_part(answer, tensor, one_of)
                continue
            one = one_of(answer)
            shape = one.values.shape if leaf in family.resized(spec) else tensor.shape
            if _without_ones(one.values.shape) != _without_ones(shape) or prod(shape) > tensor.size:
                raise UnfitAnswer(f"it gives {leaf} the shape {one.values.shape} where {tensor.shape} is due")
            expected[leaf] = _reshaped(one, shape)._replace(shown={}, needs_inf_nan=special)
        return expected

    def applied(formula: Formula, value: Callable[[Param, Arg, dict[str, Array], Reading | None], Any]) -> Any:
        values = {
            param.name: value(param, args[param.name], inputs, reading if param.name in rules.operands else None)
            for param in spec.inputs
        }
        return bound(formula, dtypes)(*family.arguments(spec, args, values))

    with np.errstate(all="ignore"):
        answers = applied(operator.large, _as_held) if large and operator.large and not reading.variant else None
        if answers is None or answers is NotImplemented:
            answers = applied(operator.variants.get(reading.variant, operator.reference), partial(_value, exact=narrow))
        if isinstance(answers, Together):
            return _joint(answers, [param.name for param in spec.outputs], family.resized(spec), expect)
        return expect(answers)
