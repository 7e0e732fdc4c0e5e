"""What lets a run go on, but changes what its results mean. `doctor` warns of these, and every run notes them."""

from collections.abc import Iterator
from typing import NamedTuple

from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.specs.releases import release_number

# The names of the facts that these are read from.
CUSTOM_PACKAGES = "custom packages"
FOREIGN_FILES = "files of other releases"
DUMP_VARIABLES = "exception dump set by"
OPERATOR_TIME_OUT = "operator time-out"
NOT_AVAILABLE = "not available"


class Caution(NamedTuple):
    subject: str
    text: str
    remedy: str

    @property
    def notice(self) -> str:
        return f"Warning: {self.text.rstrip('.')}. {self.remedy}"


def _mixed_toolkits(environment: Environment) -> Iterator[Caution]:
    facts, toolkit = environment.facts, environment.version
    package = facts.get("operator package", "").rpartition(" ")[2]
    if package and toolkit not in ("unknown", package):
        text = f"the operator package is {package}, the toolkit {toolkit}"
        yield Caution("CANN", text, "Install both from one release.")
    remedy = "Source one toolkit's set_env.sh in a new shell."
    loaded, installed = release_number(facts.get("runtime", "")), release_number(toolkit)
    if loaded and installed and loaded != installed:
        yield Caution("CANN", f"the runtime that was loaded is {facts['runtime']}, the toolkit {toolkit}", remedy)
    if files := facts.get(FOREIGN_FILES):
        yield Caution("CANN", f"the toolkit is {toolkit}, but files of other releases are in use: {files}", remedy)


def cautions(environment: Environment) -> Iterator[Caution]:
    facts = environment.facts
    yield from _mixed_toolkits(environment)
    doubted: dict[str, list[str]] = {}
    for device in environment.devices:
        if device.doubt:
            doubted.setdefault(device.doubt, []).append(str(device.physical))
    for doubt, cards in doubted.items():
        remedy = "Another known-good call passed, so the run goes on. Check the operator package."
        yield Caution("known-good call", f"on physical device {', '.join(cards)}, {doubt}", remedy)
    if packages := facts.get(CUSTOM_PACKAGES):
        text = f"custom packages may replace any built-in operator or kernel, the known-good call's too: {packages}"
        remedy = "To test CANN alone, unset ASCEND_CUSTOM_OPP_PATH and empty load_priority in opp/vendors/config.ini."
        yield Caution("operators", text, remedy)
    if variables := facts.get(DUMP_VARIABLES):
        text = f"{variables} turns the executor cache off, so sequence cases, which test that cache, run without it set"
        yield Caution("debugging", text, "Unset it unless you want dumps. NPU_COLLECT_PATH also selects debug kernels.")
    if facts.get(OPERATOR_TIME_OUT) == NOT_AVAILABLE:
        text = "the operator time-out cannot be set, so the device ends an AI CPU kernel after 28 or 60 s"
        yield Caution("time-out", text, "A large case that times out may only be slow.")
