"""Calls of any family, given by their inputs alone."""

import numpy as np

from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy, compare
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.operators.calls import spec_of


def filled(dtype, values):
    array = np.array(values, object)
    return Tensor(dtype, array.shape, values=tuple(array.flat))


def oracle_of(name, product="a2"):
    return oracle_for(spec_of(name), operator_for(f"aclnn{name}"), product)


def built(name, *args, recipe="random", product="a2"):
    """`args` in the prototype's order. An output is given as its dtype, and gets the shape that is due."""
    oracle = oracle_of(name, product)
    named = dict(zip(oracle.spec.by_name, args, strict=True))
    for output, shape in (oracle.rules.output_shapes(named) or {}).items():
        if isinstance(dtype := named[output], str):
            named[output] = (
                tuple(Tensor(dtype, each) for each in shape) if type(shape) is list else Tensor(dtype, shape)
            )
    return prepare(oracle, Case("test", oracle.spec.api, named, recipe), 0)


def outputs(name, *args, **options):
    expectation = built(name, *args, **options).expectation
    assert expectation.form == "success", expectation.why
    return list(expectation.outputs.values())


def numbers(expected):
    return to_numbers(expected.values.reshape(-1))


def accepts(expected, values):
    actual = from_numbers(list(values), expected.dtype).reshape(expected.values.shape)
    return not compare(expected, actual, {}, Policy()).kind
