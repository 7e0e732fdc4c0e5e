"""The inputs of the pages' own sample programs."""

import json
from collections.abc import Mapping

from aclnn_cts.cases.files.calls import from_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.specs.releases import BUNDLED
from aclnn_cts.cases.specs.spec import Spec


def sample_cases(specs: Mapping[str, Spec]) -> list[Case]:
    """Those that fit the prototypes in `specs`."""
    calls = map(json.loads, (BUNDLED / "samples.jsonl").read_text().splitlines())
    return [
        from_call(call, spec)
        for call in calls
        if (spec := specs.get(call["api"])) and call["args"].keys() == spec.by_name.keys()
    ]
