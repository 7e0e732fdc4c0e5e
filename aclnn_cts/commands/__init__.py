"""One module for each group of commands; `cli.py` loads them on demand."""

from pathlib import Path
from typing import Any

import click


class _GivenPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # as from a variable that is not set; pathlib would read it as the current folder
            self.fail("it is empty", param, ctx)
        return super().convert(value, param, ctx)


PATH = _GivenPath(path_type=Path, readable=False)
