"""Write the list in docs/deviations.md from the rule files: python -m tests.oracle.manual"""

from pathlib import Path

from aclnn_cts.oracles.known.deviations import api_globs, bundled

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "deviations.md"
START, END = "<!-- list: written by python -m tests.oracle.manual -->", "<!-- end of list -->"
MOST_NAMED = 30


def _entry_points(deviation):
    count = len(api_globs(deviation.apis))
    if count > MOST_NAMED:
        return f"{count} entry points"
    return ", ".join(name.removeprefix("aclnn").replace("[Inplace]", "(Inplace)") for name in deviation.apis.split())


def _section(file):
    yield f"### {file.title[0].upper()}{file.title[1:]}\n"
    (path,) = (ROOT / "oracles" / "known").rglob(file.name)
    yield f"Rules: [`{file.name}`](../{path.relative_to(ROOT).as_posix()}). Examined in {', '.join(file.examined)}.\n"
    yield "| Id | Entry points | Where | Evidence | What the code does |"
    yield "|---|---|---|---|---|"
    for each in file.deviations:
        where = ", ".join(each.products.split()) or "all"
        where += f"; only in {', '.join(each.releases.split())}" if each.releases else ""
        where += f"; mended in {each.mended}" if each.mended else ""
        yield f"| `{each.id}` | {_entry_points(each)} | {where} | {each.evidence} | {each.reason} |"
    yield ""


def current(page):
    before, _, rest = page.partition(START)
    lines = "\n".join(line for file in bundled("cann") for line in _section(file))
    return f"{before}{START}\n\n{lines}\n{END}{rest.partition(END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")
