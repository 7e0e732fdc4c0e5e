"""Read a user's text file however it was saved."""

import codecs
from pathlib import Path

from aclnn_cts.cases.plumbing.errors import InputError

MEBIBYTE = 1 << 20


def decode(raw: bytes, name: str) -> str:
    """UTF-8, UTF-16 with its mark, or GBK; lines end in a line feed."""
    encodings = ("utf-16",) if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ("utf-8-sig", "gb18030")
    for encoding in encodings:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{name}: not a text file in UTF-8, UTF-16 or GBK")


def read_text(path: Path, limit: int) -> str:
    """The text of `path`, refused past `limit` bytes."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit
            raw = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if too_large or len(raw) > limit:
        raise InputError(f"{path}: larger than the limit of {limit / MEBIBYTE:g} MiB")
    return decode(raw, str(path))
