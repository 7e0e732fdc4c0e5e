import json

import pytest

from aclnn_cts.cases.documents import load_stated
from aclnn_cts.cases.specs import specdiff, specfile
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.cli import main
from tests.operators.test_plugins import install
from tests.reader.pages import ERRORS, ROWS, SUPPORT, page, prototype, with_row

__all__ = ["install"]  # a fixture


@pytest.fixture
def specs(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["specs", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def folder(tmp_path):
    def make(name, **pages):
        (tmp_path / name).mkdir(parents=True)
        for api, text in pages.items():
            (tmp_path / name / f"{api}.md").write_text(text, encoding="utf-8")
        return tmp_path / name

    return make


def test_list_as_json(specs, folder):
    status, out, _ = specs(
        "list", "--docs", folder("new", aclnnBlend=page(support={"a2": True, "910": False})), "--json"
    )
    (line,) = map(json.loads, out.splitlines())
    assert (status, line["api"], line["products"]) == (0, "aclnnBlend", {"a2": True, "910": False})
    assert line["params"][0] == {
        "name": "left",
        "ctype": "const aclTensor*",
        "dtypes": {"a2": ["FLOAT", "FLOAT16", "BFLOAT16"]},
    }
    assert line["statuses"] == [161001, 161002]


def test_list_leaves_out_borrowed_products(specs):
    _, out, _ = specs("list", "--docs=8.5.0", "--op=gttensor", "--json")
    assert json.loads(out)["products"] == {"a2": True, "a3": True, "950": True}
    assert specs("list", "--docs=8.5.0", "--op=gttensor")[1].split("\n")[1].split()[:5] == [
        "aclnnGtTensor",
        *"---",
        "yes",
    ]
    assert specs("list", "--op=nothing")[0] == 4


def test_diff(specs, folder):
    old = folder("old", aclnnBlend=page(), aclnnGone=page(api="aclnnGone"))
    changed = page(
        notes=["{310p}、{910}：不支持BFLOAT16。", "{950}：gain额外支持INT8。"],
        errors=[ERRORS[0], "mode小于0。"],
        support=SUPPORT | {"910": False},
        constraints=["{950}：如果输入shape超过9可能会导致算子执行超时。"],
    )
    new = folder("new", aclnnBlend=changed, aclnnNew=page(api="aclnnNew"))
    _, out, _ = specs("diff", old, new, "--json")
    rest = "310p a2 a3 950"
    assert {(*list(c.values())[:4], " ".join(c["products"])) for c in map(json.loads, out.splitlines())} == {
        ("aclnnBlend", "product", "withdrawn", "supported, now unsupported", "910"),
        ("aclnnBlend", "dtype", "added", "gain: INT8", "950"),
        ("aclnnBlend", "error", "added", "161002 when mode < 0", rest),
        ("aclnnBlend", "error", "withdrawn", "161002 when left.dtype != out.dtype", rest),
        ("aclnnBlend", "limit", "added", "may time out above 9 elements (when left.size > 9)", "950"),
        ("aclnnGone", "entry point", "withdrawn", "", f"910 {rest}"),
        ("aclnnNew", "entry point", "added", "", f"910 {rest}"),
    }
    assert "  dtype added on 950: gain: INT8\n" in specs("diff", old, new)[1]


def test_a_new_layout_a_new_name_or_a_new_order_is_no_change(specs, folder):
    renamed = page("bullets", errors=ERRORS[::-1]).replace("left", "first")
    _, out, _ = specs("diff", folder("old", aclnnBlend=page()), folder("new", aclnnBlend=renamed))
    assert out == "old to new: 0 entry points changed\n"


def test_lint(specs, folder):
    clean = folder("clean", aclnnBlend=page(errors=["月亮不圆。"]))
    status, out, err = specs("lint", "--docs", clean)
    assert (status, out) == (0, "")
    assert "1 of 2 error conditions became rules (50.0%)" in err
    assert "unread-error: aclnnBlend: 月亮不圆。" in specs("lint", "--docs", clean, "--unread")[1]
    status, out, _ = specs("lint", "--docs", folder("slip", aclnnBlend=page().replace("<td>out<", "<td>y<")), "--json")
    assert (status, json.loads(out)["text"]) == (1, "out of the prototype is described as y")


@pytest.mark.parametrize(
    ("rows", "status"),
    [
        (ROWS, 0),
        (with_row("gain", name="g", ctype="aclScalar *"), 0),
        (with_row("mode", ctype="float"), 1),
        (ROWS[1:], 1),
    ],
)
def test_lint_holds_pages_against_the_installed_headers(specs, folder, monkeypatch, rows, status):
    headers = folder("cann/aarch64-linux/include/aclnnop")
    (headers / "aclnn_blend.h").write_text(f"// Blend\nACLNN_API {prototype(rows=rows)};\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(headers.parents[2]))
    found, out, err = specs("lint", "--docs", folder("pages", aclnnBlend=page()))
    assert (found, "aclnn_blend.h:2: contradiction: aclnnBlend: the header declares" in out) == (status, bool(status))
    assert "declare 1 of the 1 entry points" in err


def test_generate_keeps_runnable_specs_and_names_the_rest(specs, folder, tmp_path):
    pages = folder("pages/9.5.0", aclnnBlend=page(), aclnnAdd=page(api="aclnnAdd")).parent
    into = tmp_path / "specs"
    assert specs("generate", pages, "--into", into, "--check")[0] == 1
    assert not into.exists()
    assert [specs("generate", pages, "--into", into, *check)[0] for check in ([], ["--check"])] == [0, 0]
    written = json.loads((into / "9.5.0.json").read_text())
    assert (list(written["specs"]), list(written["documented"])) == (["aclnnAdd"], ["aclnnAdd", "aclnnBlend"])


def test_generate_takes_the_pages_of_ops_cv_into_their_release(specs, folder, tmp_path):
    for release in ("9.0.0", "9.1.0"):
        folder(f"pages/{release}", aclnnBlend=page())
    pages = folder("pages/cv", aclnnAdd=page(api="aclnnAdd")).parent
    assert specs("generate", pages, "--into", tmp_path)[0] == 0
    older, own = (json.loads((tmp_path / f"{release}.json").read_text()) for release in ("9.0.0", "9.1.0"))
    assert (list(older["documented"]), list(own["documented"])) == (["aclnnBlend"], ["aclnnAdd", "aclnnBlend"])
    assert own["specs"]["aclnnAdd"]["release"] == "9.1.0"
    (pages / "cv" / "aclnnCut.md").touch()
    status, _, err = specs("generate", pages, "--into", tmp_path)
    assert (status, "aclnnCut.md" in err) == (4, True)


@pytest.fixture
def plugin(install, folder):
    slip = page(api="aclnnCube").replace("<td>out<", "<td>y<")
    install(f'Operator(("Cube",), lambda x: x**3, documents="{folder("brought", aclnnCube=slip)}")')


@pytest.mark.usefixtures("plugin")
def test_the_commands_see_a_plugins_pages(specs, folder, tmp_path):
    assert json.loads(specs("list", "--op=cube", "--json")[1])["api"] == "aclnnCube"
    status, out, _ = specs("lint", "--op=cube")
    assert (status, "aclnnCube.md:" in out and "described as y" in out) == (1, True)
    new = folder("pages/9.5.0", aclnnCube=page(api="aclnnCube", support=SUPPORT | {"910": False}))
    assert "product withdrawn on 910" in specs("diff", "baseline", new, "--op=cube")[1]
    specs("generate", new.parent, "--into", tmp_path)
    assert json.loads((tmp_path / "9.5.0.json").read_text())["specs"] == {}


def test_diff_on_chosen_products(specs, folder):
    old = folder("old", aclnnBlend=page(), aclnnGone=page(api="aclnnGone", support={"a2": True}))
    new = folder("new", aclnnBlend=page(support=SUPPORT | {"910": False, "950": False}))
    found = map(json.loads, specs("diff", old, new, "--json", "--product", "950,A3")[1].splitlines())
    assert [(change["api"], change["products"]) for change in found] == [("aclnnBlend", ["950"])]
    assert specs("diff", old, new, "--product", "a9")[0] == 4


def test_diff_calls_no_unread_page_withdrawn(specs, folder):
    old = folder("old", aclnnBlend=page(), aclnnCut=page(api="aclnnCut"))
    new = folder("new", aclnnBlend=page(), aclnnCut="")
    status, out, err = specs("diff", old, new)
    assert (status, "withdrawn" in out, "aclnnCut.md: not read: the page is empty" in err) == (4, False, True)
    assert specs("diff", old, new, "--op=Blend")[0] == 0
    assert [specs("lint", "--docs", new, "--op", op)[0] for op in ("Cut", "Blend")] == [1, 0]


def test_each_glob_must_match(specs):
    for command in (["list"], ["lint"], ["diff", "baseline", "baseline"]):
        status, _, err = specs(*command, "--op=Abs,Abss")
        assert (status, "--op Abss matches no" in err) == (4, True)
    assert "aclnnMuls" not in specs("list", "--docs=9.1.0", "--op=A*s")[1]


def test_diff_says_what_it_could_not_compare(specs, tmp_path):
    release, homes = load_stated("9.1.0"), specdiff.repositories()
    unbundled = min(release.documented.keys() - release.specs.keys())
    out = specs("diff", "9.1.0", "9.1.0", "--op", unbundled)[1]
    assert "0 entry points changed, as far as could be compared\n1 entry point compared by products only" in out
    kept = homes["ops-math"] - {"aclnnAbs"}
    parts = ({api: each for api, each in part.items() if api in kept} for part in (release.specs, release.documented))
    (tmp_path / "math.json").write_text(specfile.dump(Documents("math", *parts)))
    for sides, sign in ((["9.1.0", tmp_path / "math.json"], "withdrawn"), ([tmp_path / "math.json", "9.1.0"], "added")):
        _, out, err = specs("diff", *sides, "--json")
        assert [(change["api"], change["change"]) for change in map(json.loads, out.splitlines())] == [
            ("aclnnAbs", sign)
        ]
        assert "of ops-nn not compared, since math holds less than half" in err


def test_a_release_does_not_differ_from_its_own_pages(specs, reference):
    pages = reference / "pages" / "9.1.0" / "aclnnAcos&aclnnInplaceAcos.md"
    assert specs("diff", "9.1.0", pages, "--json")[:2] == (0, "")
