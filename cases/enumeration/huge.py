"""Calls just past 2^31 and 2^32 elements, for the families that can say which rows are computed alone."""

from collections.abc import Iterator
from functools import lru_cache

from aclnn_cts.cases.enumeration.pairwise.factors import Factors
from aclnn_cts.cases.families.family import Args
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Arg, Case, Tensor, tensors_in
from aclnn_cts.cases.model.dtypes import DTYPES, KIND, NUMPY
from aclnn_cts.cases.model.sampling import MARKS, ROWS_PAST_A_MARK, SAMPLED, WIDTH, row_count
from aclnn_cts.cases.specs.spec import Spec

_MOST_ROWS = 1 << 32


def _past(factors: Factors, dtype: str, mark: int) -> list[Case]:
    samples = factors.traits.family.row_samples(factors.spec, mark // WIDTH + ROWS_PAST_A_MARK, WIDTH)
    made = (factors.made(dtype, [], sample._replace(recipes=(SAMPLED,))) for sample in samples)
    return [case for case in made if case]


@lru_cache(maxsize=4)
def _narrowest_first(factors: Factors) -> list[str]:
    """Lead dtypes, by the memory that the call takes. Among equals, those with more values and both signs lead."""
    sizes = {
        dtype: case.storage_bytes
        for dtype in factors.valid_dtypes
        if dtype in DTYPES
        for case in _past(factors, dtype, MARKS[0])[:1]
    }
    return sorted(sizes, key=lambda dtype: (sizes[dtype], dtype == "BOOL", NUMPY[dtype].kind == "u"))


def huge_cases(factors: Factors, dtype: str) -> Iterator[Case]:
    """On integers many formulas copy or give a constant, so the narrowest float has the plainest call too."""
    dtypes = _narrowest_first(factors)
    for mark in MARKS:
        if dtype in dtypes[:1]:
            yield from _past(factors, dtype, mark)
        elif dtype in [each for each in dtypes if KIND[each] == "float"][:1]:
            yield from _past(factors, dtype, mark)[:1]


def _as_in_a_sample(arg: Arg) -> object:
    if isinstance(arg, tuple) and any(isinstance(member, Tensor) for member in arg):
        return [_as_in_a_sample(member) for member in arg]
    return arg.shape if isinstance(arg, Tensor) else getattr(arg, "value", arg)


def _follows(case: Case, spec: Spec, sample: Args) -> bool:
    """A tensor of rank 0 may stand for any: it is the same for every row."""
    given = {name: _as_in_a_sample(arg) for name, arg in case.args.items()}
    single = {param.name for param in spec.input_tensors if given.get(param.name) == ()}
    return all(given[name] == wanted for name, wanted in sample.items() if name in given and name not in single)


def unsampleable(case: Case, spec: Spec, traits: Traits) -> str:
    """Why a case that a user spelled cannot be judged on samples; empty when it can."""
    rows, tensors = row_count(case.args), tensors_in(case.args).values()
    inputs = tensors_in({param.name: case.args.get(param.name) for param in spec.inputs})
    if (
        WIDTH < rows <= _MOST_ROWS
        and row_count(inputs) == rows
        and not case.sequence
        and all(tensor == Tensor(tensor.dtype, tensor.shape) for tensor in tensors)
        and any(_follows(case, spec, sample.args) for sample in traits.family.row_samples(spec, rows, WIDTH))
    ):
        return ""
    return (
        f"`{SAMPLED}` is for the nightly level's huge calls, "
        f"in which only dtypes, scalars and the number of rows ({WIDTH + 1} to 2^32) may be changed"
    )
