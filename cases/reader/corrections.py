"""Evident slips of the pages, and requirements restated for the reader: kept apart from it, as data."""

from fnmatch import fnmatchcase
from functools import cache

import msgspec

from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.specs.releases import BUNDLED
from aclnn_cts.cases.specs.spec import Rule

FILE = BUNDLED / "corrections" / "slips.toml"
FILES = sorted(FILE.parent.glob("*.toml"))


class Correction(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Most kinds change nothing on a page that no longer has the slip, so none names releases."""

    apis: tuple[str, ...]  # globs
    why: str = ""
    names: dict[str, str] = {}  # a name that the text uses: the parameter that it means
    notes_of: dict[str, str] = {}  # a supported product that no note names: the product whose notes hold for it
    drop: tuple[str, ...] = ()  # conditions of rules that cannot be meant
    outputs: tuple[str, ...] = ()  # parameters that the table calls inputs
    inputs: tuple[str, ...] = ()  # parameters that are only read, whatever their names suggest
    ranks: dict[str, tuple[int, int]] = {}  # a parameter whose ranks the page gives in two ways: those that are meant
    dtypes_of: dict[str, str] = {}  # a parameter whose list cannot be meant: the one whose list it shares
    optional: tuple[str, ...] = ()  # parameters that the text lets be null pointers
    # What the page requires in words that the reader cannot parse. Each holds where the page has its names.
    rules: tuple[Rule, ...] = ()
    open: tuple[str, ...] = ()  # conditions of rules that the page also denies, so that such a call has no status
    updated: tuple[str, ...] = ()  # parameters that the table calls inputs, though the formula also writes them
    # A parameter whose list is misread, perhaps with products as in "x a2 a3": the right list, or "" for none.
    dtypes: dict[str, str] = {}
    other_faults: int = 0  # the status that the error list gives to faults of shape in general
    strided: tuple[str, ...] = ()  # parameters that the text lets be non-contiguous
    formats: dict[str, str] = {}  # a parameter whose formats cannot be meant: those that are
    ctypes: dict[str, str] = {}  # a parameter whose C type is misspelt: the right one
    where: str = ""  # words that a page must have, if the correction is not right for every release

    def dtypes_on(self, product: str) -> dict[str, tuple[str, ...]]:
        keys = ((*key.partition(" ")[::2], listed) for key, listed in self.dtypes.items())
        return {name: tuple(listed.split()) for name, products, listed in keys if holds_on(products, product)}


@cache
def load() -> tuple[Correction, ...]:
    tables = (msgspec.toml.decode(file.read_bytes(), type=dict[str, list[Correction]]) for file in FILES)
    return tuple(correction for table in tables for correction in table["correction"])


def for_api(api: str, page: str) -> Correction:
    """All that apply, as one."""
    found = [each for each in load() if any(fnmatchcase(api, glob) for glob in each.apis) and each.where in page]
    return Correction(
        (api,),
        "",
        {word: name for correction in found for word, name in correction.names.items()},
        {product: other for correction in found for product, other in correction.notes_of.items()},
        tuple(when for correction in found for when in correction.drop),
        tuple(name for correction in found for name in correction.outputs),
        tuple(name for correction in found for name in correction.inputs),
        {name: ranks for correction in found for name, ranks in correction.ranks.items()},
        {name: other for correction in found for name, other in correction.dtypes_of.items()},
        tuple(name for correction in found for name in correction.optional),
        # TOML has no null.
        tuple(
            msgspec.structs.replace(rule, status=rule.status or None)
            for correction in found
            for rule in correction.rules
        ),
        tuple(when for correction in found for when in correction.open),
        tuple(name for correction in found for name in correction.updated),
        {name: listed for correction in found for name, listed in correction.dtypes.items()},
        max((correction.other_faults for correction in found), default=0),
        tuple(name for correction in found for name in correction.strided),
        {name: listed for correction in found for name, listed in correction.formats.items()},
        {name: ctype for correction in found for name, ctype in correction.ctypes.items()},
    )
