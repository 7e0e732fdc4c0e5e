"""The unchanged npu adapter, with the stand-in's environment in its children alone."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.npu.chips import saturates
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin import install
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Device, Environment
from aclnn_cts.cases.model.products import PRODUCTS

_DEFAULT_PAGES = "9.1.0"
_DEFAULT_PRODUCT = "a2"
_CLOCK = tuple(f"ACLNN_STANDIN_{name}" for name in ("SEED", "NOISE", "STALLS", "SLOW"))


def _clock_switches() -> dict[str, str]:
    return {name: value for name in _CLOCK if (value := os.environ.get(name))}


class StandinBackend:
    takes_samples = True

    def __init__(self, options: BackendOptions) -> None:
        self._options = options
        self._pages = options.release if options.release in install.PAGES else _DEFAULT_PAGES
        self._adapters: dict[str, NpuBackend] = {}

    def _adapter(self, product: str | None = None) -> NpuBackend:
        product = product or self._options.product or _DEFAULT_PRODUCT
        if product not in self._adapters:
            # A real CANN's custom operators and choice of cards mean nothing here.
            environ = {name: value for name, value in os.environ.items() if not name.startswith(("ASCEND_", "ACLNN_"))}
            environ |= install.environment(product, fault=self._options.fault, pages=self._pages) | _clock_switches()
            options = BackendOptions(product, timeout=self._options.timeout, log_folder=self._options.log_folder)
            self._adapters[product] = NpuBackend(options, environ)
        return self._adapters[product]

    @property
    def dead_cards(self) -> list[Device]:
        return [card for adapter in self._adapters.values() for card in adapter.dead_cards]

    @property
    def problems(self) -> list[str]:
        return [card.problem for card in self.dead_cards]

    def environment(self) -> Environment:
        posed = self._adapter().environment()
        overflow_mode = self._adapter(_DEFAULT_PRODUCT).environment().facts.get("overflow mode", "")
        return Environment(
            "standin",
            posed.version,
            has_statuses=True,
            saturating=tuple(product for product in PRODUCTS if saturates(product, overflow_mode)),
            facts={"pages": self._pages}
            | ({"fault": self._options.fault} if self._options.fault else {})
            | _clock_switches(),
            notices=tuple(self._overruled_switches()),
        )

    def _overruled_switches(self) -> Iterator[str]:
        for name, value in sorted(os.environ.items()):
            followed = name in _CLOCK or (name == "ACLNN_STANDIN_FAULT" and value == self._options.fault)
            if name.startswith("ACLNN_STANDIN_") and value and not followed:
                yield f"{name}={value} is ignored: --backend standin sets the stand-in's switches from its options."

    def symbols(self, apis: Iterable[str]) -> dict[str, str]:
        offered = install.entry_points(self._pages)
        return {api: library if api in offered else "" for api, library in self._adapter().symbols(apis).items()}

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        offered = install.entry_points(self._pages)
        apis: deque[str] = deque()

        def noted(call: Call) -> Call:
            apis.append(call.case.api)
            return call

        for product, same_product in groupby(calls, attrgetter("product")):
            for observation in self._adapter(product).run(map(noted, same_product)):
                api = apis.popleft()
                if api not in offered:
                    observation = Observation("unsupported", message=f"the stand-in does not implement {api}")
                yield observation

    def close(self) -> None:
        for adapter in self._adapters.values():
            adapter.close()
