import re

from aclnn_cts.cases.specs.conditions import FUNCTIONS
from aclnn_cts.oracles.known.format import Deviation
from aclnn_cts.oracles.known.scope import GENERIC
from tests.manual.reference.markdown import ROOT
from tests.oracle.calls import book

TEXT = (ROOT / "docs" / "deviations.md").read_text("utf-8")


def test_every_key_name_and_function_is_described():
    quoted = set(re.findall(r"`(\w+)[`(]", TEXT))
    assert {*Deviation.__struct_fields__, *GENERIC, *FUNCTIONS} - quoted == {
        f"{name}{position}" for name in ("in", "elements") for position in range(1, 5)
    }


def test_the_example_loads():
    (example,) = re.findall(r"```toml\n(.*?)```", TEXT, re.S)
    known = book(example)
    assert (len(known.entries), known.allowed_kinds("310p")) == (2, {"zero-sign", "subnormal-flushed"})
