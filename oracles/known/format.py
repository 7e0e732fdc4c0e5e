"""The file format of known deviations: TOML, the same for CANN's, torch's and a user's. See docs/deviations.md."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, get_args

import msgspec

from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.specs import conditions
from aclnn_cts.cases.specs.conditions import Abbreviation, Expression
from aclnn_cts.cases.specs.releases import release_number
from aclnn_cts.cases.specs.spec import RuleKind

MAX_FILE_BYTES = 32 << 20
# What `replaces` may name, for each kind of documented rule.
ASPECTS: dict[str, str] = {
    **{kind: kind for kind in get_args(RuleKind)},
    **dict.fromkeys(("same-dtype", "promotion", "cast"), "dtype"),
    "broadcast": "shape",
}
ALLOWABLE_KINDS = ("zero-sign", "subnormal-flushed")
EXPRESSIONS = ("when", "accepts", "compute", "through")
# Fields that hold words between spaces; a TOML array will do as well.
_LISTS = ("apis", "products", "releases", "backends", "replaces", "allow", "examined")


class Deviation(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    reason: str
    ticket: str = ""
    evidence: str = ""  # "executed", "probed" or "read", for CANN's
    mended: str = ""  # the change that mends it: no later release inherits the entry
    # Which calls; an empty list means all.
    apis: str = "*"  # globs; aclnn[Inplace]Abs is both forms
    products: str = ""
    releases: str = ""
    backends: str = ""  # globs of the names that backends give themselves; if empty, all but numpy and torch
    cases: tuple[str, ...] = ()  # globs of case ids
    when: str = "True"
    # The other behaviour, outright:
    state: Literal["returned", "raised", "crash", "timeout", "missing", "no-executor"] = "returned"
    status: int | None = None  # with `replaces`, the status of a refusal
    signal: str = ""  # narrows a crash
    stray: str = ""  # the call writes outside its outputs, in exactly these words
    digest: str = ""  # of the outputs
    # Or in place of the documented checks of some aspects of a call, the others standing:
    replaces: str = ""  # null, dtype (with promotion and casts), rank, shape, format, empty, view, value, length
    accepts: str = "True"  # the check made instead; where it fails, the call gets `status`, by default 161002
    # And the values of a success:
    compute: str = ""  # a dtype expression
    through: str = ""  # the dtype that the kernel converts the compute dtype to and back from
    variant: str = ""  # one of the operator's other formulas
    scalars: Literal["", "host-cast"] = ""  # pointwise scalars reach the compute dtype by a plain C++ cast
    rounding: Literal["", "twice"] = ""  # whatever becomes a 16-bit float passes through FLOAT

    @property
    def outright(self) -> bool:
        ending = self.state != "returned" or bool(self.stray or self.digest)
        return ending or (self.status is not None and not self.replaces)

    @property
    def gives_values(self) -> bool:
        return bool(self.compute or self.through or self.variant or self.scalars or self.rounding)


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Kinds of mismatch that some products are allowed in every operator."""

    allow: str
    reason: str
    products: str = ""
    backends: str = ""
    ticket: str = ""


