import json

from aclnn_cts.cases.documents import load_documents
from tests.manual.reference.entry_points import DEEP, RELEASE, depth_of
from tests.manual.reference.markdown import page, short, table


def programs(reference):
    """For each program: its source, all that it calls, what of that has a page, and what of that is not judged."""
    found = {}
    for name, program in json.loads((reference / "cann" / "workloads.json").read_text("utf-8")).items():
        documented = [api for api in program["apis"] if api in load_documents(RELEASE).documented]
        lacking = [api for api in documented if depth_of(api) not in DEEP]
        found[name] = program["source"], program["apis"], documented, lacking
    return found


def share(documented, lacking):
    return 1 - len(lacking) / len(documented)


def text(reference):
    found = programs(reference)
    counts = [
        (name, len(apis), len(documented), len(documented) - len(lacking), f"{share(documented, lacking):.1%}", source)
        for name, (source, apis, documented, lacking) in found.items()
    ]
    return page(
        "What real programs call",
        f"An entry point is documented if {RELEASE} or ops-transformer has its page, and judged if its "
        "[depth](entry-points.md) is `values` or `properties`. This counts names: a program may still use a mode that "
        "is not modelled, which [its own profile](../jobs/model.md) shows.",
        table(("Program", "Calls", "Documented", "Judged", "Share", "Source"), counts),
        table(("Program", "Documented, but not judged"), [(n, short(f[-1])) for n, f in found.items() if f[-1]]),
    )
