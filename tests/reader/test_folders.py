import subprocess
import sys
from collections import Counter

import pytest

from aclnn_cts.cases.documents import load_documents, load_stated
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.reader import claims
from aclnn_cts.cases.reader.folder import read_pages, release_of
from aclnn_cts.cases.specs import specdiff, specfile
from aclnn_cts.cases.specs.releases import bundled_releases, nearest_release
from tests.reader.pages import ENGLISH, page


def write(folder, name="aclnnBlend.md", content=None):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else (content or page()).encode())
    return file


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("gbk", "\r\n"), ("utf-16", "\r")]
)
def test_a_page_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    clean = specfile.dump(load_stated(str(write(tmp_path).parent)))
    write(tmp_path, content=page().replace("\n", newline).encode(encoding))
    assert specfile.dump(load_stated(str(tmp_path))) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x7fELF\0\0\x01", "not a text file"),
        (b"# Notes\n", "declares no aclnn"),
        (None, "larger than the limit of 1 MiB"),
    ],
)
@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_file_that_is_no_page(tmp_path, content, message, whole_folder):
    file = write(tmp_path, content=content)
    if content is None:
        with file.open("r+b") as sparse:
            sparse.truncate(100 << 20)
    with pytest.raises(InputError, match=f"aclnnBlend.md: .*{message}"):
        load_stated(str(tmp_path if whole_folder else file))


def test_an_empty_folder_and_unknown_names(tmp_path):
    with pytest.raises(InputError, match="holds no pages"):
        load_stated(str(tmp_path))
    with pytest.raises(InputError, match=r"nearest bundled release is 9\.1\.0"):
        load_stated("9.2.0")
    for name in ("", "x" * 5000, "~nobody-at-all/pages", "a\0b"):
        with pytest.raises(InputError, match="no documents called"):
            load_stated(name)


def test_one_broken_page_does_not_stop_the_rest(tmp_path, monkeypatch):
    write(tmp_path)
    write(tmp_path, "aclnnBinary.md", b"\0\1\2")
    write(tmp_path, "aclnnCursed.md", page(api="aclnnCursed"))
    real = claims.read_page
    monkeypatch.setattr(claims, "read_page", lambda text, *rest: 1 / 0 if "Cursed" in text else real(text, *rest))
    documents = load_stated(str(tmp_path))
    assert list(documents.specs) == ["aclnnBlend"]
    assert [notice.split(": not read")[0] for notice in documents.notices] == ["aclnnBinary.md", "aclnnCursed.md"]


def test_a_checkout_is_searched_and_its_own_pages_come_first(tmp_path):
    write(tmp_path, "math/blend/docs/aclnnBlend.md", page(support={"a2": True}))
    write(tmp_path, "math/blend/docs/aclnnBlend_en.md", ENGLISH)
    write(tmp_path, "experimental/blend/docs/aclnnBlend.md")
    write(tmp_path, "math/blend/README.md", page(api="aclnnReadme"))
    write(tmp_path, ".git/aclnnHidden.md", page(api="aclnnHidden"))
    assert load_stated(str(tmp_path)).documented == {"aclnnBlend": "a2"}


def test_a_second_reading_comes_from_the_cache_until_a_page_changes(tmp_path, monkeypatch):
    write(tmp_path)
    first = read_pages(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(claims, "read_page", None)
        second = read_pages(tmp_path)
    assert (specfile.dump(second.documents), second.findings) == (specfile.dump(first.documents), first.findings)
    write(tmp_path, content=page(support={"a3": True}))
    assert read_pages(tmp_path).documents.documented == {"aclnnBlend": "a3"}


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch):
    pages = write(tmp_path / "pages").parent
    monkeypatch.setenv("ACLNN_CTS_CACHE", str(tmp_path / "cache"))
    read_pages(pages)
    (stored,) = (tmp_path / "cache").rglob("*.json")
    stored.write_text("{")
    assert list(read_pages(pages).documents.specs) == ["aclnnBlend"]
    monkeypatch.setenv("ACLNN_CTS_CACHE", str(stored))
    assert list(read_pages(pages).documents.specs) == ["aclnnBlend"]


@pytest.mark.parametrize(
    ("name", "release"), [("9.2.0-beta.1", "9.2.0-beta.1"), ("ops-math-v8.5.0", "8.5.0"), ("mine", "mine")]
)
def test_the_release_of_a_folder(tmp_path, name, release):
    assert release_of(write(tmp_path / name).parent) == release


@pytest.mark.parametrize(
    ("version", "nearest"),
    [("8.1.RC1", "8.5.0"), ("9.0.1", "9.0.0"), ("9.1.0", "9.1.0"), ("9.2.0-beta.1", "9.1.0"), ("standin-1.0", None)],
)
def test_nearest_release(version, nearest):
    assert nearest_release(version, ["8.5.0", "9.0.0", "9.1.0"]) == nearest


def test_an_omitted_product_has_the_claims_of_the_nearest_release_that_states_it():
    documents, stated, borrowed = load_documents("8.5.0"), load_stated("8.5.0"), 0
    for api in stated.specs:
        spec = documents.specs[api]
        assert spec.borrowed.keys() == spec.products.keys() - stated.specs[api].products.keys()
        assert list(specfile.problems(spec)) == []
        for product in spec.products:
            source = load_stated(spec.borrowed.get(product, "8.5.0")).specs[api]
            borrowed += product in spec.borrowed
            assert spec.products[product] == source.products[product]
            if not spec.products[product] and not source.supported:
                continue  # a page that ticks no product files its claims under none
            assert [p.dtypes_on(product) for p in spec.params] == [p.dtypes_on(product) for p in source.params]
            ours, theirs = (
                [(r.source, r.kind) for r in s.rules if holds_on(r.products, product)] for s in (spec, source)
            )
            # A restated rule may name a product that the page omits.
            restated = [
                r for r in stated.specs[api].rules if product in spec.borrowed and product in r.products.split()
            ]
            ours = ours[len(restated) :]
            assert ours[: len(theirs)] == theirs
            assert {kind for _, kind in ours[len(theirs) :]} <= {"rank"}
    assert borrowed > 500
    assert documents.specs["aclnnGtTensor"].borrowed["910"] == "9.0.0"
    assert "those of 9.0.0 stand in" in documents.notices[0]


