"""Names of CANN releases, and which of them have bundled specs."""

import re
from collections.abc import Iterable
from pathlib import Path

BUNDLED = Path(__file__).parent / "bundled"
LATER = "transformer"  # the bundle, and the folder of pages, that belong to no release

_RELEASE = re.compile(r"(?:cann[-_ ]?)?v?(\d{1,2})\.(\d{1,2})(?:\.(?:(\d{1,3})|rc\d+|t\d+))?(?:[-._+][\w.-]*)?", re.I)


def release_number(name: str) -> tuple[int, int, int] | None:
    """8.1.RC1 is (8, 1, 0) and 9.2.0-beta.1 is (9, 2, 0); None for a name that is no CANN release."""
    match = _RELEASE.fullmatch(name.strip())
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def bundled_releases() -> tuple[str, ...]:
    """Oldest first. `baseline` is no release."""
    numbers = {path.stem: release_number(path.stem) for path in BUNDLED.glob("*.json")}
    return tuple(name for _, name in sorted((number, name) for name, number in numbers.items() if number))


def nearest_release(version: str, releases: Iterable[str]) -> str | None:
    """The release closest to `version`, the older of two equally close; None if `version` is no CANN release."""
    wanted = release_number(version)
    if wanted is None:
        return None

    def position(number: tuple[int, int, int]) -> int:
        return (number[0] * 100 + number[1]) * 1000 + number[2]

    ranked = [
        (name != version, abs(position(number) - position(wanted)), number, name)
        for name in releases
        if (number := release_number(name))
    ]
    return min(ranked)[-1] if ranked else None
