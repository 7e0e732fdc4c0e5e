"""Reference values: the outputs that a valid call must give, and the readings that its page allows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from aclnn_cts.cases.model.case import Arg, Scalar, Shape, Tensor, leaves, member_name
from aclnn_cts.cases.model.convert import as_passed, computable, convert, from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, NUMPY, Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.specs.spec import Limit
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, Partial, either
from aclnn_cts.oracles.reference.blocks import BLOCK, blocks, spread
from aclnn_cts.oracles.reference.expected import Expected, Source
from aclnn_cts.oracles.reference.method import Method, Reading, may_stay_wide, method_for

__all__ = ["Expected", "Reading", "Source", "permitted_readings", "reference_outputs"]

_FLOAT_HOLDS = 2**24
_TYPED = (Tensor, Scalar)


@lru_cache(maxsize=4096)
def _rounds(scalar: Scalar, compute: str) -> bool:
    if KIND[compute] == "int" and KIND[scalar.dtype] != "float":
        return False
    own = from_numbers([scalar.value], scalar.dtype)
    (before,), (after,) = to_numbers(own), to_numbers(convert(own, compute))
    return before != after and before == before


@lru_cache(maxsize=4096)
def _readings(operator: Operator, product: str, compute: str, wide: bool) -> tuple[Reading, ...]:
    own = next((variant for products, variant in operator.stated.items() if holds_on(products, product)), "")
    readings = [Reading(compute, own)]
    for name in operator.readings:
        both = f"{own}+{name}"
        readings.append(Reading(compute, both if both in operator.variants else name, f"formula {name}"))
    if wide:
        readings += [
            Reading(compute, each.variant, ", ".join(filter(None, (each.name, "scalars kept wide"))), True)
            for each in readings
        ]
    return tuple(readings)


def permitted_readings(
    operator: Operator, params: Sequence[Param], args: dict[str, Arg], product: str, compute: str
) -> tuple[Reading, ...]:
    """The plainest first. A scalar may be rounded to the compute dtype or kept wide, where that differs."""
    if not operator.traits.family.in_pieces:
        return _readings(operator, product, compute, False)
    wide, lifted = False, params[0].is_list or params[-1].is_list
    for position, arg in enumerate([args[param.name] for param in params if param.role != "out"]):
        if isinstance(arg, Scalar) and may_stay_wide(operator, position, compute):
            wide = wide or _rounds(arg, compute)
        elif lifted and may_stay_wide(operator, position, compute):
            coefficients = arg if isinstance(arg, tuple) else (arg,)
            wide = wide or any(isinstance(each, _TYPED) and each.dtype != compute for each in coefficients)
    return _readings(operator, product, compute, wide)


def _check_held(name: str, scalar: Scalar, compute: str) -> None:
    if compute in INT_RANGE:
        low, high = INT_RANGE[compute]
        if not low - 1 < scalar.value.real < high + 1:
            raise LeftOpen(f"{compute} cannot hold {name}")
    if scalar.value.imag and KIND[compute] != "complex":
        raise LeftOpen(f"{name} is complex and the operator computes in {compute}")


def _beyond(limit: Limit, method: Method, tensors: list[Array], values: Array) -> Array | None:
    """Where the page does not promise accuracy."""
    low, high = (-np.inf if limit.low is None else limit.low), (np.inf if limit.high is None else limit.high)
    if limit.low is None and limit.high is None:
        # Such a caveat speaks of integers that pass through FLOAT, which holds the smaller ones exactly.
        if KIND[method.dtypes.compute] != "int":
            return None
        low, high, tensors = -_FLOAT_HOLDS, _FLOAT_HOLDS, [*tensors, values]
    outside = None
    for tensor in tensors:
        real = computable(tensor).real.astype(np.float64)
        outside = either(outside, (real < low) | (real > high))
    return outside


def _evaluate(method: Method, arguments: list[Any], limits: Sequence[Limit], tensors: list[int]) -> Partial:
    answer = method.evaluate(arguments)
    for limit in limits:
        if limit.kind == "accuracy":
            beyond = _beyond(limit, method, [arguments[position] for position in tensors], answer.values)
            answer = answer._replace(open=either(answer.open, beyond))
    return answer


def _in_blocks(source: Source, limits: Sequence[Limit], tensors: list[int], shape: Shape) -> Partial:
    method, arguments = source
    values, exact = np.empty(shape, NUMPY[method.dtypes.output]), False
    masks: list[Array | None] = [None, None]
    whole = {position: spread(arguments[position], shape) for position in tensors if arguments[position].size > 1}
    for block in blocks(shape):
        pieces = [whole[position][block] if position in whole else arg for position, arg in enumerate(arguments)]
        values[block], *found, exact = _evaluate(method, pieces, limits, tensors)
        for which, mask in enumerate(found):
            if mask is not None and mask.any():
                full = masks[which] = np.zeros(shape, bool) if masks[which] is None else masks[which]
                full[block] = mask  # type: ignore[index]
    return Partial(values, masks[0], masks[1], exact)


def _mask(mask: Array | None, shape: Shape) -> Array | None:
    if mask is None or not np.count_nonzero(mask):
        return None
    return spread(mask, shape) if shape else mask.reshape(())


def reference_outputs(
    operator: Operator,
    params: Sequence[Param],
    args: dict[str, Arg],
    inputs: dict[str, Array],
    reading: Reading,
    limits: Sequence[Limit] = (),
) -> dict[str, Expected]:
    """For a call whose dtypes and shapes are sound, with aliases resolved. Raises `LeftOpen`.

    The formula gives the first output. Any further one is a buffer whose content no page states, so it is left out.
    """
    arguments: list[Any] = []
    dtypes: list[str | None] = []
    scalars, tensors, name = [], [], ""
    for param in params:
        name = name or (param.name if param.role != "in" and param.holds_tensors else "")
        if param.role == "out":
            continue
        arg = args[param.name]
        scalars.append(isinstance(arg, Scalar))
        if isinstance(arg, _TYPED):
            if isinstance(arg, Scalar):
                _check_held(param.name, arg, reading.compute)
            else:
                tensors.append(len(arguments))
            # Before numpy 2, an array of rank 0 was promoted by its value.
            array = inputs[param.name]
            arguments.append(array if array.ndim else array.reshape(1))
            dtypes.append(arg.dtype)
        else:
            arguments.append(as_passed(arg, param.ctype))
            dtypes.append(None)
    output = args[name]
    assert isinstance(output, Tensor)
    method, shape = method_for(operator, reading, tuple(dtypes), tuple(scalars), output.dtype), output.shape
    source = Source(method, arguments)
    with np.errstate(all="ignore"):
        if output.size > BLOCK:
            values, unsettled, open_sign, exact = _in_blocks(source, limits, tensors, shape)
        else:
            values, unsettled, open_sign, exact = _evaluate(method, arguments, limits, tensors)
    if values.shape != shape:
        values = values.reshape(shape) if values.size == output.size == 1 else np.broadcast_to(values, shape)
    accuracy = "" if exact else method.accuracy
    return {name: Expected(values, output.dtype, _mask(unsettled, shape), _mask(open_sign, shape), accuracy, source)}


def member_outputs(
    operator: Operator,
    params: Sequence[Param],
    args: dict[str, Arg],
    inputs: dict[str, Array],
    reading: Reading,
    limits: Sequence[Limit] = (),
) -> dict[str, Expected]:
    """A pointwise formula on the matching members of lists. A tensor beside them holds their coefficients."""
    output = next(param.name for param in params if param.role != "in")
    expected = {}
    for position in range(len(leaves(output, args[output]))):
        own_args, own_inputs = dict(args), {}
        for name, arg in args.items():
            leaf = member_name(name, position) if isinstance(arg, tuple) else name
            if isinstance(arg, tuple):
                own_args[name] = arg[position]
            if leaf in inputs:
                own_inputs[name] = inputs[leaf]
            if isinstance(arg, Tensor):
                own_inputs[name] = inputs[name].reshape(-1)[position % arg.size :][:1].reshape(())
                own_args[name] = Scalar(arg.dtype, to_numbers(own_inputs[name])[0])
        (member,) = reference_outputs(operator, params, own_args, own_inputs, reading, limits).values()
        expected[member_name(output, position)] = member._replace(shown=own_inputs)
    return expected
