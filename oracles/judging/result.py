"""The judged result of one case on one backend and product."""

from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from aclnn_cts.cases.model.environment import Origin
from aclnn_cts.oracles.reference.form import Form

Outcome: TypeAlias = Literal[
    "fail", "crash", "timeout", "flaky", "missing", "not-run", "pass", "known", "observed", "unsupported", "reference"
]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FAILING = frozenset({"fail", "crash", "timeout", "flaky", "missing", "not-run"})
# Held against an expectation, whichever way it went.
JUDGED = (FAILING - {"not-run"}) | {"pass", "known"}
# The oracle's own values. The loop shows them beside the backends, and they earn no passes.
REFERENCE_BACKEND = "numpy"
# `Result.reading` of a valid call whose backend gave a status alone.
WITHOUT_OUTPUTS = "accepted, without outputs"
# And of one in whose outputs every element is open, or is far off and excused.
NOTHING_COMPARED = "no element could be held to a value"
# `Result.kind` of a warning: a gross error that the page's formula makes too, worked step by step in the compute dtype.
DIGITS_LOST = "digits-lost"


class Mismatch(Struct, frozen=True, omit_defaults=True):
    """One wrong element. Numbers are text, so that NaN and 64-bit integers survive any reader."""

    output: str
    index: tuple[int, ...]
    expected: str
    actual: str
    expected_bits: str
    actual_bits: str
    inputs: dict[str, str] = {}


class Seen(Struct, frozen=True, omit_defaults=True):
    """One failing call exactly as observed, for `accept`. A sequence may have several."""

    id: str
    state: str = "returned"
    status: int | None = None
    signal: str = ""
    stray: str = ""
    digest: str = ""


class Detail(Struct, omit_defaults=True):
    """What a reader needs about a result that is not a plain pass."""

    message: str = ""  # one sentence of ours
    error_text: str = ""  # the backend's own words: untrusted
    wrong: int = 0  # elements
    mismatches: tuple[Mismatch, ...] = ()  # the first few
    phase: str = ""
    signal: str = ""
    log: str = ""
    rerun: Literal["", "reproducible", "order-dependent", "flaky", "over-budget"] = ""
    seen: tuple[Seen, ...] = ()


class Estimate(Struct, frozen=True, array_like=True):
    """What is kept of repeated timings, which are taken in a few rounds."""

    median: float  # seconds
    spread: float  # the standard deviation of their logarithms, estimated so that stalls do not count
    best: float  # the median of the fastest round
    samples: int


class Timing(Struct, frozen=True, omit_defaults=True):
    device: Estimate
    control: Estimate | None = None  # measured between the samples of `device`
    first_phase: Estimate | None = None
    second_phase: Estimate | None = None
    workspace: int | None = None
    bytes: int = 0  # of the tensors; one that is read and written counts twice
    operations: int = 0  # where the family counts them


class Elements(Struct, frozen=True, array_like=True, gc=False):
    leaf: str
    dtype: str
    digits: str  # their bytes, in hexadecimal


class FirstValues(Struct, frozen=True, array_like=True, gc=False):
    """The first few elements of a call's first inputs and of one output."""

    inputs: tuple[Elements, ...]
    output: Elements
    reference: str  # as `output.digits`; empty unless one answer is right


class Result(Struct, omit_defaults=True, gc=False):
    id: str
    outcome: Outcome
    expect: Form | None = None  # None when the case did not run
    expected_status: int | None = None
    status: int | None = None
    why: str = ""  # the clause, in our words
    claims: tuple[str, ...] = ()  # `Check.key` of each rule that the call breaks: see `cases/specs/rules.py`
    compute: str = ""  # the documented compute dtype
    # How it differs from the expectation: wrong-status, rejected, accepted, wrong-values, zero-sign,
    # subnormal-flushed, inaccurate, gross-error, stray-write, no-executor, device-error, nondeterministic,
    # documented-limit; or why it is unsupported: product, backend, hazardous, huge, unmodelled, skipped;
    # or not run: no-memory. A pass may carry one that the profile allows, or the warning digits-lost.
    kind: str = ""
    reading: str = ""  # which reading was seen, where the documents allow more than one
    known: tuple[str, ...] = ()  # the deviations that it matches, when the outcome is `known`
    # Deviations that predicted otherwise: on a pass they are fixed, on a failure it fails differently.
    unmet: tuple[str, ...] = ()
    digest: str = ""  # of the outputs, with every NaN alike
    ulp: float | None = None  # the worst error, for arithmetic
    curve: tuple[tuple[float, float], ...] = ()  # (input, worst ULP error near it), for sweeps
    detail: Detail | None = None
    origin: Origin | None = None  # for a call that reached a card
    timing: Timing | None = None
    for_timing: bool = False  # only `--time` adds this case to its level
    values: FirstValues | None = None  # of an item's first cases that pass or are observed
