"""Hold a large output against the rows that its reference computes."""

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.compare import AGREE, Comparison, Policy, compare
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.oracles.reference.part import Part


def compare_part(part: Part, actual: Array, policy: Policy) -> tuple[Comparison, Expected | None]:
    """Where elements are wrong, also the expected output, in which the rows that were not compared are zeros."""
    matrix, worst = actual.reshape(part.answer.height, -1), AGREE
    with np.errstate(all="ignore"):
        batches = part.batches(matrix)
    for rows in batches:
        expected = part.expected(rows)
        comparison = compare(expected, matrix[rows], {}, policy)
        if comparison.wrong is not None:
            wrong, values = np.zeros(matrix.shape, bool), np.zeros(matrix.shape, matrix.dtype)
            wrong[rows], values[rows] = comparison.wrong, expected.values
            whole = Expected(values.reshape(actual.shape), expected.dtype, shown={})
            comparison = comparison._replace(wrong=wrong.reshape(actual.shape))
            if not policy.accepts(comparison.kind):
                return comparison, whole
        if worst is AGREE or (comparison.telling, comparison.ulp or 0) > (worst.telling, worst.ulp or 0):
            worst = comparison._replace(kind="", wrong=None)
    return worst, None
