"""The vendor's own case files and headers, from the reference folder."""

import csv
import gzip
import json
from collections import Counter
from itertools import islice

import pytest

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.rulebook import rulebook
from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.files.fields import Unsupported
from aclnn_cts.cases.files.load import DEFAULT_BUDGET, case_bytes, each_call, load_cases
from aclnn_cts.cases.files.names import parameter_names
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.releases import bundled_releases
from aclnn_cts.oracles.operators import traits_of
from tests.casefiles.helpers import jsonl, tensor
from tests.suite.command import cts, outcomes


@pytest.fixture(scope="module")
def documents():
    return load_documents("9.1.0")


@pytest.fixture(scope="module")
def loaded(reference, documents):
    return load_cases([reference / "vendor-cases"], documents, traits_of)


def test_every_case_of_every_file_is_there(reference, loaded):
    folder = reference / "vendor-cases"
    counts = {path.stem: len(json.loads(path.read_bytes())) for path in folder.glob("*.json")}
    for path in folder.glob("*.csv"):
        counts[path.stem] = len(list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())))
    assert loaded.problems == []
    assert Counter(case.id.split("/")[1] for case in loaded.cases) == counts


def test_a_case_is_skipped_only_for_its_size_or_for_lack_of_a_reference(loaded, documents):
    for case in loaded.cases:
        if traits := traits_of(case.api):
            large = case_bytes(case, documents.specs[case.api], traits) > DEFAULT_BUDGET
            assert "--max-case-size" in case.skip if large else not case.skip
        else:
            assert case.skip == f"the suite does not cover {case.api}"
    assert sum(case.api == "aclnnMatmul" and not case.skip for case in loaded.cases) == 5


def test_recorded_calls_of_every_family_read_and_write_back(reference, documents):
    with gzip.open(reference / "recorded" / "9.1.0-families.jsonl.gz") as lines:
        calls = [json.loads(line)["call"] for line in islice(lines, 0, None, 40)]
    calls = [call for call in calls if call["api"] in documents.specs]
    read = [case for _, case in each_call(jsonl(*calls), "recorded", documents) if not isinstance(case, Unsupported)]
    # The recordings keep a scalar's value while they vary its dtype.
    assert [str(case) for case in read if isinstance(case, InputError) and "cannot hold" not in str(case)] == []
    read = [case for case in read if not isinstance(case, InputError)]
    assert len({traits_of(case.api).family.name for case in read}) >= 9
    for case in read:
        assert repr(from_call(json.loads(json.dumps(to_call(case))), documents.specs[case.api])) == repr(case)


def test_every_case_can_be_stored_and_the_small_ones_built(loaded, documents):
    for case in loaded.cases:
        spec = documents.specs.get(case.api)
        assert repr(from_call(json.loads(json.dumps(to_call(case), allow_nan=False)), spec)) == repr(case)
        if spec and case_bytes(case) < 1 << 16:
            values = input_values(spec, traits_of(case.api), case)
            given = [param.name for param in spec.input_tensors if case.args[param.name] is not None]
            assert all(values[name].shape == case.args[name].shape for name in given)


def test_derived_outputs_make_the_calls_valid(loaded, documents):
    """The vendor expects each of its cases to succeed, though its pages list fewer formats than the cases use."""
    for case in loaded.cases:
        if case.args and all(arg.format == "ND" for arg in case.args.values() if isinstance(arg, Tensor)):
            books = [rulebook(documents.specs[case.api], traits_of(case.api), product) for product in ("a2", "950")]
            errors = [[check.key for check in book.check(case.args).broken if check.rule.status] for book in books]
            assert [] in errors, case.id


@pytest.mark.parametrize("release", ["baseline", *bundled_releases()])
def test_the_names_of_the_headers_are_accepted(reference, release):
    headers = json.loads((reference / "cann" / "prototypes-9.1.0.json").read_bytes())
    for api, spec in load_documents(release).specs.items():
        if api in headers:
            assert [parameter_names(spec).get(name) for name, _ in headers[api]] == list(spec.by_name), api


def test_either_name_of_an_argument_gives_one_case(documents):
    def read(**flag):
        args = {"self": tensor(), "other": tensor(), "rtol": 0, "atol": 0, "out": tensor("BOOL"), **flag}
        return from_call({"api": "aclnnIsClose", "args": args}, documents.specs["aclnnIsClose"])

    assert read(equal_nan=True) == read(equalNan=True)
    with pytest.raises(InputError, match="given twice"):
        read(equal_nan=True, equalNan=True)
    with pytest.raises(InputError, match="Did you mean"):
        read(equalnan=True)


@pytest.mark.parametrize("name", ["mat_mul_v3", "weight_quant_batch_matmul_v2"])
def test_the_matmul_files_pass_on_torch(reference, tmp_path, name):
    pytest.importorskip("torch")
    path = reference / "vendor-cases" / f"ttk_aclnn_{name}_basic_st.csv"
    cts("run", "--backend=torch", "--docs=9.1.0", "--product=950", f"--cases={path}", "--out=run", cwd=tmp_path)
    rows = len(path.read_text(encoding="utf-8").splitlines()) - 1
    assert outcomes(tmp_path / "run") == {"pass": rows}
