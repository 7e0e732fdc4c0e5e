import os
import sys
from pathlib import Path

from tests.manual.reference import commands, deviations, entry_points, faults, workloads
from tests.manual.reference.markdown import FOLDER

PAGES = {"commands.md": commands, "deviations.md": deviations, "entry-points.md": entry_points, "faults.md": faults}

if __name__ == "__main__":
    for name, generator in PAGES.items():
        (FOLDER / name).write_text(generator.text(), "utf-8")
    if not (reference := os.environ.get("ACLNN_CTS_REFERENCE")):
        sys.exit("workloads.md was not rewritten: ACLNN_CTS_REFERENCE must name the reference folder")
    (FOLDER / "workloads.md").write_text(workloads.text(Path(reference)), "utf-8")
