"""Whether torch, torch_npu and CANN were released for each other."""

import re
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec

from aclnn_cts.backends.npu.readiness.cautions import Caution
from aclnn_cts.cases.specs.releases import release_number

# The vendor's table of August 2026: the releases of torch_npu that came out with each CANN.
_RELEASED_WITH = {
    "9.1.0": "2.12.0 2.11.0 2.10.0.post4 2.9.0.post6 2.7.1.post8",
    "9.0.0": "2.9.0.post2 2.8.0.post4 2.7.1.post4",
    "8.5.0": "2.9.0 2.8.0.post2 2.7.1.post2 2.6.0.post5",
    "8.3.RC1": "2.8.0 2.7.1 2.6.0.post3 2.1.0.post17",
    "8.2.RC1": "2.6.0 2.5.1.post1 2.1.0.post13",
    "8.1.RC1": "2.5.1 2.4.0.post4 2.3.1.post6 2.1.0.post12",
    "8.0.0": "2.4.0.post2 2.3.1.post4 2.1.0.post10",
    "8.0.RC3": "2.4.0 2.3.1.post2 2.1.0.post8",
    "8.0.RC2": "2.3.1 2.2.0.post2 2.1.0.post6",
    "8.0.RC1": "2.2.0 2.1.0.post4",
}


def torch_npu_installed() -> bool:
    return find_spec("torch_npu") is not None


def installed_version(package: str) -> str:
    """Without importing it."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def _torch_of(version: str) -> str:
    """The release of torch_npu starts with that of its torch."""
    return found[0] if (found := re.match(r"\d+\.\d+\.\d+", version)) else ""


def _cann(name: str) -> tuple[object, list[str]]:
    """8.0.RC3 is another release than 8.0.0."""
    return release_number(name), re.findall(r"rc\d+", name.lower())[:1]


def mismatches(torch: str, torch_npu: str, cann: str) -> Iterator[Caution]:
    """A version that is not known is empty."""
    wanted, own = _torch_of(torch_npu), torch_npu.partition("+")[0]
    if wanted and torch and _torch_of(torch) != wanted:
        text = f"torch_npu {torch_npu} is built for torch {wanted}, but torch is {torch}"
        yield Caution("pairing", text, f"Install torch {wanted}, or the torch_npu for this torch.")
    if not own or not release_number(cann):
        return
    partner = next((release for release, versions in _RELEASED_WITH.items() if own in versions.split()), None)
    if partner and _cann(partner) == _cann(cann):
        return
    listed = next((each for release, each in _RELEASED_WITH.items() if _cann(release) == _cann(cann)), "")
    remedy = f"With this CANN came torch_npu {', '.join(listed.split())}." if listed else "See the vendor's table."
    if partner:
        yield Caution("pairing", f"torch_npu {torch_npu} came with CANN {partner}, but CANN is {cann}", remedy)
    else:
        yield Caution("pairing", f"the suite does not know which CANN torch_npu {torch_npu} came with", remedy)
