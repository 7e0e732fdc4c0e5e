"""Whether a failure shows both through torch_npu and in the direct call, or by one of those routes alone."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from aclnn_cts.cases.model.environment import TORCH_NPU
from aclnn_cts.oracles.judging.result import FAILING, OUTCOMES, Outcome
from aclnn_cts.reports.run.gate import STANDIN_BACKEND
from aclnn_cts.reports.run.records import SYMBOLS
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Tally
from aclnn_cts.reports.text import Words, counted, some

_FAILED = FAILING - {"not-run"}
_MOST_IDS = 2000
_LABELS = {
    "both": Words("through both {} and torch_npu, which points at CANN", "通过 {} 和 torch_npu 均出现，指向 CANN"),
    "torch_npu": Words("through torch_npu alone, while {} passes", "仅通过 torch_npu 出现，{} 通过"),
    "direct": Words("through {} alone, while torch_npu passes", "仅通过 {} 出现，torch_npu 通过"),
    "unpaired": Words("through torch_npu, and not judged on {}", "通过 torch_npu 出现，{} 未判定"),
}


class Route(Struct):
    name: str
    label: Words
    words: Words
    cases: int
    apis: list[str]
    ids: dict[str, list[str]]  # of the first cases, by product


def _name(direct: Outcome | None, through: Outcome | None) -> str | None:
    """A known deviation of the direct call is CANN's departure too."""
    if through in _FAILED:
        return "both" if direct in _FAILED or direct == "known" else "torch_npu" if direct == "pass" else "unpaired"
    return "direct" if direct in _FAILED and through == "pass" else None


def _failing_cells(tally: Tally, backends: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
    for (api, product, dtype, backend), cell in tally.cells.items():
        if backend in backends and dtype != SYMBOLS and any(cell.counts[OUTCOMES.index(each)] for each in _FAILED):
            yield api, product, dtype


def _route(name: str, direct: str, cases: list[tuple[str, str, str]]) -> Route:
    label, apis = Words(*(text.format(direct) for text in _LABELS[name])), sorted({api for api, _, _ in cases})
    en, zh = some(apis)
    words = Words(
        f"Failing {label.en}: {counted(len(cases), 'case')} of {en}.", f"{len(cases):,} 个用例的失败{label.zh}：{zh}。"
    )
    ids = defaultdict(list)
    for _, product, case_id in sorted(cases)[:_MOST_IDS]:
        ids[product].append(case_id)
    return Route(name, label, words, len(cases), apis, dict(ids))


def routes(run: Run, tally: Tally) -> list[Route]:
    """Only the cells with a failure are read again."""
    direct = next((name for name in ("npu", STANDIN_BACKEND) if name in tally.outcomes), None)
    if direct is None or TORCH_NPU not in tally.outcomes:
        return []
    backends = direct, TORCH_NPU
    cells = set(_failing_cells(tally, backends))
    outcomes: defaultdict[tuple[str, str, str], dict[str, Outcome]] = defaultdict(dict)
    for batch in run.finished_batches(lambda item: item.backend in backends and item[:3] in cells) if cells else ():
        for result in batch.results:
            outcomes[batch.item.api, batch.item.product, result.id][batch.item.backend] = result.outcome
    named = defaultdict(list)
    for case, own in outcomes.items():
        named[_name(own.get(direct), own.get(TORCH_NPU))].append(case)
    return [_route(name, direct, named[name]) for name in _LABELS if name in named]
