"""Device memory: fill it, read it back a chunk at a time, and say which bytes changed that should not have."""

import ctypes
from collections.abc import Iterator, Sequence
from zlib import crc32

from aclnn_cts.backends.npu.child.runtime import Runtime, RuntimeFailure
from aclnn_cts.backends.npu.wire import ALIGNMENT, FRONT_GUARD, Buffer, Fill, Span, guarded, padded

_CHUNK = 1 << 20
_MOST_AT_ONCE = 1 << 14  # up to here, a workspace and both its guards are read in one copy
_MOST_SET = 1 << 30  # at a time, so that no 32-bit count in the runtime is blamed on an operator
_TO_DEVICE, _TO_HOST = 1, 2
_HUGE_FIRST = 0


def address_of(buffer: bytearray | memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _changed(before: bytes, after: bytes) -> tuple[int, int]:
    """The first differing byte of two unequal strings, and how many differ."""
    difference = int.from_bytes(before, "little") ^ int.from_bytes(after, "little")
    flags = difference.to_bytes(len(before), "little")
    return len(flags) - len(flags.lstrip(b"\0")), len(flags) - flags.count(0)


def _amount(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"


class Memory:
    def __init__(self, runtime: Runtime, junk: int, spare: int, zero_padding: bool) -> None:
        self._rt = runtime.rt
        self._junk, self._spare, self._zero_padding = junk, spare, zero_padding
        self._scratch = bytearray(_CHUNK)
        self._scratch_view = memoryview(self._scratch)
        self._scratch_address = address_of(self._scratch)
        self._guard = bytes([junk]) * (2 * ALIGNMENT)

    def allocate(self, size: int, owned: list[int]) -> int:
        """An aligned address. What must be freed is added to `owned`."""
        pointer, status = self._rt.malloc(size + ALIGNMENT, _HUGE_FIRST)
        if status:
            raise RuntimeFailure(f"acl.rt.malloc of {size + ALIGNMENT} bytes", status)
        owned.append(pointer)
        return int(-(-pointer // ALIGNMENT) * ALIGNMENT)

    def free(self, owned: list[int]) -> None:
        while owned:
            if status := self._rt.free(owned.pop()):
                raise RuntimeFailure("acl.rt.free", status)

    def upload(self, device: int, host: int, windows: Sequence[Span]) -> None:
        for start, end in windows:
            if status := self._rt.memcpy(device + start, end - start, host + start, end - start, _TO_DEVICE):
                raise RuntimeFailure("acl.rt.memcpy to the device", status)

    def repeat(self, device: int, host: int, fill: Fill) -> None:
        start, size, tile = fill
        for done in range(0, size, tile or _MOST_SET):
            if tile:
                self.upload(device + start + done, host + start, [(0, min(tile, size - done))])
            else:
                self._fill(device + start + done, min(_MOST_SET, size - done), self._junk)

    def _download(self, device: int, size: int) -> None:
        if status := self._rt.memcpy(self._scratch_address, _CHUNK, device, size, _TO_HOST):
            raise RuntimeFailure("acl.rt.memcpy from the device", status)

    def _fill(self, device: int, size: int, value: int) -> None:
        if size and (status := self._rt.memset(device, size, value, size)):
            raise RuntimeFailure("acl.rt.memset", status)

    def read_back(
        self, device: int, image: memoryview, windows: Sequence[Span], buffers: Sequence[Buffer], launched: bool
    ) -> list[str]:
        """Copy the outputs into the image. Any other difference from the image is a stray write."""
        found: dict[str, tuple[int, int]] = {}
        for window_start, window_end in windows:
            for low in range(window_start, window_end, _CHUNK):
                high = min(low + _CHUNK, window_end)
                self._download(device + low, high - low)
                for _, _, start, size, written, _ in buffers if launched else ():
                    if written and (first := max(start, low)) < (last := min(start + size, high)):
                        image[first:last] = self._scratch_view[first - low : last - low]
                if not self._scratch.startswith(image[low:high]):
                    self._locate(image, low, high, buffers, found)
        when = "" if launched else ", though the call was not launched"
        return [f"{_amount(count)} changed {where.format(first)}{when}" for where, (first, count) in found.items()]

    def _zones(self, buffers: Sequence[Buffer]) -> Iterator[tuple[int, int, int, str]]:
        """Start, end, the origin that offsets count from, and words. Padding is in no zone."""
        for name, _, start, size, written, _ in buffers:
            role, end = "output" if written else "input", start - FRONT_GUARD + guarded(size)
            yield start - FRONT_GUARD, start, start, f"in the guard before {name}, from byte {{}}"
            yield start, start + size, start, f"in {role} {name}, from byte {{}}"
            yield start + padded(size, self._spare), end, start + size, f"after {name}, from {{}} bytes past its end"

    def _locate(
        self, image: memoryview, low: int, high: int, buffers: Sequence[Buffer], found: dict[str, tuple[int, int]]
    ) -> None:
        for start, end, origin, where in self._zones(buffers):
            start, end = max(start, low), min(end, high)
            if start >= end:
                continue
            before, after = bytes(image[start:end]), bytes(self._scratch_view[start - low : end - low])
            if before != after:
                index, count = _changed(before, after)
                first, earlier = found.get(where, (start + index - origin, 0))
                found[where] = (first, earlier + count)

    def soil_workspace(self, region: int, size: int) -> None:
        self._fill(region, guarded(size), self._junk)
        if self._zero_padding:
            self._fill(region + FRONT_GUARD + size, padded(size, self._spare) - size, 0)

    def check_workspace(self, region: int, size: int) -> list[str]:
        stray, whole = [], guarded(size)
        if at_once := whole <= _MOST_AT_ONCE:
            self._download(region, whole)
        for side, start, end in (("before", 0, FRONT_GUARD), ("after", FRONT_GUARD + padded(size, self._spare), whole)):
            if not at_once:
                self._download(region + start, end - start)
            after = self._scratch_view[start:end] if at_once else self._scratch_view[: end - start]
            if not self._guard.startswith(after):
                count = _changed(self._guard[: end - start], bytes(after))[1]
                stray.append(f"{_amount(count)} changed in the guard {side} the workspace of {size} bytes")
        return stray

    def digest(self, device: int, windows: Sequence[Span]) -> int:
        value = 0
        for start, end in windows:
            for low in range(start, end, _CHUNK):
                size = min(_CHUNK, end - low)
                self._download(device + low, size)
                value = crc32(self._scratch_view[:size], value)
        return value
