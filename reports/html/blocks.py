"""A page's blocks of data. Each is compressed on another core while the next is gathered."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import msgspec

from aclnn_cts.reports.html.page import packed_block


class Blocks:
    def __init__(self, spool: IO[str]) -> None:
        self._spool, self._packer = spool, ThreadPoolExecutor(1)
        self._latest: Future[str] | None = None
        self.written = 0  # characters, without the latest block's

    def write(self, name: str, content: object) -> None:
        text = msgspec.json.encode(content)
        self.wait()
        self._latest = self._packer.submit(packed_block, name, text)

    def wait(self) -> None:
        if self._latest:
            self.written += self._spool.write(self._latest.result())
        self._latest = None
