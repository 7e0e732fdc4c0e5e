"""Read a user's text file however it was saved."""

from pathlib import Path

from charset_normalizer import from_bytes

from aclnn_cts.cases.plumbing.errors import InputError

MEBIBYTE = 1 << 20
_UNICODE = ["utf_8", "utf_16"]
# GB2312 is the part of GBK that everyday Chinese uses, and text in another encoding seldom keeps to its common rows.
_LEGACY = {"gb2312": "GBK", "gb18030": "GBK", "big5": "Big5", "cp1252": "Windows-1252"}
_MOST_CHAOS = 0.5
_EVERYDAY_ROWS = {0xA1, 0xA3, *range(0xB0, 0xD8)}  # of GB2312: punctuation and the common characters


def _is_everyday_chinese(gb2312: bytes) -> bool:
    rows = gb2312.translate(None, bytes(range(0x80)))[::2]
    return 2 * sum(row in _EVERYDAY_ROWS for row in rows) >= len(rows)


def encoding_of(raw: bytes, name: str) -> str:
    """Unicode if it is valid; else the encoding that charset-normalizer finds the likeliest, if only one is."""
    matches = from_bytes(
        raw, 256, threshold=99, cp_isolation=["ascii", *_UNICODE, *_LEGACY], preemptive_behaviour=False
    )
    chaos = {each.replace("ascii", "utf_8"): match.chaos for match in matches for each in match.could_be_from_charset}
    if unicode := [each for each in _UNICODE if each in chaos]:
        return unicode[0]
    least = min([*chaos.values(), _MOST_CHAOS])
    likeliest = [each for each in chaos if chaos[each] == least]
    if "gb2312" in likeliest and _is_everyday_chinese(raw):
        return "gb18030"
    if likeliest and len({_LEGACY[each] for each in chaos if each in likeliest or each == "gb2312"}) == 1:
        return likeliest[0]
    doubt = (
        "it could be in GBK, Big5 or Windows-1252" if likeliest else "not a text file in a known encoding, or damaged"
    )
    raise InputError(f"{name}: {doubt}: save it as UTF-8")


def decode(raw: bytes, name: str) -> str:
    """Lines end in a line feed."""
    text = raw.decode(encoding_of(raw, name))
    if "\0" in text:
        raise InputError(f"{name}: not a text file, or UTF-16 without its byte order mark: save it as UTF-8")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    """Refused past `limit` bytes."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit
            raw = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if too_large or len(raw) > limit:
        raise InputError(f"{path}: larger than the limit of {limit / MEBIBYTE:g} MiB")
    return raw


def read_text(path: Path, limit: int) -> str:
    """The text of `path`, refused past `limit` bytes."""
    return decode(read_bytes(path, limit), str(path))
