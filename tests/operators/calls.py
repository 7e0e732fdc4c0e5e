"""Short ways to ask the oracle about one call."""

import numpy as np

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import Case, Scalar, Tensor
from aclnn_cts.cases.model.convert import from_numbers
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.compare import Policy, compare
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.outputs import Reading, reference_outputs


def spec_of(name, docs="9.1.0"):
    return load_documents(docs).specs[f"aclnn{name}"]


def tensor(dtype, values):
    return Tensor(dtype, (len(values),), values=tuple(values))


def case_of(name, *args, recipe="random", docs="9.1.0"):
    names = [param.name for param in spec_of(name, docs).params]
    return Case(f"aclnn{name}/test", f"aclnn{name}", dict(zip(names, args, strict=True)), recipe)


def data_of(case, seed=0, docs="9.1.0") -> dict[str, Array]:
    return input_values(load_documents(docs).specs[case.api], operator_for(case.api).traits, case, seed)


def expected_of(case, reading, limits=()):
    params = load_documents("9.1.0").specs[case.api].params
    outputs = reference_outputs(operator_for(case.api), params, case.resolved(), data_of(case), reading, limits)
    (expected,) = outputs.values()
    return expected


def reference(name, dtype, *inputs, out=None, variant="", wide=False, limits=()):
    """A list is a tensor of `dtype`; a number is a scalar of `dtype` or a plain argument, as the prototype says."""
    spec = spec_of(name)
    args = [
        tensor(dtype, value)
        if isinstance(value, list)
        else Scalar(dtype, value)
        if param.kind == "scalar" and isinstance(value, int | float | complex)
        else value
        for param, value in zip(spec.inputs, inputs, strict=True)
    ]
    shape = np.broadcast_shapes(*(arg.shape for arg in args if isinstance(arg, Tensor)))
    args += [Tensor(out or dtype, shape) for param in spec.params if param.role == "out"]
    return expected_of(case_of(name, *args), Reading(dtype, variant, wide_scalars=wide), limits)


def kind_of(expected, actual, **policy):
    array = from_numbers(actual, expected.dtype) if isinstance(actual, list) else actual
    return compare(expected, array, {}, Policy(**policy)).kind