def test_borrowed_rules_use_the_borrowers_names(tmp_path):
    rows = [(name, "aclTensor*", role, "-", "FLOAT", "ND", "-", "√") for name, role in (("x", "输入"), ("y", "输出"))]
    text = page(api="aclnnAbs", rows=rows, notes=[], errors=["x的维度大于8。"], support={"a2": True})
    spec = load_documents(str(write(tmp_path / "9.3.0", content=text).parent)).specs["aclnnAbs"]
    assert spec.borrowed["910"] == "9.1.0"
    assert "x.dtype not in x_dtypes" in [rule.when for rule in spec.rules if holds_on(rule.products, "910")]
    assert list(specfile.problems(spec)) == []
    assert load_documents(str(write(tmp_path / "mine", content=text).parent)).specs["aclnnAbs"].borrowed == {}


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("left.dtype != out.dtype", "left.dtype != ", "cannot read the condition"),
        ("left.dtype != out.dtype", "lfet.dtype != out.dtype", "unknown name 'lfet'"),
        ("FLOAT16 BFLOAT16", "FLOAT17", "unknown dtype 'FLOAT17'"),
        ('"310b"', '"310z"', "unknown product '310z'"),
        ('"api": "aclnnBlend"', '"api": "aclnnOther"', "its spec is that of 'aclnnOther'"),
        ("const aclScalar*", "int); evil(", "is no C type"),
        ('"role"', '"roll"', "not a spec file: aclnnBlend: "),
        ('"role": "in"', '"role": "out", "role": "in"', "the key 'role' is given twice"),
        ('"page"', "page", "not valid JSON at column 4"),
    ],
)
def test_a_spec_file_is_checked(tmp_path, right, wrong, message):
    text = specfile.dump(load_stated(str(write(tmp_path))))
    assert specfile.dump(load_stated(str(write(tmp_path, "good.json", text.encode("utf-8-sig"))))) == text
    with pytest.raises(InputError, match=f"bad.json(:6)?: .*{message}"):
        load_stated(str(write(tmp_path, "bad.json", text.replace(right, wrong))))


@pytest.mark.parametrize("name", ["baseline", *bundled_releases()])
def test_bundled_specs_are_valid_and_hold_no_sentence_of_the_pages(name):
    documents = load_stated(name)
    assert [problem for spec in documents.specs.values() for problem in specfile.problems(spec)] == []
    assert specfile.dump(documents).isascii()


def test_a_bundled_release_loads_without_the_reader():
    code = "from aclnn_cts.cases.documents import *; load_documents('8.5.0'); import sys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout.split()
    assert "aclnn_cts.cases.documents" in modules
    assert [name for name in modules if name.startswith(("aclnn_cts.cases.reader", "lxml"))] == []


WHOLE = page(api="aclnnCut")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the page is empty"),
        ("\ufeff \r\n", "the page is empty"),
        ("# aclnnC", "the page is cut off in a line"),
        (WHOLE[: WHOLE.index("GetWorkspaceSize(") + 30], "the page is cut off before the end of a prototype"),
        (WHOLE[: WHOLE.index("</table>")], "the page is cut off in a table"),
        (WHOLE[: WHOLE.index("返回值") + 1], "the page is cut off in a line"),
    ],
    ids=range(6),
)
def test_an_empty_or_cut_off_page_is_broken(tmp_path, content, cause):
    write(tmp_path)
    write(tmp_path, "aclnnCut.md", content)
    documents = load_stated(str(tmp_path))
    assert (list(documents.specs), documents.broken) == (["aclnnBlend"], {"aclnnCut.md": cause})


def test_a_page_is_named_wherever_it_is_cut(tmp_path):
    raw = WHOLE[: WHOLE.index("约束说明")].encode()
    cuts = {f"aclnnCut{at}.md": raw[:at].replace(b"Cut", b"Cut%d" % at) for at in range(0, len(raw), 97)}
    for name, content in {**cuts, "aclnnBlend.md": page()}.items():
        write(tmp_path, name, content)
    notices = " ".join(load_stated(str(tmp_path)).notices)
    assert [name for name in cuts if name not in notices] == []


def test_links_are_followed_and_pages_under_other_names_are_named(tmp_path):
    write(tmp_path, "nn/aclnnLinked.md", page(api="aclnnLinked"))
    pages = write(tmp_path / "math").parent
    for name, target in {"nn": "../nn", "loop": ".", "aclnnGone.md": "nowhere"}.items():
        (pages / name).symlink_to(target)
    for name, api in {"README.md": "aclnnBlend", "mine.md": "aclnnMine", "aclnnWeb.html": "aclnnWeb"}.items():
        write(pages, name, page(api=api))
    documents = load_stated(str(pages))
    assert (list(documents.specs), list(documents.broken)) == (["aclnnBlend", "aclnnLinked"], ["aclnnGone.md"])
    assert documents.notices[-1].endswith(": mine.md, aclnnWeb.html")


def test_every_bundled_entry_point_has_one_repository():
    homes = Counter(api for apis in specdiff.repositories().values() for api in apis)
    assert {homes[api] for release in bundled_releases() for api in load_stated(release).documented} == {1}
