"""How the deviations that hold for a call add up to one other behaviour."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn_cts.cases.model.call import State
from aclnn_cts.cases.model.dtypes import ALL_DTYPES
from aclnn_cts.cases.specs.conditions import Expression
from aclnn_cts.cases.specs.spec import INVALID_STATUS
from aclnn_cts.oracles.known.deviant import DeviantValues, alike, converted_scalars, host_cast_matters
from aclnn_cts.oracles.known.format import ASPECTS, Deviation, KnownFile
from aclnn_cts.oracles.known.scope import CallScope
from aclnn_cts.oracles.reference.expectation import Expectation

DEVICE_ERRORS = range(507000, 508000)


class Prediction(NamedTuple):
    """One whole other behaviour, from one deviation or several together."""

    deviations: tuple[Deviation, ...]
    state: State = "returned"
    status: int | None = 0
    values: DeviantValues | None = None  # for a success
    signal: str = ""
    stray: str = ""
    digest: str = ""

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(deviation.id for deviation in self.deviations)


class Compiled:
    """A deviation with its expressions ready for one product."""

    def __init__(self, deviation: Deviation, file: KnownFile, product: str) -> None:
        def compiled(text: str) -> Expression | None:
            return file.expression(text, product) if text and text != "True" else None

        self.deviation, self.outright = deviation, deviation.outright
        self.aspects = frozenset(deviation.replaces.split())
        self.when = compiled(" and ".join(f"({text}\n)" for text in (deviation.when, file.when) if text != "True"))
        self.accepts = compiled(deviation.accepts)
        self.compute, self.through = compiled(deviation.compute), compiled(deviation.through)


def _dtype(expression: Expression | None, scope: CallScope) -> str:
    value = expression.value(scope) if expression else None
    return value if isinstance(value, str) and value in ALL_DTYPES else ""


def _values(holding: Sequence[Compiled], scope: CallScope) -> tuple[DeviantValues | None, list[Deviation]]:
    """Each part comes from the first deviation that gives it. Also returns those that depart from the documents."""
    documented = [reading.compute for reading in scope.expectation.readings] or [scope.expectation.compute or ""]
    compute = through = variant = ""
    caster, twice, departing = None, False, []
    for each in holding:
        if not compute and (compute := _dtype(each.compute, scope)):
            same = (alike(scope.oracle, scope.args, compute, dtype) for dtype in documented if dtype)
            departing += [] if any(same) else [each.deviation]
        if not through and (through := _dtype(each.through, scope)):
            departing.append(each.deviation)
        if not variant and (variant := each.deviation.variant):
            departing.append(each.deviation)
        if not twice and (twice := bool(each.deviation.rounding)):
            departing.append(each.deviation)
        if not caster and each.deviation.scalars:
            caster = each.deviation
    compute = compute or documented[0]
    # A call that is let through with shapes that do not fit has no values by any formula.
    if not compute or (scope.expectation.form != "success" and not scope["shapes_fit"]):
        return None, departing
    if caster and any(
        host_cast_matters(each, compute) for each in converted_scalars(scope.oracle, scope.args).values()
    ):
        departing.append(caster)
    return DeviantValues(compute, through, variant, caster is not None, twice), departing


def _status(holding: Sequence[Compiled], scope: CallScope) -> tuple[int, list[Deviation]] | None:
    """Each aspect is checked by the first deviation that replaces it. None where the documents' own answer stands."""
    speakers: dict[str, Compiled] = {}
    for each in reversed(holding):
        speakers.update(dict.fromkeys(each.aspects, each))
    waivers, unsettled = [], False
    for check in scope.expectation.broken:
        speaker = speakers.get(ASPECTS[check.rule.kind])
        if check.rule.status is None:
            unsettled |= speaker is None and check.rule.kind in ("rank", "format", "dtype")
        elif speaker is None:
            return None
        else:
            waivers.append(speaker.deviation)
    for each in holding:
        if each.accepts and each in speakers.values() and not each.accepts.holds(scope):
            return each.deviation.status or INVALID_STATUS, [each.deviation]
    if waivers and (unsettled or any(tensor.beyond_storage for tensor in scope.tensors())):
        return None
    return 0, waivers


def _allows(expectation: Expectation, status: int) -> bool:
    return expectation.form == "unspecified" or status == expectation.status or status in expectation.also_allowed


def outright(each: Compiled, holding: Sequence[Compiled], scope: CallScope) -> Prediction | None:
    """What a deviation that names the whole result predicts; None where the documents allow just that."""
    deviation = each.deviation
    if deviation.state != "returned" or deviation.stray or deviation.digest:
        marks = (deviation.signal, deviation.stray, deviation.digest)
        return Prediction((deviation,), deviation.state, deviation.status, None, *marks)
    status = deviation.status or 0
    values, departing = _values([each, *holding], scope) if status == 0 else (None, [])
    faults = status in DEVICE_ERRORS
    if _allows(scope.expectation, status) and not faults and not (departing and scope.expectation.form == "success"):
        return None
    return Prediction(tuple(dict.fromkeys([deviation, *departing])), status=status, values=values)


def combined(holding: Sequence[Compiled], scope: CallScope) -> Prediction | None:
    """What the other deviations predict together; None where the documents allow just that."""
    expectation = scope.expectation
    decided = _status(holding, scope) if holding and expectation.form != "unspecified" else None
    if decided is None:
        return None
    status, causes = decided
    if _allows(expectation, status):
        if status or expectation.form != "success":
            return None
        causes = []
    values, departing = _values(holding, scope) if status == 0 else (None, [])
    if expectation.form == "success" and not any(tensor.size for tensor in scope["written"]):
        departing = []
    deviations = tuple(dict.fromkeys([*causes, *departing]))
    return Prediction(deviations, status=status, values=values) if deviations else None
