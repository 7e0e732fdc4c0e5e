"""A backend that does no work earns nothing, on any entry point of any family."""

from contextlib import suppress
from zlib import crc32

import numpy as np
import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.model.call import Observation, new_storage, view_of
from aclnn_cts.cases.model.case import parameter_of, tensors_in
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviant import deviant_outputs
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.oracle.calls import book

SPECS = [spec for spec in load_documents("9.1.0").specs.values() if operator_for(spec.api) and spec.supported]
CANN = book(version="9.1.0")
ONE_IN = 8  # of the standard cases of one dtype, for every third entry point


def nothing(built, leaf, tensor):
    return built.inputs.get(leaf, view_of(tensor, new_storage(tensor, None)))


def zeros(built, leaf, tensor):
    return convert(np.zeros(tensor.shape), tensor.dtype)


def first_input(built, leaf, tensor):
    first = next(
        (each for name, each in built.inputs.items() if name.partition("[")[2] == leaf.partition("[")[2]), None
    )
    first = next(iter(built.inputs.values()), np.zeros(1)) if first is None else first
    return convert(np.resize(first, tensor.shape), tensor.dtype)


def answers(built):
    """By the documents' readings, and by CANN's known deviations."""
    oracle, case, inputs, expectation = built
    for reading in expectation.readings:
        with suppress(LeftOpen):
            yield oracle.outputs(case, inputs, reading)
    for prediction in CANN.predictions(oracle, case, expectation):
        with suppress(LeftOpen):
            yield from deviant_outputs(oracle, case, inputs, prediction.values) if prediction.values else ()


def right_elements(expected, actual):
    """Of those that are not open. Far looser than any tolerance, and with no floor but the subnormal range."""
    if expected.values.shape != actual.shape:
        return np.zeros(1, bool)
    method, arguments = expected.source or (None, ())
    others = method.leeway(arguments).also if method else ()
    floor = float_limits(expected.accuracy)[1] * 2 if expected.accuracy else 0
    right = np.zeros(actual.shape or (1,), bool)
    for values in (expected.nearest_to(actual).values, *others):
        right |= np.isclose(*(convert(each, "COMPLEX128") for each in (actual, values)), 1 / 8, floor, True)
    return right[~np.broadcast_to(False if expected.open is None else expected.open, right.shape)]


def is_right(answer, outputs):
    right = np.concatenate([right_elements(expected, outputs[leaf]) for leaf, expected in answer.items()])
    return right.all() and (right.size or not any(outputs[leaf].size for leaf in answer))


def cases(spec, traits, product):
    dtypes, turn = listed_dtypes(lead_param(spec, traits), product, traits), crc32(spec.api.encode())
    own = dtypes[turn % len(dtypes)]
    for dtype in dict.fromkeys((dtypes[0], own)):
        yield from enumerate_cases(spec, traits, product, dtype, "smoke")
    deeper = enumerate_cases(spec, traits, product, own, "standard") if turn // len(dtypes) % 3 == 0 else ()
    yield from (case for case in deeper if crc32(case.id.encode()) % ONE_IN == 0 and case.storage_bytes < 1 << 14)


def idle_results(built):
    written = {param.name for param in built.oracle.spec.outputs}
    tensors = {leaf: each for leaf, each in tensors_in(built.case.resolved()).items() if parameter_of(leaf) in written}
    for idle in (nothing, zeros, first_input):
        with np.errstate(all="ignore"):
            outputs = {leaf: idle(built, leaf, tensor) for leaf, tensor in tensors.items()}
            yield idle.__name__, outputs, judge(built, Observation(status=0, outputs=outputs), Policy(), CANN)


def unearned(built):
    for idle, outputs, result in idle_results(built):
        with np.errstate(all="ignore"):
            if result.outcome in ("pass", "known") and not any(is_right(answer, outputs) for answer in answers(built)):
                yield idle, result.outcome, result.kind, built.case.id


def valid_calls(spec):
    oracle = oracle_for(spec, operator_for(spec.api), "a2" if "a2" in spec.supported else spec.supported[0])
    built = (prepare(oracle, case, 0) for case in cases(spec, oracle.operator.traits, oracle.product))
    return (each for each in built if each.expectation.form == "success")


def is_random(spec):
    return operator_for(spec.api).depth == "properties" and bool(spec.named("seed", "seedtensor"))


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_nothing_zeros_or_the_first_input_earn_no_pass_and_no_known_unless_they_are_right(part):
    found, tried = [], 0
    for built in (built for spec in SPECS[part::4] if not is_random(spec) for built in valid_calls(spec)):
        found += unearned(built)
        tried += 1
    assert tried > 3000
    assert not found, "\n".join(map(str, found))


def test_every_random_operator_has_a_case_that_each_idle_backend_fails():
    """A short draw may rightly be all zeros, so only the longer ones can tell."""
    for spec in filter(is_random, SPECS):
        results = (each for built in valid_calls(spec) for each in idle_results(built))
        assert len({idle for idle, _, result in results if result.outcome == "fail"}) == 3, spec.api


def test_a_short_draw_that_was_never_written_fails():
    (spec,) = (each for each in SPECS if each.api == "aclnnDropoutGenMask")
    idle, _, result = next(idle_results(next(valid_calls(spec))))
    assert (idle, result.outcome, result.detail.message) == ("nothing", "fail", "out was not written")
