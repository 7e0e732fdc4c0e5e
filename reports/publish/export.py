"""Every result of a run as JSON Lines."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import asdict

from aclnn_cts.reports.run.records import SYMBOLS
from aclnn_cts.reports.run.scope import entry_point_of
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import json_safe


def json_lines(run: Run) -> Iterator[bytes]:
    """An item's lines at a time. Every line has every key."""
    run.check_parts()
    encoder = msgspec.json.Encoder()
    for batch in run.batches():
        api, product, dtype, backend, _ = batch.item
        place = {"api": api, "product": product, "backend": backend, "dtype": dtype, "library": batch.library}
        lines = [{"id": result.id, **place, **asdict(result)} for result in batch.results]
        if dtype == SYMBOLS:
            lines = [line | {"api": entry_point_of(batch.item, line["id"])} for line in lines]
        yield json_safe(encoder.encode_lines(lines).decode()).encode()
