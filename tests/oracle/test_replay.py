from zlib import crc32

import pytest

from tests.oracle.replay import changed_rows, replay


@pytest.mark.slow
def test_diff_finds_the_real_changes_from_9_0_0_to_9_1_0_and_no_others(reference, tmp_path):
    changed = changed_rows(reference)
    one_of_each_kind = {(row.api, row.scenario, statuses): row for (_, row), statuses in changed.items()}
    chosen = set(one_of_each_kind.values())
    exits, diff, ids = replay(reference, tmp_path, lambda row: row in chosen or crc32(repr(row).encode()) % 100 == 0)

    assert [status for status, _ in exits] == [0, 0], exits
    assert diff["paired"] == 6 * len(ids) > 3000
    assert {change["product"] for change in diff["changes"]} == {"950"}
    reported = {
        (change["product"], change["id"]): (change["old_status"], change["new_status"])
        for change in diff["changes"]
        if change["old_status"] != change["new_status"]
    }
    assert reported == {(product, ids[row]): statuses for (product, row), statuses in changed.items() if row in ids}
    assert {case_id.rpartition("/")[0] for _, case_id in reported} >= {
        "aclnnThreshold/dtypes",
        "aclnnGtTensor/dtypes_rank0_self",
        "aclnnGtTensor/dtypes_rank0_other",
    }
