"""The expectations and known deviations against what the vendor's own code returned."""

import csv
import gzip

import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import KIND
from aclnn_cts.oracles.known.deviant import host_cast
from aclnn_cts.oracles.known.deviations import KnownDeviations, bundled, shared_names
from aclnn_cts.oracles.operators.definition import LeftOpen
from tests.oracle.agreement import FAULTS, Tally, cann_book, claimed_as_executed, claims, hold, oracle_of
from tests.oracle.calls import Scalar, tensor, trial
from tests.oracle.measure import measure
from tests.oracle.recorded import PRODUCT_OF, RELEASES, Answer, core_rows, to_case

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tallies(reference):
    done, cases, found = [], {}, {}
    for release, table in core_rows(reference).items():
        for docs in ("baseline", release):
            total = found[release, docs] = Tally()
            for (api, product), rows in table.items():
                if oracle := oracle_of(load_documents(docs), api, product):
                    key = claims(oracle, cann_book(release)), rows
                    tally = next((earlier for same, earlier in done if same == key), None)
                    if tally is None:
                        done.append((key, tally := Tally()))
                        for row, answer in rows.items():
                            case = cases.get(row) or cases.setdefault(row, to_case(row, oracle.spec))
                            tally.add(oracle, cann_book(release), case, answer)
                    total.update(tally)
    return found


def test_no_condition_tells_a2_from_a3():
    """Which is what lets them share their work above."""
    for file in (shared_names(), *bundled("cann")):
        for text in (*file.names.values(), *map(repr, file.deviations)):
            assert '"a2"' not in text.replace('"a2", "a3"', "")
            assert '"a3"' not in text.replace('"a2", "a3"', "")


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("own_specs", [False, True], ids=["baseline", "own-specs"])
def test_every_row_of_the_first_eight_is_explained(tallies, release, own_specs):
    tally = tallies[release, release if own_specs else "baseline"]
    print(f"{tally.count():,} rows, {tally.share('known'):.1%} known, {tally.share('unspecified'):.2%} unspecified")
    assert tally.count() > 140_000
    assert tally.faults[:10] == []
    assert tally.share("unspecified") <= 0.05


def test_every_executed_rule_of_the_first_eight_rests_on_rows(tallies):
    used = {name for tally in tallies.values() for name, _ in tally.used}
    unused = {each.id for each in bundled("cann")[0].deviations if each.evidence == "executed"} - used
    # This one matters only to documents that lack COMPLEX64 on 950, which no bundled ones do.
    assert unused <= {"abs-complex64-950"}


def test_the_comparison_can_fail():
    oracle, case, *_ = trial("ClampMax", tensor("INT32"), Scalar("INT8", 1), tensor("INT8"))
    cann = cann_book("9.1.0")
    assert hold(oracle, cann, case, Answer(0, "INT8"))[0] == "known"
    assert hold(oracle, cann, case, Answer(161002, ""))[0] == "contradicted"
    assert hold(oracle, cann, case, Answer(0, "INT32"))[0] == "other compute dtype"
    assert hold(oracle, KnownDeviations(), case, Answer(0, "INT8"))[0] == "other compute dtype"
    assert hold(oracle, KnownDeviations(), case, Answer(161002, ""))[0] == "unexplained"


def _scalar(dtype, text):
    number = text == "True" if dtype == "BOOL" else int(text) if KIND[dtype] == "int" else float(text)
    return Scalar(dtype, to_numbers(from_numbers([number], dtype))[0])


def test_edge_scalars_reach_the_kernel_as_the_recorded_bytes(reference):
    with gzip.open(reference / "recorded" / "9.1.0-scalars.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    tally, documents, compared = Tally(), load_documents("9.1.0"), 0
    for row in rows:
        scalar, own = _scalar(row["scalar_dtype"], row["scalar_value"]), tensor(row["tensor_dtype"])
        if oracle := oracle_of(documents, row["api"], PRODUCT_OF[row["soc"]]):
            scalars = [scalar] * (len(oracle.spec.params) - 2)
            case = trial("", own, *scalars, own, spec=oracle.spec).case
            tally.add(oracle, cann_book("9.1.0"), case, Answer(int(row["status"]), row["compute_dtype"]))
        if row["c_undefined"] == "1":
            with pytest.raises(LeftOpen):
                host_cast(scalar, row["compute_dtype"])
        elif row["status"] == "0":
            cast = host_cast(scalar, row["compute_dtype"])
            (number,) = to_numbers(cast)
            assert cast.tobytes().hex() == row["converted_hex_le"] or str(number) == row["converted_value"] == "nan", (
                row
            )
            compared += 1
    assert compared > 9_000
    assert tally.faults[:10] == []


def test_every_elementwise_row_is_predicted_and_every_executed_rule_has_rows_of_each_entry_point(reference):
    tally = measure(reference)
    apis = {api for api, _, _ in tally.counts}
    assert len(apis) >= 240
    assert tally.count(*FAULTS) == 0, tally.faults[:10]
    for accepted in (True, False):
        assert tally.share("documented", "known", accepted=accepted) >= 0.98
    assert tally.share("unspecified") <= 0.10
    files = [file for file in bundled("cann")[1:] if not file.name.startswith("cann-family-")]
    assert claimed_as_executed(files, apis) - tally.used.keys() == set()
