import csv

import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.oracles.operators import all_entry_points
from aclnn_cts.oracles.operators.unjudged import reasons
from tests.manual.reference import workloads
from tests.manual.reference.__main__ import PAGES
from tests.manual.reference.entry_points import DEEP, RELEASE, depth_of, rows
from tests.manual.reference.markdown import FOLDER

LEAST_SHARES = {
    "llama.cpp": 0.98,
    "Qwen3-4B eager profile": 1,
    "Qwen3-8B prefill profile": 1,
    "ResNet SGD step (estimate)": 1,
    "vllm-ascend": 0.9,
    "torch_npu op-plugin": 0.85,
}


def assert_current(name, text):
    current = (FOLDER / name).read_text("utf-8") == text  # pytest's diff of so long a text takes minutes
    assert current, f"{name} is stale: run make docs"


@pytest.mark.parametrize("name", sorted(PAGES.keys() - {"entry-points.md"}))
def test_a_generated_page_is_current(name):
    assert_current(name, PAGES[name]())


def test_nearly_every_dtype_is_judged_and_the_entry_points_are_current():
    deep = [row for part in rows() for row in part if row.depth in DEEP]
    assert sum(not row.note for row in deep) >= 0.95 * len(deep)
    assert_current("entry-points.md", PAGES["entry-points.md"]())


def test_nearly_all_of_the_release_is_judged():
    documents = load_documents(RELEASE)
    depths = [depth_of(api) for api in documents.documented if api not in documents.later]
    assert (len(depths), len(documents.later)) == (851, 185)
    assert sum(depth in DEEP for depth in depths) >= 780
    assert depths.count("symbol") <= 20


def test_exactly_what_is_not_judged_has_a_reason():
    assert {api for api in load_documents(RELEASE).documented if depth_of(api) not in DEEP} == reasons().keys()


def test_every_elementwise_entry_point_runs(reference):
    with (reference / "cann" / "families.csv").open() as file:
        listed = list(csv.DictReader(file))
    wanted = {row["api"] for row in listed if row["elementwise"] == "1" or row["api"].startswith("aclnnForeach")}
    assert wanted <= load_documents(RELEASE).specs.keys() <= all_entry_points()


def test_the_workloads_are_current(reference):
    assert workloads.programs(reference).keys() == LEAST_SHARES.keys()
    assert_current("workloads.md", workloads.text(reference))


@pytest.mark.parametrize(("program", "least"), LEAST_SHARES.items())
def test_what_a_real_program_calls_is_judged(reference, program, least):
    *_, documented, lacking = workloads.programs(reference)[program]
    assert workloads.share(documented, lacking) >= least, lacking
