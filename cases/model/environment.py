"""What a backend says about itself and the machine; stored with every run."""

from msgspec import Struct
from msgspec.structs import force_setattr

# The backend that reaches CANN through torch's operators, and so has the known deviations of both.
TORCH_NPU = "torch_npu"


def plain_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


class Device(Struct, frozen=True, omit_defaults=True):
    index: int  # as the runtime counts: visible devices are renumbered from 0
    physical: int
    problem: str = ""  # empty when healthy
    doubt: str = ""  # what went wrong on a card that can be used all the same


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a call ran."""

    host: str
    card: int  # its physical number
    custom_packages: tuple[str, ...] = ()  # folders whose operators and kernels outrank the built-in ones


class Environment(Struct, frozen=True, omit_defaults=True):
    backend: str
    version: str = ""  # of the library under test: the CANN release, or torch's
    product: str | None = None  # None: it serves any product
    has_statuses: bool = False  # it returns aclnn statuses, so known deviations of `version` apply
    hardware: bool = False  # its results are evidence about an NPU
    # Products on which Inf and NaN saturate, by the device's overflow mode or the product's lack of one.
    saturating: tuple[str, ...] = ()
    devices: tuple[Device, ...] = ()
    facts: dict[str, str] = {}  # anything else worth showing and comparing: SoC, driver, libraries
    notices: tuple[str, ...] = ()  # what whoever reads its results must know

    def __post_init__(self) -> None:
        """A backend passes on what its library gave it: torch's version, for one, is no plain `str`."""
        plain = {
            "backend": plain_text(self.backend),
            "version": plain_text(self.version or ""),
            "product": self.product and plain_text(self.product),
            "has_statuses": bool(self.has_statuses),
            "hardware": bool(self.hardware),
            "saturating": tuple(map(plain_text, self.saturating)),
            "devices": tuple(self.devices),
            "facts": {plain_text(name): plain_text(value) for name, value in self.facts.items()},
            "notices": tuple(map(plain_text, self.notices)),
        }
        for name, value in plain.items():
            force_setattr(self, name, value)
