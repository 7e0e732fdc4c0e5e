"""Sentences become facts: clauses are parted, conditions attached and left-out subjects filled in."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from aclnn_cts.cases.reader.vocabulary import ASPECT, DTYPE, PARAM, Lexicon, phrase
from aclnn_cts.cases.reader.wordings import Fact, understand

MAX_SENTENCE = 600  # characters; the longest that says anything checkable has under 200
_REFERENCE = re.compile(r"\((?:具体|详细)?(?:参见|参考|详见|见)[^()]*\)*|参见互转换关系")
_IF = re.compile(r"(?:且|其中|但|注意:?)?(?:当(?!前)|如果|若|针对|对于)")
_THEN = re.compile(r"(?:时|(?:场景|情况|模式)下)$")
_SPECIFIC = re.compile(rf"{PARAM}|{DTYPE}|{ASPECT}|量化|模式|场景|情况|空|\d")
_RESIDES = re.compile("(?:device|host)侧")
_ASIDE = re.compile(rf"({DTYPE})(?:\^\d(?:[、,]\d)*)?(?:\(([^()]*)\))?")
_NO_DTYPE = re.compile(rf"(?<={DTYPE})、([a-z]\w*)(?=[、,]|$)", re.A)
_GLOSS = re.compile(r"(?<=\d)\([a-z]+(?:模式)?\)")
_LISTED_BY_COMMAS = re.compile(rf"(^|[,当])((?:{PARAM}+,[与或]?)+)(?={PARAM})")
_CUT = "时,?|,?且|,?或|,"
_THEN_RETURNS = re.compile(r",则返回\d+$")
_MAX_CUTS = 12  # each may be tried both ways
_OTHERWISE = re.compile(r"^(?:否则|其[余他它]|反之|除了)")
UNKNOWN = Fact("unknown")  # a condition that was not understood: what it governs becomes no rule


class Clause(NamedTuple):
    """`fact`, in calls for which all of `given` hold."""

    fact: Fact
    given: tuple[Fact, ...] = ()


def _tidy(sentence: str) -> str:
    sentence = _GLOSS.sub("", _REFERENCE.sub("", sentence))
    sentence = re.sub(r"(?<=推导规则)(?=支持)", ",", sentence)
    return _LISTED_BY_COMMAS.sub(lambda names: names[1] + re.sub("[,与或]", "", names[2]), sentence)


def _outside_brackets(text: str, separator: str) -> Iterator[re.Match[str]]:
    depth = 0
    for match in re.finditer(rf"[(\[{{]|[)\]}}]|{separator}", text):
        if match[0] in "([{":
            depth += 1
        elif match[0] in ")]}":
            depth = max(0, depth - 1)
        elif depth == 0:
            yield match


def split(text: str, separator: str) -> list[str]:
    cuts = [0, *(edge for match in _outside_brackets(text, separator) for edge in match.span()), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True) if end > start]


def _with_subject(table: str, clause: str, subject: str, lexicon: Lexicon) -> Fact | None:
    """`subject` is parameters and perhaps an aspect of them, for a clause that leaves its own out."""
    names = "".join(re.findall(PARAM, subject))
    bare = re.sub(r"^(?:且|其中?|则|那么?|两者|二者|输入(?=类型)|输出(?=类型|形状))+", "", clause)
    joined = bare.removeprefix("与")
    for candidate in dict.fromkeys(
        (names + bare if re.match(ASPECT, bare) else bare, names + bare, subject + bare, names + joined)
    ):
        if fact := understand(table, phrase(candidate), lexicon):
            return fact
    return None


def _subject(clause: str, previous: str) -> str:
    named = re.match(rf"{PARAM}+{ASPECT}?", phrase(clause))
    return named[0] if named else previous


def _state(clause: str, subject: str, lexicon: Lexicon) -> Fact | None:
    clause = re.sub("^(?:且|其中)?(?:当|如果|若)", "", clause)
    return _with_subject("state", clause, subject, lexicon) or _with_subject("error", clause, subject, lexicon)


def states(text: str, subject: str, lexicon: Lexicon) -> tuple[Fact, ...] | None:
    """The conditions of "when A and B"; None unless all are understood."""
    found = [_state(part, subject, lexicon) for part in split(text, "且")]
    return tuple(fact for fact in found if fact) if all(found) else None


def _faults(text: str, given: tuple[Fact, ...], subject: str, lexicon: Lexicon) -> list[Clause] | None:
    """Commas and "or" join names as well as clauses, so the text is cut where its head is a whole clause."""
    if fact := _with_subject("error", text, subject, lexicon) or _state(text, subject, lexicon):
        return [Clause(fact, given)]
    for cut in _outside_brackets(text, _CUT):
        head, tail = text[: cut.start()], text[cut.end() :]
        fault = None if _IF.match(head) else _with_subject("error", head, subject, lexicon)
        narrows = "时" in cut[0] or "且" in cut[0] or (not fault and cut[0] == ",")
        if not (fact := fault or _state(head, subject, lexicon)):
            continue
        rest = _faults(tail, (*given, fact) if narrows else given, _subject(head, subject), lexicon)
        if rest is not None:
            return rest if narrows else [Clause(fact, given), *rest]
    return None


def error_clauses(text: str, lexicon: Lexicon) -> list[Clause] | None:
    """Any one of them is the error. None unless the whole text is understood: a later sentence may narrow the first."""
    clauses: list[Clause] = []
    for sentence in split(text, "[。;]"):
        sentence = _THEN_RETURNS.sub("", _tidy(sentence))
        simple = len(sentence) <= MAX_SENTENCE and len(re.findall(_CUT, sentence)) <= _MAX_CUTS
        found = _faults(sentence, (), "", lexicon) if simple else None
        if found is None:
            return None
        clauses += found
    return clauses or None


def _without_asides(sentence: str) -> tuple[str, list[str]]:
    """A remark in brackets after a dtype, or a word that is no dtype, must not break the list that it stands in."""
    remarks = [match[1] + match[2] for match in _ASIDE.finditer(sentence) if match[2] and not match[2].isdigit()]
    sentence = _ASIDE.sub(r"\1", sentence)
    remarks += [f"类型{word}" for word in _NO_DTYPE.findall(sentence)]
    return re.sub(rf"(?<={DTYPE})[、,/与或]+(?={DTYPE}|$)", "", _NO_DTYPE.sub("", sentence)), remarks


def _is_condition(part: str) -> bool:
    """ "At the time of" also opens plain descriptions, which name no parameter and nothing about one."""
    ends_like_one = _THEN.search(part) and _SPECIFIC.search(part) and not part.startswith("表示")
    return bool(_IF.match(part) or ends_like_one or _OTHERWISE.match(part))


def _parts(sentence: str) -> Iterator[str]:
    for part in split(sentence, r"(?<!\d),|,(?!-?\d)"):
        head, when, tail = part.partition("时")
        if tail and not head.endswith(("同", "暂", "超")) and _is_condition(head + when):
            yield from (head + when, tail)
        else:
            yield part


def requirement_clauses(sentence: str, subject: str, lexicon: Lexicon) -> Iterator[Clause | str]:
    """Each clause of a sentence, or its text where it is not understood."""
    if len(sentence) > MAX_SENTENCE:
        yield sentence
        return
    sentence, remarks = _without_asides(_tidy(sentence))
    given: tuple[Fact, ...] = ()
    narrowing, owned = False, bool(subject)
    for part in _parts(sentence):
        if _is_condition(part) or (narrowing and part.startswith("且")):
            found = states(part, subject, lexicon)
            if found is None:
                yield part
            given, narrowing = (*given * narrowing, *(found or (UNKNOWN,))), True
            continue
        narrowing = False
        if _RESIDES.match(part):  # the description is over, and with it any condition that it had
            given = ()
        for clause in split(part, "且"):
            fact = _with_subject("requirement", clause, subject, lexicon)
            yield Clause(fact, given) if fact else clause
            if not owned and (named := re.match(f"{PARAM}+", phrase(clause))):
                subject = named[0]
    if narrowing:
        yield sentence
    for remark in remarks:
        fact = _with_subject("requirement", remark, subject, lexicon)
        yield Clause(fact, given) if fact else remark
