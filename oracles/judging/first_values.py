"""The first elements of a call that did not fail, kept as bytes so that a run spends no time on writing numbers."""

import numpy as np

from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.cases.model.ids import number_text
from aclnn_cts.oracles.judging.result import Elements, FirstValues
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.oracles.reference.joint import JointOutputs

CASES_PER_ITEM = 48
_ELEMENTS, _INPUTS = 4, 4
_NAMES = {dtype: name for name, dtype in reversed(NUMPY.items())}


def _first(values: Array) -> str:
    return values.flat[:_ELEMENTS].tobytes().hex()


def _elements(name: str, values: Array) -> Elements:
    return Elements(name, _NAMES.get(values.dtype, ""), _first(values))


def first_values(inputs: dict[str, Array], outputs: dict[str, Array], expected: dict[str, Expected]) -> FirstValues:
    """Of the first output, with its reference where that is the one right answer."""
    name = next((name for name in expected if name in outputs), None) or next(iter(outputs))
    due = None if isinstance(expected, JointOutputs) else expected.get(name)
    single = due is not None and due.open is None and due.others is None and due.part is None
    shown = tuple([_elements(*pair) for pair in [*inputs.items()][:_INPUTS]])
    return FirstValues(shown, _elements(name, outputs[name]), _first(due.values) if due and single else "")


def number_texts(dtype: str, digits: str) -> list[str]:
    """Empty for what a stored run garbles, or holds in a dtype of a later release."""
    try:
        numbers = computable(np.frombuffer(bytes.fromhex(digits), NUMPY[dtype]))
    except (KeyError, ValueError):
        return []
    return list(map(number_text if numbers.dtype.kind in "bc" else repr, numbers.tolist()))
