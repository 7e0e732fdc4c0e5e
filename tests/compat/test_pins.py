import json

import pytest

from aclnn_cts.cases.enumeration import levels
from tests.compat.pins import FILE, SCOPES, digests

PINS = json.loads(FILE.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("scope", SCOPES)
def test_released_cases_keep_their_ids_inputs_and_expected_outputs(scope, half, monkeypatch):
    monkeypatch.setattr(levels, "_in_combination", lambda *cell: ())  # later releases add these to the released cases
    pinned = dict(list(PINS[scope].items())[half::2])
    assert pinned
    assert digests(*SCOPES[scope], pinned) == pinned