class KnownFile:
    """One file, parsed. `check` also compiles every expression, which bundled files leave to their tests."""

    def __init__(self, name: str, text: str, shared: Mapping[str, Abbreviation] | None = None) -> None:
        self.name, self._text = name, text
        self._compiled: dict[tuple[str, str], Expression] = {}
        try:
            tables = msgspec.toml.decode(text)
        except (msgspec.DecodeError, RecursionError, ValueError) as error:
            line = re.search(r"at line (\d+)", str(error))
            raise InputError(f"{name}:{line[1] if line else len(text.splitlines())}: not TOML: {error}") from None
        with self._at("", 0):
            _refuse_unknown(tables, ("deviation", "profile", "names", "title", "examined", "when"))
            self.title = msgspec.convert(tables.get("title", ""), str)
            self.when = msgspec.convert(tables.get("when", "True"), str)  # holds for all its deviations
            # The releases that the file has evidence on.
            self.examined = tuple(msgspec.convert(_joined(tables).get("examined", ""), str).split())
            for key in ("deviation", "profile"):
                if not isinstance(tables.get(key, []), list):
                    raise InputError(f"write each `{key}` under its own [[{key}]], with two brackets")
        self.abbreviations = dict(shared or {})
        with self._at("names", 0):
            self.names = msgspec.convert(tables.get("names", {}), dict[str, str])
        for head, body in self.names.items():
            with self._at("names", 0, head):
                self.abbreviations.update([conditions.abbreviation(head, body)])
        self.deviations: list[Deviation] = self._read(tables, "deviation", Deviation)
        self.profiles: list[Profile] = self._read(tables, "profile", Profile)

    def line(self, table: str, index: int, key: str = "") -> int:
        """Of a key in the `index`-th table of that name, else of the table's header."""
        from aclnn_cts.oracles.known.lines import line_of  # only a faulty file needs it

        return line_of(self._text, table, index, key)

    @contextmanager
    def _at(self, table: str, index: int, key: str = "") -> Iterator[None]:
        try:
            yield
        except (InputError, msgspec.ValidationError) as error:
            named = re.search(r"`(?:\$\.)?([\w-]+)[^`]*`(?!.*`)", str(error))
            line = self.line(table, index, key or (named[1] if named else ""))
            raise InputError(f"{self.name}:{line}: {str(error).replace('`$.', '`')}") from None

    def _read(self, tables: dict[str, Any], key: str, kind: type[Deviation] | type[Profile]) -> list[Any]:
        entries = []
        for index, table in enumerate(tables.get(key, [])):
            with self._at(key, index):
                fields = _joined(msgspec.convert(table, dict[str, Any]))
                _refuse_unknown(fields, kind.__struct_fields__)
                entry = msgspec.convert(fields, kind)
                if not entry.reason.strip():
                    raise InputError("`reason` is empty")
                if isinstance(entry, Deviation):
                    _check_behaviour(entry)
                elif not entry.allow or not set(entry.allow.split()) <= set(ALLOWABLE_KINDS):
                    raise InputError(f"`allow` takes {' and '.join(ALLOWABLE_KINDS)}")
            with self._at(key, index, "products"):
                products = " ".join(map(parse_product, entry.products.split()))
            entries.append(msgspec.structs.replace(entry, products=products))
        return entries

    def expression(self, text: str, product: str) -> Expression:
        """With the product written in, so that what depends on it alone is worked out once."""
        if (text, product) not in self._compiled:
            names = {**self.abbreviations, "product": Abbreviation((), ast.Constant(product))}
            self._compiled[text, product] = conditions.compile_with(text, names)
        return self._compiled[text, product]

    def check(self, known_names: frozenset[str], variants: frozenset[str]) -> None:
        ids: set[str] = set()
        with self._at("", 0, "when"):
            self._check_names(self.when, known_names)
        for index, deviation in enumerate(self.deviations):
            with self._at("deviation", index):
                if deviation.id in ids:
                    raise InputError(f"the `id` {deviation.id[:80]!r} is used twice")
                ids.add(deviation.id)
                if deviation.variant and deviation.variant not in variants:
                    raise InputError(f"no operator has this `variant`.{did_you_mean(deviation.variant, variants)}")
            for key in EXPRESSIONS:
                if (text := getattr(deviation, key)) and text != "True":
                    with self._at("deviation", index, key):
                        self._check_names(text, known_names)

    def _check_names(self, text: str, known_names: frozenset[str]) -> None:
        for name in sorted(self.expression(text, "a2").names - known_names):
            choices = [*known_names, *conditions.CONSTANTS, *self.abbreviations]
            raise InputError(f"unknown name {name[:60]}.{did_you_mean(name, choices)}")


def _joined(table: dict[str, Any]) -> dict[str, Any]:
    """Lists as words between spaces, however they were written."""
    fields = dict(table)
    for key in fields.keys() & _LISTS:
        words = fields[key] if isinstance(fields[key], list) else [fields[key]]
        if all(type(word) in (str, int) for word in words):
            fields[key] = " ".join(" ".join(map(str, words)).replace(",", " ").split())
    if isinstance(fields.get("backends"), str):
        fields["backends"] = " ".join(name if ":" in name else name.lower() for name in fields["backends"].split())
    if isinstance(fields.get("cases"), str):
        fields["cases"] = fields["cases"].split()
    if type(fields.get("ticket")) is int:
        fields["ticket"] = str(fields["ticket"])
    return fields


def _refuse_unknown(table: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in table:
        if key not in keys:
            raise InputError(f"unknown key `{key[:60]}`.{did_you_mean(key, keys)}")


def _check_behaviour(deviation: Deviation) -> None:
    if not deviation.id.strip():
        raise InputError("`id` is empty")
    if not (deviation.outright or deviation.replaces or deviation.gives_values):
        raise InputError("say what happens instead: give status, state, digest, stray, replaces, compute or variant")
    if deviation.replaces and deviation.outright:
        raise InputError("`replaces` does not go with state, stray or digest")
    if deviation.replaces and deviation.status == 0:
        raise InputError("beside replaces, `status` is that of a refusal, so not 0")
    if deviation.accepts != "True" and not deviation.replaces:
        raise InputError("`accepts` needs replaces, to say which documented checks it stands in for")
    if deviation.signal and deviation.state not in ("crash", "timeout"):
        raise InputError('`signal` needs state = "crash" or "timeout"')
    if not set(deviation.replaces.split()) <= set(ASPECTS.values()):
        raise InputError(f"`replaces` takes {', '.join(dict.fromkeys(ASPECTS.values()))}")
    if not all(map(release_number, deviation.releases.split())):
        raise InputError("`releases` takes releases such as 9.1.0")
