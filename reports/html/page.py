"""The shell of every page. Data reaches it only as base64, so no text in a run can become markup."""

import base64
import shutil
import zlib
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import IO

import msgspec

from aclnn_cts.reports.run.store import replacing
from aclnn_cts.reports.text import printable

_ASSETS = Path(__file__).parent
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"


def data_block(name: str, content: object) -> str:
    packed = base64.b64encode(zlib.compress(msgspec.json.encode(content), 5)).decode()
    return f'<script type="application/octet-stream" id="{name}">{packed}</script>\n'


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def write_page(
    path: Path, lines: Sequence[str], index: object, scripts: Sequence[str], blocks: IO[str] | None = None
) -> None:
    """`lines` are the title and what shows where scripts are blocked, as on some CI servers."""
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
        code = "\n".join(_asset(f"{name}.js") for name in ("core", "parts", *scripts))
        file.write(f'<script>\n"use strict";\n{code}</script>\n</html>\n')
