import os
import sys
from pathlib import Path

from tests.manual.reference import commands, declarations, deviations, entry_points, faults, workloads
from tests.manual.reference.markdown import FOLDER

PAGES = {
    "commands.md": commands.text,
    "deviations.md": deviations.text,
    "entry-points.md": entry_points.text,
    "faults.md": faults.text,
    "python.md": declarations.public_names,
    "records.md": declarations.records,
}

if __name__ == "__main__":
    for name, generator in PAGES.items():
        (FOLDER / name).write_text(generator(), "utf-8")
    if not (reference := os.environ.get("ACLNN_CTS_REFERENCE")):
        sys.exit("workloads.md was not rewritten: ACLNN_CTS_REFERENCE must name the reference folder")
    (FOLDER / "workloads.md").write_text(workloads.text(Path(reference)), "utf-8")
