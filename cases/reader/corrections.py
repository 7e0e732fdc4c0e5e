"""Evident slips of the pages, kept apart from the reader as data with reasons."""

from fnmatch import fnmatchcase
from functools import cache

import msgspec

from aclnn_cts.cases.specs.releases import BUNDLED

FILE = BUNDLED / "corrections.toml"


class Correction(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each kind changes nothing on a page that no longer has the slip, so none needs to name releases."""

    apis: tuple[str, ...]  # globs
    why: str
    names: dict[str, str] = {}  # a name that the text uses: the parameter that it means
    notes_of: dict[str, str] = {}  # a supported product that no note names: the product whose notes hold for it
    drop: tuple[str, ...] = ()  # conditions of rules that cannot be meant


@cache
def load() -> tuple[Correction, ...]:
    return tuple(msgspec.toml.decode(FILE.read_bytes(), type=dict[str, list[Correction]])["correction"])


def for_api(api: str) -> Correction:
    """All that apply, as one."""
    found = [correction for correction in load() if any(fnmatchcase(api, glob) for glob in correction.apis)]
    return Correction(
        (api,),
        "",
        {word: name for correction in found for word, name in correction.names.items()},
        {product: other for correction in found for product, other in correction.notes_of.items()},
        tuple(when for correction in found for when in correction.drop),
    )
