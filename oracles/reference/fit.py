"""Whether a plugin's operator is what its family takes it for. If it is not, it would be misjudged."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.definition import Operator
from aclnn_cts.oracles.reference.expectation import Oracle
from aclnn_cts.oracles.reference.expected import Expected

_MOST_TRIED, _MOST_BYTES, _ELEMENTS = 12, 1 << 14, 24


def _valid_calls(spec: Spec, operator: Operator) -> Iterator[dict[str, Expected]]:
    traits = operator.traits
    for product in spec.supported:
        oracle = Oracle(spec, operator, product)
        for dtype in listed_dtypes(lead_param(spec, traits), product, traits):
            for case in enumerate_cases(spec, traits, product, dtype, "standard"):
                if case.storage_bytes <= _MOST_BYTES and oracle.expect(case).form == "success":
                    yield oracle.expect(case, input_values(spec, traits, case)).outputs or {}


def _is_elementwise(output: Expected) -> bool:
    """Each element comes out the same when it is computed alone."""
    if output.source is None:
        return True
    (method, arguments), shape = output.source, output.values.shape or (1,)
    together = convert(output.values, "COMPLEX128").reshape(-1)[:_ELEMENTS]
    alone = [
        method.evaluate(
            [np.broadcast_to(arg, shape).flat[at : at + 1] if isinstance(arg, np.ndarray) else arg for arg in arguments]
        ).values
        for at in range(together.size)
    ]
    apart = convert(np.array(alone, output.values.dtype), "COMPLEX128").reshape(together.shape)
    return bool(np.isclose(together, apart, rtol=2**-6, atol=0, equal_nan=True).all())


def misfit(spec: Spec, operator: Operator) -> str:
    """Empty where a few small calls show nothing wrong."""
    try:
        if flaw := operator.traits.family.misfit(spec):
            return flaw
        calls = list(islice(_valid_calls(spec, operator), _MOST_TRIED))
        with np.errstate(all="ignore"):
            if not all(_is_elementwise(output) for outputs in calls for output in outputs.values()):
                return "an element of its result depends on more than the matching elements of its inputs"
    except EnvironmentProblem as problem:
        return str(problem)
    except Exception as error:  # a plugin may fail in any way
        return f"a small call raises {type(error).__name__}: {error}"
    return "" if calls or not spec.supported else "its documents allow none of the family's calls"
