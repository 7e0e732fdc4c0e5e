"""Short ways to write a call in these tests."""

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import Case, Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for

__all__ = ["Scalar", "book", "listed", "tensor", "trial"]


def tensor(dtype, *values, shape=None, **view):
    return Tensor(dtype, (len(values) or 3,) if shape is None else shape, values=values or None, **view)


def trial(name, *args, product="a2", docs="baseline", spec=None, **nulls):
    """`args` in the prototype's order."""
    spec = spec or load_documents(docs).specs[f"aclnn{name}"]
    oracle = oracle_for(spec, operator_for(spec.api), product)
    case = Case(f"{spec.api}/case", spec.api, dict(zip(spec.by_name, args, strict=True)) | nulls)
    inputs = input_values(spec, oracle.operator.traits, case)
    return BuiltCase(oracle, case, inputs, oracle.expect(case, inputs))


def listed(outputs):
    return to_numbers(next(iter(outputs.values())).values)


def book(text="", version="standin-1.0", backend="npu", enabled=True):
    environment = Environment(backend, version, has_statuses=backend != "torch")
    return deviations_for(environment, {"mine.toml": text} if text else {}, enabled)
