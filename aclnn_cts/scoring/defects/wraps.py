"""What a kernel that counts in too few bits gives in the sampled rows of a huge call."""

from collections.abc import Callable
from math import prod

import numpy as np

from aclnn_cts.cases.data.inputs import period_values
from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import Case, Tensor, tensors_in
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.cases.model.sampling import sampling_of, tall_tensors
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.modelled import SEED, Defect, Outputs


def _positions(case: Case, tensor: Tensor) -> Array:
    """Of each element of the sampled rows, in the whole tensor."""
    width = prod(tensor.shape[1:])
    rows = np.array(sampling_of(case, SEED).chosen, np.int64)
    return (rows[:, None] * width + np.arange(width)).reshape(-1, *tensor.shape[1:])


def _reaching(limit: Callable[[Tensor], int]) -> Callable[[Case], bool]:
    return lambda case: any(tensor.size > limit(tensor) for tensor in tensors_in(case.args).values())


def wrapped_reads(api: str, bits: int, in_bytes: bool = False) -> Defect:
    def limit(tensor: Tensor) -> int:
        return (1 << bits) // (NUMPY[tensor.dtype].itemsize if in_bytes else 1)

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        oracle, case, inputs, expectation = built
        period = period_values(oracle.spec, oracle.operator.traits, case, SEED)
        read = {
            leaf: period[leaf].take(_positions(case, tensor) % limit(tensor) % period[leaf].size)
            for leaf, tensor in tall_tensors(case.args).items()
            if leaf in period
        }
        for leaf, wrong in oracle.outputs(case, inputs | read, expectation.readings[0]).items():
            outputs[leaf][...] = wrong.values

    summary = (
        f"{api.removeprefix('aclnn')} keeps {bits} bits of an input's offset in {'bytes' if in_bytes else 'elements'}"
    )
    return Defect(summary, api, _reaching(limit), effect)


def unwritten_tail(api: str, bits: int) -> Defect:
    def effect(built: BuiltCase, outputs: Outputs) -> None:
        for leaf, tensor in tall_tensors(built.case.resolved()).items():
            if leaf in outputs:
                junk = np.full(outputs[leaf].itemsize, JUNK, np.uint8).view(outputs[leaf].dtype)
                np.copyto(outputs[leaf], built.inputs.get(leaf, junk), where=_positions(built.case, tensor) >> bits > 0)

    summary = f"{api.removeprefix('aclnn')} writes only the first 2^{bits} elements"
    return Defect(summary, api, _reaching(lambda tensor: 1 << bits), effect)
