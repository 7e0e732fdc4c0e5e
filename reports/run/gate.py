"""What fails a run whatever its cases did, and what it is evidence of."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from aclnn_cts.oracles.judging.result import REFERENCE_BACKEND
from aclnn_cts.reports.run.records import SYMBOLS, Manifest
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import Words, some, verbatim

STANDIN_BACKEND = "standin"


def absent_shards(manifest: Manifest) -> Iterator[Words]:
    present: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for part in manifest.parts:
        if part.shard:
            present[f"{','.join(sorted(part.products))} ({','.join(sorted(part.backends))})", part.shard[1]].add(
                part.shard[0]
            )
    for (scope, total), numbers in present.items():
        if absent := [f"{number}/{total}" for number in range(1, total + 1) if number not in numbers]:
            names = some(absent, 32)
            yield Words(f"absent shards of {scope}: {names.en}", f"{scope} 缺少分片：{names.zh}")


def defects(run: Run, judged: Mapping[str, set[str]]) -> Iterator[Words]:
    """What fails the gate whatever the cases did. `judged` holds the entry points that each backend judged."""
    manifest = run.manifest
    if run.damage:
        yield verbatim(run.damage)
    yield from map(verbatim, manifest.problems)
    yield from absent_shards(manifest)
    if not manifest.finished:
        yield Words("the run never finished", "运行未结束")
    yield from idle_backends(run, judged)


def idle_backends(run: Run, judged: Mapping[str, set[str]], excused: Collection[str] = ()) -> Iterator[Words]:
    manifest = run.manifest
    sharded = manifest.plan.shard is not None and run.collected
    if not run.items and not sharded:
        yield Words("nothing was planned", "没有计划任何用例")
        return
    planned = {item.backend for item in run.items if item.dtype != SYMBOLS}
    for backend in manifest.plan.backends:
        if (
            backend not in (REFERENCE_BACKEND, *excused)
            and not judged.get(backend)
            and (backend in planned or not sharded)
        ):
            yield Words(f"{backend} judged no case", f"{backend} 没有判定任何用例")


def _products_of(manifest: Manifest, backend: str) -> tuple[str, ...]:
    """In a merged run, another backend may have brought the other products."""
    own = {product for part in manifest.parts if backend in part.backends for product in part.products}
    return tuple(product for product in manifest.plan.products if product in own or not manifest.parts)


def evidence(manifest: Manifest, judged: Mapping[str, set[str]]) -> tuple[bool, Words]:
    """Whether the run says anything about an NPU, and a sentence on it."""
    cards = [
        f"{name}, CANN {environment.version}, {', '.join(_products_of(manifest, name))}"
        for name, environment in manifest.environments.items()
        if environment.hardware and judged.get(name)
    ]
    if cards:
        scope = "; ".join(cards)
        return True, Words(f"Hardware evidence: {scope}.", f"硬件证据：{scope}。")
    en, zh = "No hardware evidence: no case was judged on an NPU.", "没有硬件证据：没有任何用例在 NPU 上判定。"
    if STANDIN_BACKEND in manifest.plan.backends:
        en, zh = f"{en} The stand-in is a CPU imitation of CANN.", f"{zh}standin 只是在 CPU 上模拟的 CANN。"
    return False, Words(en, zh)
