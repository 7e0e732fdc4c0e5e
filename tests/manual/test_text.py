"""The hand-written pages."""

import ast
import re

import pytest

import aclnn_cts
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.load import load_cases
from aclnn_cts.cases.specs.conditions import FUNCTIONS
from aclnn_cts.oracles.known.scope import GENERIC
from aclnn_cts.oracles.operators import traits_of
from tests.manual.reference.markdown import FOLDER, ROOT
from tests.oracle.calls import book

PAGES = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
WRITTEN = {path: text for path, text in PAGES.items() if path.parent != FOLDER}
DEVIATIONS = PAGES[ROOT / "docs" / "deviations.md"]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def anchors(text):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)}


def test_the_manual_is_short():
    """As `wc -w` counts, with code and the bars of tables."""
    words = sum(len(text.split()) for text in WRITTEN.values())
    print(f"{words} words")
    assert words < 14_000


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_every_link_and_path_leads_somewhere(path):
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"```.*?```", "", PAGES[path], flags=re.S)):
        name, _, anchor = link.partition("#")
        target = (path.parent / name).resolve() if name else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(PAGES[target]), link
    named = re.findall(r"`((?:aclnn_cts|backends|cases|docs|examples|oracles|reports|tests)/[\w/.-]*)`", PAGES[path])
    assert not [name for name in named if not (ROOT / name).exists()]


def test_every_page_is_linked():
    linked = {(path.parent / name).resolve() for path in PAGES for name in re.findall(r"\]\(([^)#]+)", PAGES[path])}
    assert PAGES.keys() - linked == {ROOT / "README.md"}


def test_examples_import_only_public_names():
    assert not [path.name for path, text in WRITTEN.items() if re.search(r"(from|import) aclnn_cts\.", text)]
    trees = [ast.parse(block) for text in WRITTEN.values() for block in blocks(text, "python")]
    imports = [node for tree in trees for node in ast.walk(tree) if getattr(node, "module", "") == "aclnn_cts"]
    assert {name.name for node in imports for name in node.names} < set(aclnn_cts.__all__)


def test_the_example_calls_load(tmp_path):
    (example,) = blocks(PAGES[ROOT / "docs" / "case-files.md"], "json")
    (tmp_path / "calls.jsonl").write_text(example)
    loaded = load_cases([tmp_path / "calls.jsonl"], load_documents("9.1.0"), traits_of)
    assert ([case.api for case in loaded.cases], list(loaded.problems)) == (["aclnnClampMax", "aclnnCat"], [])


def test_every_name_and_function_of_conditions_is_described():
    quoted = set(re.findall(r"`(\w+)[`(]", DEVIATIONS))
    assert {*GENERIC, *FUNCTIONS} - quoted == {
        f"{name}{position}" for name in ("in", "elements") for position in range(1, 5)
    }


def test_the_example_deviations_load():
    (example,) = blocks(DEVIATIONS, "toml")
    known = book(example)
    assert (len(known.entries), known.allowed_kinds("310p")) == (1, {"zero-sign", "subnormal-flushed"})
