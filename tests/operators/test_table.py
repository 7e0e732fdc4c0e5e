import csv

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.oracles.operators import all_entry_points
from tests.operators import table


def test_the_manuals_table_is_current_and_nearly_every_dtype_is_judged():
    rows = list(table.rows())
    assert table.PAGE.read_text().endswith(table.generated(rows)), "run: python -m tests.operators.table"
    assert sum(not row[-1] for row in rows) >= 0.95 * len(rows)


def test_the_selection_is_every_elementwise_entry_point_with_a_public_torch_counterpart(reference):
    with (reference / "cann" / "families.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["elementwise"] == "1"]
    private = ("torch._foreach_", "torch.ops.aten.")
    selection = {
        row["api"] for row in rows if row["torch_equivalent"] and not row["torch_equivalent"].startswith(private)
    }
    assert selection == set(load_documents(table.RELEASE).specs) <= all_entry_points()
    manual = table.PAGE.read_text()
    assert [row["api"] for row in rows if not row["torch_equivalent"] and row["api"] not in manual] == []
