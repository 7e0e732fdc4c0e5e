"""Products and backends share a reference and mostly give the same bits, which are then graded once."""

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.compare import Comparison, Policy, compare, identical
from aclnn_cts.oracles.reference.expected import Expected

_MOST_KEPT, _LARGEST = 512, 2048
# Each holds its `Expected`, so that no other can take that `id`.
_KEPT: dict[tuple[int, bytes, Policy, bool], tuple[Expected, Comparison]] = {}


def compare_once(expected: Expected, actual: Array, inputs: dict[str, Array], policy: Policy, plot: bool) -> Comparison:
    """`actual` has the expected shape and dtype. Without a source, a small output may hold on to large inputs."""
    if expected.source is None or not 0 < actual.size <= _LARGEST:
        return compare(expected, actual, inputs, policy, plot)
    bits = actual.tobytes()
    if not plot and expected.open is None and bits == expected.values.tobytes():
        return identical(expected)
    if (key := (id(expected), bits, policy, plot)) not in _KEPT:
        if len(_KEPT) >= _MOST_KEPT:
            del _KEPT[next(iter(_KEPT))]
        _KEPT[key] = expected, compare(expected, actual, inputs, policy, plot)
    return _KEPT[key][1]
