import json

import pytest
from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration import levels
from tests.compat import pins
from tests.compat.pins import FILE, SCOPES, digests

PINS = json.loads(FILE.read_text())
# Rules of the pages that the first release missed, and so expected success of calls that CANN rightly refuses.
CORRECTED = {"aclnnComplex": "a COMPLEX32 out takes only FLOAT16"}


def as_first_read(docs):
    documents = load_documents(docs)
    specs = {
        api: replace(spec, rules=tuple(rule for rule in spec.rules if rule.says != CORRECTED[api]))
        for api, spec in documents.specs.items()
        if api in CORRECTED
    }
    return replace(documents, specs=documents.specs | specs)


@pytest.mark.slow
@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("scope", SCOPES)
def test_released_cases_keep_their_ids_inputs_and_expected_outputs(scope, half, monkeypatch):
    monkeypatch.setattr(levels, "_in_combination", lambda *cell: ())  # later releases add these to the released cases
    monkeypatch.setattr(pins, "load_documents", as_first_read)
    pinned = dict(list(PINS[scope].items())[half::2])
    assert pinned
    assert digests(*SCOPES[scope], pinned) == pinned
