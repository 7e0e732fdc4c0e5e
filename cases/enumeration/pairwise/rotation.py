"""Calls in which all tensors leave their usual layout. They also serve families whose pairs cost too much to cover."""

from collections.abc import Iterator, Sequence

from aclnn_cts.cases.enumeration.crossing import is_settled, sound_settings
from aclnn_cts.cases.enumeration.pairwise.factors import Factors, suiting
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.layouts import RARE_VIEWS, VIEWS
from aclnn_cts.cases.model.parameters import Param

_ALL = (*VIEWS, *RARE_VIEWS)
_LARGE = 1  # of a family's large samples
_CONTIGUOUS = ("offset", "oversized", "block-offset", "flat")


def _layouts(tensors: Sequence[Param], turn: int, step: int) -> Iterator[dict[str, str]]:
    """Neighbours lie `step` views apart. The second choice serves where a page forbids a stride."""
    chosen = {param.name: _ALL[(turn + at * step) % len(_ALL)] for at, param in enumerate(tensors)}
    plain = {param.name: _CONTIGUOUS[(turn + at * step) % len(_CONTIGUOUS)] for at, param in enumerate(tensors)}
    yield plain | {p.name: view for p in tensors if p.strided for view in suiting(p, [chosen[p.name]])}
    yield plain


def _turns(factors: Factors, dtype: str) -> Iterator[tuple[Sample, int, int]]:
    """Each view for all tensors at once, then beside others. A large sample meets only two."""
    samples, place = factors.samples_in(dtype), factors.valid_dtypes.index(dtype)
    small = [each for each in samples if each.level != "nightly" and not each.large]
    for turn in range(2 * len(_ALL)) if small else ():
        step = 0 if turn < len(_ALL) else 1 + (turn * 3 + place) % (len(_ALL) - 1)
        yield small[(turn + place * len(_ALL)) % len(small)], turn, step
    large = [each for each in samples if each.level != "nightly" and each.large]
    for turn, sample in enumerate(large[:_LARGE] * 2 if dtype in factors.one_per_width else ()):
        yield sample, (turn * 2 + place) % len(VIEWS), 1 + turn


def rotated_cases(factors: Factors, dtype: str) -> Iterator[Case]:
    if (typing := factors.typing(dtype)) is None:
        return
    settings, place = sound_settings(factors, typing), factors.valid_dtypes.index(dtype)
    for sample, turn, step in _turns(factors, dtype):
        given = {**settings[(turn + place) % len(settings)], **sample.args}
        for layouts in _layouts(factors.spec.tensor_holders, turn, step):
            if is_settled(factors, args := factors.args(typing, given, layouts)):
                yield factors.case(args, next(iter(sample.recipes), "random"))
                break
