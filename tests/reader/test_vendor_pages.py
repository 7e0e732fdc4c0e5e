"""The reader against the vendor's own pages and headers."""

import csv
import fnmatch
import json
import re

import msgspec
import pytest
from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents, load_stated
from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.reader import corrections
from aclnn_cts.cases.reader.folder import read_pages
from aclnn_cts.cases.specs import specdiff, specfile
from aclnn_cts.cli import main

RELEASES = ("8.5.0", "9.0.0", "9.1.0")


@pytest.fixture(scope="module")
def readings(reference):
    return {release: read_pages(reference / "pages" / release, bundling=True) for release in RELEASES}


@pytest.mark.parametrize("release", RELEASES)
def test_every_declared_entry_point_is_read(reference, readings, release):
    text = "".join(page.read_text(encoding="utf-8") for page in (reference / "pages" / release).iterdir())
    declared = set(re.findall(r"aclnnStatus\s+(aclnn\w+?)GetWork[sS]paceSize", text))
    specs = readings[release].documents.specs
    assert len(declared) > 700
    assert declared - specs.keys() == set()
    assert sum(bool(spec.products) and any(p.dtypes for p in spec.params) for spec in specs.values()) >= 0.99 * len(
        specs
    )
    assert [problem for spec in specs.values() for problem in specfile.problems(spec)] == []


def test_prototypes_agree_with_the_headers(reference, readings):
    headers = json.loads((reference / "cann" / "prototypes-9.1.0.json").read_text())
    specs = readings["9.1.0"].documents.specs
    both = headers.keys() & specs.keys()
    assert len(both) > 600
    ours = {api: [base_type(param.ctype) for param in specs[api].params] for api in both}
    assert ours == {api: [base_type(ctype) for _, ctype in headers[api]] for api in both}


@pytest.mark.parametrize("release", RELEASES)
def test_the_error_conditions_of_elementwise_pages_become_rules(reference, readings, release):
    with (reference / "cann" / "families.csv").open() as file:
        elementwise = {row["api"] for row in csv.DictReader(file) if row["elementwise"] == "1"}
    reading = readings[release]
    specs = [spec for api, spec in reading.documents.specs.items() if api in elementwise]
    unread = sum(place.startswith("error row") for spec in specs for place in spec.unread)
    assert unread <= 0.05 * sum(reading.error_rows[spec.api] for spec in specs)


def test_three_quarters_of_all_error_conditions_become_rules(reference, readings):
    both = readings["9.1.0"], read_pages(reference / "pages" / "cv", bundling=True)
    unread = sum(finding.kind == "unread-error" for reading in both for finding in reading.findings)
    rows = [count for reading in both for count in reading.error_rows.values()]
    assert len(rows) == 851
    assert 1 - unread / sum(rows) >= 0.755


def test_the_bundled_specs_are_what_the_pages_give(reference, readings):
    with pytest.raises(SystemExit) as stop:
        main(["specs", "generate", str(reference / "pages"), "--check"])
    assert stop.value.code == 0


def test_the_pages_of_ops_cv_belong_to_one_release(reference):
    own = read_pages(reference / "pages" / "cv").documents.specs.keys()
    assert own == specdiff.repositories()["ops-cv"]
    assert [len(own & load_stated(release).documented.keys()) for release in RELEASES] == [0, 0, len(own)]
    assert [
        change for change in specdiff.changes(load_stated("9.0.0"), load_stated("9.1.0")) if change.api in own
    ] == []


def test_every_correction_names_a_real_entry_point():
    specs = load_documents("9.1.0").documented
    named = {api for correction in corrections.load() for api in correction.apis} - {"*"}
    assert [glob for glob in named if not fnmatch.filter(specs, glob)] == []


def without_taken(spec):
    params = [replace(p, taken_from={}, **dict.fromkeys(p.taken_from)) for p in spec.params]
    own = {kind: [c for c in getattr(spec, kind) if not c.taken_from] for kind in ("rules", "promotions", "limits")}
    return replace(spec, params=params, taken_from={}, **own, **dict.fromkeys(spec.taken_from, ()))


def fields(spec):
    return json.loads(msgspec.json.encode({name: getattr(spec, name) for name in spec.__struct_fields__}))


def test_the_baseline_pages_give_the_baseline_specs(reference):
    read, bundled = load_stated(str(reference / "pages" / "baseline")).specs, load_stated("baseline").specs
    assert {api: fields(spec) for api, spec in read.items()} == {
        api: fields(without_taken(s)) for api, s in bundled.items()
    }


@pytest.mark.parametrize("folder", ["english", "newer-layout/9.2.0-beta.1", "newer-layout/master"])
def test_other_layouts_give_products_dtypes_and_rules(reference, folder):
    reading = read_pages(reference / "pages" / folder)
    specs = reading.documents.specs.values()
    assert len({spec.page for spec in specs}) == reading.pages
    assert [s.api for s in specs if len(s.products) < 5 or not s.params[0].dtypes or not s.statuses] == []
