"""Hold the 9.1.0 specs and the known deviations against every trusted elementwise row.

ACLNN_CTS_REFERENCE=... python -m tests.oracle.measure [--held-out]
"""

import os
from pathlib import Path
from zlib import crc32

import click

from aclnn_cts.cases.documents import load_documents
from tests.oracle.agreement import FAULTS, Tally, cann_book, claims, oracle_of
from tests.oracle.recorded import header_names, read_rows, to_case

RELEASE = "9.1.0"


def held_out(line):
    """A tenth of the calls, each on all products, which were not looked at while the rules were written."""
    api, _, scenario, dtypes, shapes, *_, attrs, _ = line.split(",")
    return crc32("|".join((api, scenario, dtypes, shapes, attrs)).encode()) % 10 == 0


def measure(reference, keep=None):
    documents, book, tally = load_documents(RELEASE), cann_book(RELEASE), Tally()
    cases, current, last = {}, None, None
    table = read_rows(reference / "recorded" / f"{RELEASE}-elementwise.csv.gz", keep)
    whole = {row.api: row for rows in table.values() for row in rows if "null" not in row.scenario}
    for (api, product), rows in sorted(table.items()):
        if oracle := oracle_of(documents, api, product):
            if api != current:
                cases, current = {}, api
            if (key := (claims(oracle, book), rows)) != last:  # a3 comes after a2, and mostly repeats it
                own, last, names = Tally(), key, header_names(oracle.spec, whole.get(api))
                for row, answer in rows.items():
                    case = cases.get(row) or cases.setdefault(row, to_case(row, oracle.spec, names))
                    own.add(oracle, book, case, answer)
            tally.update(own)
    return tally


def print_summary(tally):
    apis = sorted({api for api, _, _ in tally.counts})
    print(f"{tally.count():,} rows of {len(apis)} entry points, and {tally.unreadable} that the suite cannot pass")
    for label, accepted in (("accepted", True), ("rejected", False)):
        shares = {
            finding: tally.share(finding, accepted=accepted) for finding in ("documented", "known", "unspecified")
        }
        print(f"{label}: {tally.count(accepted=accepted):,}", *(f"{k} {v:.2%}" for k, v in shares.items()), sep=", ")
    print(*(f"{fault}: {tally.count(fault)}" for fault in FAULTS), sep=", ")
    worst = sorted((tally.share("documented", "known", api=api), api) for api in apis)[:5]
    print("least predicted:", ", ".join(f"{api} {share:.1%}" for share, api in worst))
    for fault in tally.faults[:60]:
        print(*fault)


@click.command()
@click.option("--held-out", "only_held_out", is_flag=True)
def main(only_held_out):
    print_summary(measure(Path(os.environ["ACLNN_CTS_REFERENCE"]), held_out if only_held_out else None))


if __name__ == "__main__":
    main()
