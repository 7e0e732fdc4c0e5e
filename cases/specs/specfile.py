"""Specs as JSON, laid out with one claim to a line so that a diff shows what changed."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from aclnn_cts.cases.model.dtypes import FORMATS, NAMED_DTYPES
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.cases.specs.conditions import expression
from aclnn_cts.cases.specs.spec import Claim, Documents, Limit, Rule, Spec

MAX_SIZE = 32 * MEBIBYTE
_CLAIM_DEPTH = 4


def _layout(value: Any, depth: int = 0) -> str:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    if not members or depth >= _CLAIM_DEPTH or (depth > 1 and not any(isinstance(m, dict | tuple) for m in members)):
        return json.dumps(value, ensure_ascii=False)
    labels = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    lines = (" " * (depth + 1) + label + _layout(m, depth + 1) for label, m in zip(labels, members, strict=True))
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return opening + "\n" + ",\n".join(lines) + "\n" + " " * depth + closing


def dump(documents: Documents) -> str:
    return _layout(msgspec.to_builtins(documents)) + "\n"


def load(text: str | bytes, name: str) -> Documents:
    try:
        return msgspec.json.decode(text, type=Documents)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name}: not a spec file: {error}") from None


def _unknown(what: str, words: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    yield from (f"unknown {what} {word[:60]!r}" for word in sorted(set(words) - set(known)))


def problems(spec: Spec) -> Iterator[str]:
    """What the types alone do not rule out."""
    names = [param.name for param in spec.params]
    yield from (
        f"{name[:60]!r} is no C name" for name in (spec.api, *names) if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A)
    )
    if len(set(names)) < len(names):
        yield "two parameters have one name"
    for param in spec.params:
        listed = Counter(product for key in param.dtypes for product in key.split())
        yield from (f"{param.name} has two lists of dtypes on {each}" for each, count in listed.items() if count > 1)
    claims: list[Claim] = [*spec.rules, *spec.promotions, *spec.limits]
    keys = [*spec.products, *spec.borrowed, *(claim.products for claim in claims)]
    yield from _unknown("product", " ".join([*keys, *(key for p in spec.params for key in p.dtypes)]).split(), PRODUCTS)
    for param in spec.params:
        if not re.fullmatch(r"\w[\w *]*", param.ctype, re.A):
            yield f"{param.ctype[:60]!r} is no C type"
        if param.rank and not 0 <= param.rank[0] <= param.rank[1]:
            yield f"the rank of {param.name} is no range"
        yield from _unknown("dtype", " ".join(param.dtypes.values()).split(), NAMED_DTYPES)
        yield from _unknown("format", (param.formats or "").split(), FORMATS)
    yield from _unknown("parameter", (name for promotion in spec.promotions for name in promotion.params), names)
    scope = [name + suffix for name in names for suffix in ("", "_dtypes", "_formats", "_shape")]
    scope += ["compute", "result", "result_dtype", "workspaceSize", "executor"]
    for when in (claim.when for claim in claims if isinstance(claim, Rule | Limit)):
        try:
            yield from (f"{problem} in {when[:200]!r}" for problem in _unknown("name", expression(when).names, scope))
        except InputError as error:
            yield str(error)


def gaps(spec: Spec) -> Iterator[str]:
    """What a valid spec leaves open although its page means to state it."""
    if not spec.products:
        yield "no product is stated"
    for param in spec.params:
        lacking = [product for product in spec.supported if not param.dtypes_on(product)]
        if lacking and param.dtypes and param.kind in ("tensor", "scalar"):
            yield f"{param.name} has no dtype on {' and '.join(lacking)}"


def is_spec_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.is_dir()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise InputError(f"the key {key[:60]!r} is given twice")
    return dict(pairs)


def read(path: Path) -> Documents:
    """A user's spec file, checked."""
    text = read_text(path, MAX_SIZE)
    try:
        # msgspec names no line or entry point, and keeps the last of two keys.
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: not a spec file: not valid JSON at column {error.colno}: {error.msg}"
        ) from None
    except (InputError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a spec file: {error}") from None
    specs = content.get("specs") if isinstance(content, dict) else None
    for api, fields in specs.items() if isinstance(specs, dict) else ():
        try:
            msgspec.convert(fields, Spec)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: not a spec file: {api[:60]}: {error}") from None
    documents = load(text, str(path))
    if not documents.specs:
        raise InputError(f"{path}: holds no specs")
    for api, spec in documents.specs.items():
        problem = f"its spec is that of {spec.api[:60]!r}" if api != spec.api else next(problems(spec), None)
        if problem:
            raise InputError(f"{path}: {api[:60]}: {problem}")
    return documents
