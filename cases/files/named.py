"""Entry points and case ids as users type them."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.selection import lead_dtype_of
from aclnn_cts.cases.enumeration.size import DEFAULT_BUDGET, excess
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.model.case import TRAILING, Case, tensors_in
from aclnn_cts.cases.model.dtypes import FORMATS, canonical_dtype
from aclnn_cts.cases.model.ids import ALL_RECIPES, SEQUENCES, parse_id
from aclnn_cts.cases.model.layouts import LAYOUTS
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.cases.specs.spec import Documents, Spec

_WORD = re.compile(r"[A-Za-z0-9]+")
_ID_WORDS = (
    *FORMATS,
    *LAYOUTS,
    *ALL_RECIPES,
    *SEQUENCES,
    *TRAILING,
    "null true false nan inf same_as array empty text",
)


def _names_in(path: Path) -> dict[str, str]:
    lines = enumerate(read_text(path, MEBIBYTE).split("\n"), 1)
    words = (
        (word, number) for number, line in lines for word in re.findall(r"[^\s,;，、\"']+", line.partition("#")[0])
    )
    names = {word: f"{path}:{number}" for word, number in words}
    if not names:
        raise InputError(f"{path}: the file names no entry point")
    return names


def op_patterns(given: Iterable[str]) -> dict[str, str]:
    """What `--op` was given, with each `@FILE` read. A pattern from a file comes with its place there."""
    patterns: dict[str, str] = {}
    for word in given:
        if word == "@":
            raise InputError("--op @FILE lacks the file's name")
        path = os.path.expanduser(word[1:])  # noqa: PTH111 (pathlib's raises for an unknown user)
        patterns |= _names_in(Path(path)) if word.startswith("@") else {word: ""}
    return patterns


def advice(name: str, apis: Iterable[str]) -> str:
    """On an unknown entry point. The prefix is left aside, since it would make every name look close."""
    close = did_you_mean(re.sub("(?i)^aclnn", "", name), [api.removeprefix("aclnn") for api in apis])
    return re.sub(r" (mean|or) ", r" \1 aclnn", close)


def respelled(text: str, documents: Documents) -> str:
    """A case id or a glob, with its entry point, parameters, dtypes and other words in the letter case of ids."""
    apis = {api.lower(): api for api in documents.specs}
    own = documents.specs.get(apis.get(text.partition("/")[0].strip("*").lower(), ""))
    params = [name for spec in ([own] if own else documents.specs.values()) for name in spec.by_name]
    known = apis | {word.lower(): word for word in _WORD.findall(" ".join([*params, *_ID_WORDS]))}

    def spelling(match: re.Match[str]) -> str:
        word = match[0]
        if re.fullmatch(r"(list)?\d[\dxdej]*", word, re.I):  # a shape or a number
            return word.lower()
        return word if word in params else known.get(word.lower()) or canonical_dtype(word) or word

    return _WORD.sub(spelling, text)


def read_id(text: str, documents: Documents) -> Case:
    """In any letter case. An id that is sound as it stands is left so, since a text argument may look like a dtype."""
    with suppress(InputError):
        case = parse_id(text)
        if case.api in documents.specs and case.args.keys() >= documents.specs[case.api].by_name.keys():
            return case
    return parse_id(respelled(text, documents))


def _is_enumerated(case: Case, spec: Spec, traits: Traits, products: Sequence[str]) -> bool:
    if sum(tensor.size for tensor in tensors_in(case.args).values()) > DEFAULT_BUDGET:
        return False
    dtype = lead_dtype_of(case, spec, traits)
    return any(
        each.id == case.id for product in products for each in enumerate_cases(spec, traits, product, dtype, "nightly")
    )


def check_spelled(case: Case, spec: Spec, traits: Traits, products: Sequence[str], budget: int | None) -> None:
    """Refuses the case that an id spells out if it does not fit the prototype, or is too large to build.

    The default budget spares the suite's own cases, some of which spread a few elements over a huge storage.
    """
    try:
        from_call(to_call(case), spec)
        if list(spec.by_name) != [name for name in case.args if name not in TRAILING]:
            raise InputError(f"{case.api} takes {', '.join(spec.by_name)}, in this order")
    except InputError as error:
        raise InputError(f"{case.id[:300]}: {error}") from None
    reason = excess(case, spec, traits, budget)
    lowered = budget is not None and budget < DEFAULT_BUDGET
    if reason and (lowered or not _is_enumerated(case, spec, traits, products)):
        raise InputError(f"{case.id[:300]}: {reason}")
