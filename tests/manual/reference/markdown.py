import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "docs" / "reference"


def _cell(value):
    return re.sub(r"([|*<])", r"\\\1", str(value))


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (header, ("---",) * len(header), *rows))


def page(title, *blocks):
    return "\n\n".join(["<!-- Written by `make docs`. -->", f"# {title}", *blocks]) + "\n"


def short(apis):
    return ", ".join(api.removeprefix("aclnn") for api in apis)
