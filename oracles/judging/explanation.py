"""What must happen to one call and why, as plain data: the answer of `aclnn-cts explain`."""

from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.files.calls import json_number
from aclnn_cts.cases.model.case import Case, parameter_of
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.known.deviant import DeviantValues, deviant_outputs
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.known.format import Deviation
from aclnn_cts.oracles.known.prediction import Prediction
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import Expectation, Oracle
from aclnn_cts.oracles.reference.expected import Expected

Answer: TypeAlias = dict[str, Any]


def numbers(values: Array) -> list[Any]:
    return [json_number(number) for number in to_numbers(values)]


def by_parameter(by_leaf: dict[str, Any]) -> dict[str, Any]:
    """The members of a list become one list again."""
    grouped: dict[str, Any] = {}
    for leaf, value in by_leaf.items():
        if (name := parameter_of(leaf)) == leaf:
            grouped[name] = value
        else:
            grouped.setdefault(name, []).append(value)
    return grouped


def _where(masks: dict[str, Array | None]) -> dict[str, Any]:
    """Flat indices, for the parameters that have any."""
    marked = {parameter_of(leaf) for leaf, mask in masks.items() if mask is not None and mask.any()}
    own = {leaf: mask for leaf, mask in masks.items() if parameter_of(leaf) in marked}
    return by_parameter({leaf: [] if mask is None else np.flatnonzero(mask).tolist() for leaf, mask in own.items()})


def _outputs(expected: dict[str, Expected]) -> Answer:
    """`open` lists the elements that may hold anything; they are null among the outputs."""
    expected = {leaf: output.in_full() for leaf, output in expected.items()}
    values = {leaf: numbers(output.values) for leaf, output in expected.items()}
    unsettled = {
        leaf: None if output.open is None else np.broadcast_to(output.open, output.values.shape)
        for leaf, output in expected.items()
    }
    for leaf, mask in unsettled.items():
        for index in () if mask is None else np.flatnonzero(mask):
            values[leaf][index] = None
    bounds = {leaf: [*map(numbers, output.between)] for leaf, output in expected.items() if output.between}
    notes = {
        "open": _where(unsettled),
        "either_sign": _where({leaf: output.open_sign for leaf, output in expected.items()}),
        "between": by_parameter(bounds),
        "one_of_many": [*by_parameter({leaf: None for leaf, output in expected.items() if output.others})],
    }
    return {"outputs": by_parameter(values), **{key: note for key, note in notes.items() if note}}


def _same(one: Answer, other: Answer) -> bool:
    """By their text, which tells the two zeros apart."""
    return repr(one.get("outputs")) == repr(other.get("outputs"))


class _Explainer:
    def __init__(self, oracle: Oracle, case: Case, inputs: dict[str, Array] | None) -> None:
        self.oracle, self.case, self.inputs = oracle, case, inputs
        self.expectation: Expectation = oracle.expect(case, inputs)
        self.permitted = [_outputs(self.expectation.outputs)] if self.expectation.outputs else []

    def also_allowed(self) -> list[Answer]:
        answers: list[Answer] = [
            {"expect": "error" if status else "success", "status": status} for status in self.expectation.also_allowed
        ]
        for reading in self.expectation.readings[1:]:
            outputs: Answer = {}
            if self.inputs is not None:
                try:
                    outputs = _outputs(self.oracle.outputs(self.case, self.inputs, reading))
                except LeftOpen:
                    continue
                if any(_same(outputs, earlier) for earlier in self.permitted):
                    continue
                self.permitted.append(outputs)
            answers.append({"expect": "success", "status": 0, "reading": reading.name, **outputs})
        return answers

    def _deviant(self, values: DeviantValues) -> Answer:
        assert self.inputs is not None
        try:
            return _outputs(next(deviant_outputs(self.oracle, self.case, self.inputs, values)))
        except LeftOpen as silence:
            return {"undefined": str(silence)}
        except TypeError:  # a user's deviation may name any dtype
            return {"undefined": f"the formula has no meaning in {values.compute}"}

    def _idle(self, deviation: Deviation, values: DeviantValues, outputs: Answer) -> bool:
        """It gives only a formula or a detour that makes no difference to these values."""
        if deviation.replaces or deviation.compute or deviation.scalars or deviation.outright:
            return False
        without = values._replace(variant="") if deviation.variant else values._replace(through="", rounds_twice=False)
        return _same(outputs, self._deviant(without))

    def known(self, prediction: Prediction) -> list[Answer]:
        deviations, values = prediction.deviations, prediction.values
        behaviour: Answer = {"status": prediction.status}
        if prediction.state != "returned":
            behaviour["state"] = prediction.state
        if prediction.stray or prediction.digest:
            behaviour |= {key: text for key in ("stray", "digest") if (text := getattr(prediction, key))}
        if values:
            behaviour["compute"] = values.compute
        if values and self.inputs is not None:
            outputs = self._deviant(values)
            if any(_same(outputs, permitted) for permitted in self.permitted):
                return []
            behaviour |= outputs
            deviations = tuple(each for each in deviations if not self._idle(each, values, outputs)) or deviations
        return [
            {"id": each.id, "reason": each.reason, "evidence": each.evidence or each.ticket, **behaviour}
            for each in deviations
        ]


def explanation(oracle: Oracle, case: Case, known: KnownDeviations, inputs: dict[str, Array] | None) -> Answer:
    """Without `inputs` no values are computed, and a deviation of values is listed wherever it could show."""
    depth = oracle.operator.depth
    explainer = _Explainer(oracle, case, None if depth == "contract" else inputs)
    expectation = explainer.expectation
    answer: Answer = {"expect": expectation.form, "status": expectation.status}
    if explainer.permitted:
        answer |= explainer.permitted[0]
        if resized := oracle.rules.family.resized(oracle.spec):
            outputs = expectation.outputs or {}
            answer["shapes"] = {name: list(outputs[name].values.shape) for name in resized if name in outputs}
    answer["why"] = expectation.why
    if also_allowed := explainer.also_allowed():
        answer["also_allowed"] = also_allowed
    predictions = known.predictions(oracle, case, expectation, inputs)
    answer["known"] = [entry for prediction in predictions for entry in explainer.known(prediction)]
    if expectation.form == "success":
        answer["compute"], answer["depth"] = expectation.compute, depth
    if expectation.limits:
        answer["limits"] = [limit.says for limit in expectation.limits]
    return answer
