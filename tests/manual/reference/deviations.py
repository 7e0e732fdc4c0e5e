from aclnn_cts.oracles.known.deviations import api_globs, bundled
from tests.manual.reference.markdown import ROOT, page, table

MOST_NAMED = 30


def _entry_points(deviation):
    count = len(api_globs(deviation.apis))
    if count > MOST_NAMED:
        return f"{count} entry points"
    return ", ".join(name.removeprefix("aclnn").replace("[Inplace]", "(Inplace)") for name in deviation.apis.split())


def _where(deviation):
    where = ", ".join(deviation.products.split()) or "all"
    where += f"; only in {', '.join(deviation.releases.split())}" if deviation.releases else ""
    return where + (f"; mended in {deviation.mended}" if deviation.mended else "")


def _link(file):
    (path,) = (ROOT / "oracles" / "known").rglob(file.name)
    return f"[`{file.name}`](../../{path.relative_to(ROOT).as_posix()})"


def _of_cann(file):
    yield f"### {file.title[0].upper()}{file.title[1:]}"
    yield f"Rules: {_link(file)}. Examined in {', '.join(file.examined)}."
    yield table(
        ("Id", "Entry points", "Where", "Evidence", "What the code does"),
        [(f"`{each.id}`", _entry_points(each), _where(each), each.evidence, each.reason) for each in file.deviations],
    )


def _of_torch(file):
    yield f"Rules: {_link(file)}."
    rows = [(f"`{each.id}`", _entry_points(each), each.reason) for each in file.deviations]
    yield table(("Id", "Entry points", "What torch does"), rows)


def text():
    return page(
        "Known deviations",
        'Names drop `aclnn`. "Before 950" and "before A2" follow the order 910, 310p, 310b, a2, a3, 950. The rule '
        "files hold each exact condition, and the manual explains [the evidence](../deviations.md#evidence).",
        "## CANN",
        "Each row is a page or a check for the vendor to mend.",
        *(block for file in bundled("cann") for block in _of_cann(file)),
        "## torch on the CPU",
        *(block for file in bundled("torch") for block in _of_torch(file)),
    )
