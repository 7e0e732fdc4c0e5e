from aclnn_cts.backends.standin.faults import FAULTS
from aclnn_cts.scoring.defects import DEFECTS
from tests.manual.reference.markdown import page, table


def text():
    return page(
        "Faults",
        "[`selfcheck`](../selfcheck.md) must catch each of these. `class:variant` is another form "
        "of a class. Most follow public reports, and are model-labelled.",
        f"## {len(FAULTS)} in the stand-in",
        "`--standin-fault NAME` switches one on. `tests/standin/witnesses.py` holds a call that shows each, beside one "
        "that does not. Those of `stale-cache` need the executor cache on.",
        table(("Name", "`--docs`", "Fault"), [(f"`{f.name}`", f.pages, f.summary) for f in FAULTS.values()]),
        f"## {len(DEFECTS)} modelled",
        table(
            ("Name", "Entry point", "Product", "Fault"),
            [(f"`{name}`", each.api, each.product, each.summary) for name, each in DEFECTS.items()],
        ),
    )
