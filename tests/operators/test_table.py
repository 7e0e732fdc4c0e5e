import csv

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.oracles.operators import all_entry_points
from tests.operators import table


def test_the_manuals_table_is_current_and_nearly_every_dtype_is_judged():
    rows = list(table.rows())
    assert table.PAGE.read_text().endswith(table.generated(rows)), "run: python -m tests.operators.table"
    assert sum(not row[-1] for row in rows) >= 0.95 * len(rows)


def test_every_elementwise_entry_point_on_single_tensors_runs(reference):
    with (reference / "cann" / "families.csv").open() as file:
        elementwise = {row["api"] for row in csv.DictReader(file) if row["elementwise"] == "1"}
    on_lists = {"aclnnAddN", "aclnnSum", "aclnnMaxN", "aclnnMinN"}
    selection = {api for api in elementwise - on_lists if not api.startswith("aclnnForeach")}
    assert selection == set(load_documents(table.RELEASE).specs) <= all_entry_points()
