"""The members of a gzip file that may be torn, or made to exhaust its reader."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError

_MAGIC = b"\x1f\x8b\x08"
_BLOCK, _FIRST_BLOCK = 1 << 14, 1 << 11  # most members are short, and what is read past one is copied
_LONGEST_MEMBER = 1 << 30  # bytes of JSON; an item of a million results has a third of that
# Results shrink some tenfold, and a bomb two hundred to a thousand times.
_FREE_BYTES, _MOST_GROWTH = 64 << 20, 200
_MOST_FALSE_STARTS = 1000


class Member(NamedTuple):
    start: int
    end: int
    text: bytearray | None  # None for a damaged stretch


class Members:
    """Raises `InputError` for a file that would take time or memory out of all proportion to its size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._size, self._file = path.stat().st_size, path.open("rb", 4 * _BLOCK)
        except OSError as error:
            raise self._unreadable(error) from None
        self._text_bytes = self._wasted_bytes = self._false_starts = 0

    def close(self) -> None:
        self._file.close()

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"{self.path}: cannot be read: {error.strerror}")

    def _block(self, start: int, size: int) -> bytes:
        try:
            self._file.seek(start)
            return self._file.read(size)
        except OSError as error:
            raise self._unreadable(error) from None

    def _refusal(self, why: str) -> InputError:
        return InputError(f"{self.path} is damaged, or is not from aclnn-cts: {why}")

    def at(self, start: int) -> Member | None:
        """None unless it is whole and its checksum holds."""
        inflater, text = zlib.decompressobj(wbits=31), bytearray()
        end = start
        try:
            while not inflater.eof and (block := self._block(end, _BLOCK if text else _FIRST_BLOCK)):
                end += len(block)
                text += inflater.decompress(block)
                if len(text) > min(_LONGEST_MEMBER, _FREE_BYTES + _MOST_GROWTH * end - self._text_bytes):
                    raise self._refusal(f"from byte {start:,} on it expands to far more than results do")
        except zlib.error:
            pass
        if inflater.eof:
            return Member(start, end - len(inflater.unused_data), text)
        self._wasted_bytes += end - start + len(text)
        return None

    def _next_magic(self, start: int) -> int:
        while True:
            block = self._block(start, _BLOCK)
            if (found := block.find(_MAGIC)) >= 0 or len(block) < _BLOCK:
                return start + (found if found >= 0 else len(block))
            start += _BLOCK - len(_MAGIC)

    def note_useless(self) -> None:
        """Of a member that held nothing for its reader."""
        self._false_starts += 1
        if self._false_starts > _MOST_FALSE_STARTS or self._wasted_bytes > _FREE_BYTES + 20 * self._size:
            raise self._refusal("it is full of gzip headers that lead to nothing")

    def __iter__(self) -> Iterator[Member]:
        """Reading goes on after a damaged stretch."""
        start = 0
        while start < self._size:
            member = self.at(start) or Member(start, self._next_magic(start + 1), None)
            if not member.text:
                self.note_useless()
            self._text_bytes += len(member.text or b"")
            yield member
            start = member.end
