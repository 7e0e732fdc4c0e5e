"""The shell of every page. Data reaches it only as base64, so no text in a run can become markup."""

import base64
import json
import os
import posixpath
import re
import shutil
import zlib
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import IO
from urllib.parse import quote

import msgspec

from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.reports.run.store import replacing
from aclnn_cts.reports.text import printable

REPORT = "report.html"
_ASSETS = Path(__file__).parent
_POLICY = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:"
_IMPORT = re.compile(r'(?<= from ")\.[^"]+(?=";)')


def packed_block(name: str, text: bytes) -> str:
    packed = base64.b64encode(zlib.compress(text, 5)).decode()
    return f'<script type="application/octet-stream" id="{name}">{packed}</script>\n'


def data_block(name: str, content: object) -> str:
    return packed_block(name, msgspec.json.encode(content))


def report_address(folder: Path, page: Path) -> str:
    """Of a run's report, from `page`. Empty where it has none."""
    report = real_path(folder) / REPORT
    return quote(os.fsencode(os.path.relpath(report, real_path(page).parent))) if report.is_file() else ""


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _add_module(name: str, modules: dict[str, str]) -> str:
    """With those that it imports. A data URL has no folder, so each import gets its whole name."""
    if (name := posixpath.normpath(name)) not in modules:
        modules[name] = ""
        code = _IMPORT.sub(lambda path: _add_module(f"{name}/../{path[0]}", modules), _asset(name))
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(code.encode()).decode()}"
    return name


def write_page(
    path: Path, lines: Sequence[str], index: object, scripts: Sequence[str], blocks: IO[str] | None = None
) -> None:
    """`lines` are the title and what shows where scripts are blocked. The last of `scripts` draws the page."""
    modules: dict[str, str] = {}
    entry = _add_module(f"scripts/pages/{scripts[-1]}.js", modules)
    with replacing(path) as file:
        file.write(
            f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            f'<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">\n'
            f"<title>aclnn-cts {escape(printable(lines[0]))}</title>\n<style>\n{_asset('page.css')}</style>\n"
            f'<header></header>\n<main aria-busy="true"><pre>{escape(printable(chr(10).join(lines)))}</pre>\n'
            "<p>The rest of this page needs JavaScript. 其余内容需要 JavaScript。</p></main>\n"
        )
        file.write(data_block("index", index))
        if blocks:
            blocks.seek(0)
            shutil.copyfileobj(blocks, file)
        file.write(
            f"<!-- This page holds Preact.\n{_asset('scripts/preact/LICENSE')}-->\n"
            f'<script type="importmap">{json.dumps({"imports": modules})}</script>\n'
            f'<script type="module">import "{entry}";</script>\n</html>\n'
        )
