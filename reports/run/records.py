"""The records of a stored run. Later releases must read what this one wrote: add fields, with defaults, and no more."""

from typing import Literal, NamedTuple

from msgspec import Struct

from aclnn_cts.cases.model.case import Level
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.model.workload import Workload
from aclnn_cts.oracles.judging.result import Result

FORMAT_VERSION = 1
RUN_FILES = ("run.json", "specs.json", "items.json", "calls.jsonl.gz", "results.jsonl.gz")
# The `dtype` of the item that checks every documented entry point for its two symbols. Its results' ids are
# "<entry point>/symbols", which names no call.
SYMBOLS = "symbols"


class Item(NamedTuple):
    """One pytest test's worth of cases."""

    api: str
    product: str
    dtype: str  # `Case.lead_dtype` of its cases, except that a null first tensor is filed with its valid twin
    backend: str
    case: str = ""  # under --each-case, the one case; under --explore, the turn


class Exploration(Struct, frozen=True):
    """`--explore`. Each backend gets `turns` items, and draws calls for `seconds` in each."""

    minutes: float
    turns: int
    seconds: float
    unreached: int = 0  # selected entry points that get no turn, in any shard


class Plan(Struct, frozen=True, omit_defaults=True):
    """What a run set out to do. The controller fixes it and every worker gets the same."""

    backends: tuple[str, ...]
    products: tuple[str, ...]
    docs: str  # as `--docs` takes it
    level: Level = "standard"
    seed: int = 0
    ops: tuple[str, ...] = ()  # --op globs
    case_globs: tuple[str, ...] = ()
    case_files: tuple[str, ...] = ()  # as `--cases` takes them; their cases replace the enumerated ones
    shard: tuple[int, int] | None = None  # I of N, from 1
    precision: str = "vendor"
    use_known: bool = True
    known_files: tuple[str, ...] = ()
    hazardous: bool = False
    include_unsupported: bool = False
    timeout: float | None = None
    fault: str | None = None
    deselection: str = ""  # pytest's own filters, such as -k, as they were given
    rerun: bool = True  # failures run again in a fresh process
    max_case_size: int | None = None  # in bytes; None is the default
    explore: Exploration | None = None
    time: bool = False


class DeviationRecord(Struct, frozen=True, omit_defaults=True):
    """A known deviation or listed difference in force during a run, as reports show it."""

    id: str
    reason: str
    origin: Literal["cann", "torch", "user"]
    evidence: str = ""
    ticket: str = ""
    file: str = ""


class Part(Struct, frozen=True, omit_defaults=True):
    """One of the runs that `merge` joined."""

    name: str
    backends: tuple[str, ...]
    products: tuple[str, ...]
    environments: dict[str, Environment]
    shard: tuple[int, int] | None = None
    host: dict[str, str] = {}


class EntryPoint(Struct, frozen=True, array_like=True):
    """How the suite that made a run could judge one entry point."""

    depth: Literal["values", "properties", "contract", "symbol"]
    family: str = ""  # empty where there is no operator


class Manifest(Struct, frozen=True):
    """`run.json`."""

    format: int
    suite: str  # the version of aclnn-cts
    started: str  # ISO 8601, UTC
    plan: Plan
    environments: dict[str, Environment]  # by backend
    host: dict[str, str] = {}  # name, Python, numpy, machine
    deviations: tuple[DeviationRecord, ...] = ()
    notices: tuple[str, ...] = ()  # nearest release chosen, deviations inherited, a dead card left out
    problems: tuple[str, ...] = ()  # environment errors and bad rows of case files; any of them fails the gate
    finished: str | None = None
    parts: tuple[Part, ...] = ()  # of a merged run
    stoppages: tuple[str, ...] | None = None  # those of `problems` that resuming the run ends
    entry_points: dict[str, EntryPoint] | None = None  # the planned ones that have an operator
    contents: dict[str, str] = {}  # fingerprints of what "docs", "--cases" and "--known" held, before any sharding
    deselected: int = 0  # items that `Plan.deselection` left out, where that is known
    added_options: tuple[str, ...] = ()  # those of ours and of pytest's filters that came from PYTEST_ADDOPTS
    workload: Workload | None = None  # of the whole model, whatever part of it the plan selects

    @property
    def is_of_first_release(self) -> bool:
        return self.entry_points is None

    def entry_point(self, api: str) -> EntryPoint:
        """The first release stored none: its operators were all pointwise, and judged by values."""
        if self.entry_points is None:
            return EntryPoint("values", "pointwise")
        return self.entry_points.get(api, EntryPoint("symbol"))


class Batch(Struct, frozen=True):
    """The results of one item, stored together or not at all."""

    item: Item
    results: list[Result]
    library: str = ""  # the file that supplied the entry point
