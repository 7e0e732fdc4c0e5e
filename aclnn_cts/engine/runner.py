"""Run the items of a briefing in this process, keeping each backend open from one to the next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice

from aclnn_cts.backends.device.meanwhile import meanwhile
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.registry import open_backend
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.environment import TORCH_NPU, Device
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.briefing import Briefing
from aclnn_cts.engine.explore import explore
from aclnn_cts.engine.loop import Loop, Task, reference_result, shuffled
from aclnn_cts.engine.rerun import PREDECESSORS, RerunBudget, label_failures
from aclnn_cts.engine.schedule import POSE_FREELY, Schedule
from aclnn_cts.engine.shared import SharedCases
from aclnn_cts.engine.stretch import Work, cell_of, stretch_of, with_first_values
from aclnn_cts.engine.timing import add_timings
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.first_values import CASES_PER_ITEM
from aclnn_cts.oracles.judging.result import FAILING, REFERENCE_BACKEND, Detail, Result
from aclnn_cts.oracles.judging.verdict import LATER_SYMBOL
from aclnn_cts.oracles.known.deviations import KnownDeviations, deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import Oracle, oracle_for
from aclnn_cts.reports.run.records import SYMBOLS, Batch, Item


class Runner:
    def __init__(self, briefing: Briefing, devices: tuple[int, ...] = (), log_folder: str | None = None) -> None:
        self.briefing, self.plan = briefing, briefing.manifest.plan
        self.schedule = Schedule(self.plan, briefing.documents, briefing.calls)
        self._devices, self._log_folder = devices, log_folder
        self._known: dict[str, KnownDeviations] = {}
        self._loops: dict[tuple[str, str], Loop] = {}  # by backend and product
        self._last_tasks: dict[str, list[Task]] = {}
        self._rerun_budgets: defaultdict[str, RerunBudget] = defaultdict(RerunBudget)
        self._dead_cards: list[Device] = []
        self._shared = SharedCases()
        self._in_stretches = self.schedule.products_take_turns
        self._cell = ("", "")  # of the latest item
        self._done: dict[Item, tuple[Work, list[Result]]] = {}  # in a stretch, before their turn

    def loop(self, name: str, product: str) -> Loop:
        if (name, product) in self._loops:
            return self._loops[name, product]
        for other in [key for key in self._loops if key[0] == name and name not in POSE_FREELY]:
            self._close(other)
        plan, environment = self.plan, self.briefing.manifest.environments[name]
        if name not in self._known:
            self._known[name] = deviations_for(environment, self.briefing.known_texts, plan.use_known)
        known, devices = self._known[name], self._devices if environment.product else ()
        options = BackendOptions(
            product, self.briefing.documents.release, devices, plan.timeout, plan.fault, self._log_folder
        )
        policy = Policy(plan.precision, product in environment.saturating, known.allowed_kinds(product))
        spare_the_card = (name in ("npu", TORCH_NPU) or environment.hardware) and not plan.hazardous
        loop = Loop(
            open_backend(name, options), policy, known, plan.seed, spare_the_card, plan.hazardous, self._shared.build
        )
        self._loops[name, product] = loop
        return loop

    def oracle(self, api: str, product: str) -> Oracle:
        if (operator := operator_for(api)) is None:
            raise EnvironmentProblem(f"no operator is installed for {api}: install the plugin that the run had")
        return oracle_for(self.briefing.documents.specs[api], operator, product)

    def run(self, item: Item, following: Item | None = None, likely: Iterable[Item] = ()) -> Batch:
        """While a device runs this item, the host builds the `following` one.

        Without a device, it may at once run some of the items that are `likely` to come next, in that order.
        """
        if item.dtype == SYMBOLS:
            return Batch(item, self._symbols(item))
        if self.plan.explore:
            return self._explored(item)
        if self._in_stretches and cell_of(item) != self._cell and item not in self._done and not item.case:
            self._run_stretch(chain([item], likely))
        self._cell = cell_of(item)
        work, results = self._done.pop(item) if item in self._done else self._run_alone(item, following)
        timed, library = self.schedule.timed(item.api, item.product, item.dtype), ""
        if work.tasks and item.backend != REFERENCE_BACKEND:
            loop = self.loop(item.backend, item.product)
            self._label(item, work.tasks, results)
            add_timings(loop, [pair for pair in zip(work.tasks, results, strict=True) if pair[0].case.id in timed])
            library = loop.library
        by_id = {result.id: result for result in results}
        batch = Batch(item, work.listed + [by_id[case.id] for case in work.runnable], library)
        for result in batch.results if timed else ():
            result.for_timing = timed.get(result.id, False)
        return batch

    def has_passed(self, item: Item) -> bool:
        """It ran in a stretch, and nothing is left to do that could fail."""
        done = None if self.plan.time else self._done.get(item)
        return done is not None and FAILING.isdisjoint([result.outcome for result in done[1]])

    def _work(self, item: Item) -> Work:
        cases = self.schedule.cases(item)
        withheld = self.schedule.is_withheld(item.api, item.product)
        listed = [_listed(case, item) for case in cases if case.skip or withheld]
        if not (runnable := [] if withheld else [case for case in cases if not case.skip]):
            return Work(listed, [], [])
        oracle = self.oracle(item.api, item.product)
        return Work(listed, runnable, [Task(oracle, case) for case in shuffled(runnable, self.plan.seed)])

    def _results(self, backend: str, product: str, tasks: list[Task], with_values: int) -> list[Result]:
        if backend == REFERENCE_BACKEND or not tasks:
            return [reference_result(*task, self.plan.seed, self._shared.build) for task in tasks]
        loop = self.loop(backend, product)
        loop.library = ""
        return list(loop.results(tasks, with_values))

    def _run_alone(self, item: Item, following: Item | None) -> tuple[Work, list[Result]]:
        work = self._work(item)
        last = self.plan.products[-1] if self.schedule.products_take_turns else item.product, self.plan.backends[-1]
        self._shared.begin(cell_of(item), wanted_again=(item.product, item.backend) != last)
        with meanwhile(self._building(following, item)):
            return work, self._results(item.backend, item.product, work.tasks, CASES_PER_ITEM)

    def _run_stretch(self, items: Iterable[Item]) -> None:
        self._done = {}
        try:
            stretch = stretch_of(items, self._work)
            cell, last = object(), next(reversed(stretch), None)
            for lane, works in stretch.items():
                self._shared.begin(cell, wanted_again=lane != last)
                tasks = [task for work in works.values() for task in work.tasks]
                results = iter(self._results(*lane, tasks, len(tasks)))
                for item, work in works.items():
                    self._done[item] = work, with_first_values(list(islice(results, len(work.tasks))))
        except Exception:  # it goes wrong again in its own item's turn, and is then laid to that
            self._in_stretches = False

    def _building(self, item: Item | None, running: Item) -> Iterator[None]:
        if item is None or (cell := cell_of(item)) == cell_of(running) or item.dtype == SYMBOLS:
            return
        with suppress(Exception):  # as in a stretch
            tasks = self._work(item).tasks
            yield
            yield from self._shared.build_ahead(cell, tasks, self.plan.seed)

    def _label(self, item: Item, tasks: list[Task], results: list[Result]) -> None:
        if self.plan.rerun:
            loop, earlier = self.loop(item.backend, item.product), self._last_tasks.get(item.backend, [])
            label_failures(loop, earlier, tasks, results, self._rerun_budgets[item.backend])
        self._last_tasks[item.backend] = tasks[-PREDECESSORS:]

    def _judged(self, item: Item, tasks: list[Task]) -> list[Result]:
        judged = list(self.loop(item.backend, item.product).results(tasks))
        self._label(item, tasks, judged)
        return judged

    def _explored(self, item: Item) -> Batch:
        loop, oracle = self.loop(item.backend, item.product), self.oracle(item.api, item.product)
        loop.library = ""
        return Batch(item, explore(loop, oracle, item, self.plan, partial(self._judged, item)), loop.library)

    def _symbols(self, item: Item) -> list[Result]:
        from aclnn_cts.backends.npu.backend import NpuBackend

        loop = self.loop(item.backend, item.product)
        assert isinstance(loop.backend, NpuBackend)
        why = f"the page marks {item.product} as supported, so a library must export both phases"
        results = []
        for api, library in loop.backend.symbols(self.schedule.documented(item.product)).items():
            # Finding a symbol says nothing about the operator, so it is no pass.
            result = Result(f"{api}/{SYMBOLS}", "observed", why=why, reading=library)
            if not library and api in self.briefing.documents.later:
                result.outcome, result.why, result.detail = "unsupported", LATER_SYMBOL, Detail(LATER_SYMBOL)
            elif not library:
                result.known = tuple(loop.known.known_missing(api, item.product, result.id))
                result.outcome = "known" if result.known else "missing"
                result.detail = Detail("no library exports both phases of this documented entry point")
            results.append(result)
        return results

    def take_dead_cards(self) -> list[Device]:
        """Every card that an open backend has given up, and those of backends closed since the last call."""
        cards, self._dead_cards = self._dead_cards, []
        return cards + [card for loop in self._loops.values() for card in getattr(loop.backend, "dead_cards", ())]

    def take_problems(self) -> list[str]:
        return [card.problem for card in self.take_dead_cards()]

    def _close(self, key: tuple[str, str]) -> None:
        backend = self._loops.pop(key).backend
        self._dead_cards += getattr(backend, "dead_cards", ())
        self._last_tasks.pop(key[0], None)
        backend.close()

    def close(self) -> None:
        with ExitStack() as closings:  # one that fails leaves no other open
            for key in self._loops:
                closings.callback(self._close, key)


def _listed(case: Case, item: Item) -> Result:
    if case.skip:
        return Result(case.id, "unsupported", why=case.skip, kind="skipped")
    return Result(case.id, "unsupported", why=f"the page marks {item.product} as not supported", kind="product")
