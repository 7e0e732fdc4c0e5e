"""The dtypes of each parameter on one product: the base list with the product's notes applied."""

from collections.abc import Sequence

from aclnn_cts.cases.model.dtypes import FLOATS
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.reader.sentences import UNKNOWN
from aclnn_cts.cases.reader.statements import Combinations, Statement
from aclnn_cts.cases.reader.vocabulary import DTYPE_ORDER, products_in

Lists = dict[str, frozenset[str]]
_DATA_TYPES = frozenset({"aclTensor*", "aclScalar*", "aclTensorList*", "aclScalarList*", "aclDataType"})
_SETS = ("dtypes-set", "dtypes-promoted")


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other)


def _unnamed_replacement(lists: Lists, data: Sequence[str], note: frozenset[str]) -> Lists:
    """A note that names no parameter is about the main data: it leaves the lists of indices and masks alone.

    Lists that contain the note, or else those most like it, are replaced. Others lose what those lose, so that an
    output that goes with BFLOAT16 input has none where the input has none.
    """
    listed = {name: lists[name] for name in data if name in lists}
    if not listed:
        return dict.fromkeys(data, note)
    nearest = max(listed.values(), key=lambda dtypes: _overlap(dtypes, note))
    replaced = [name for name, dtypes in listed.items() if dtypes >= note or dtypes == nearest]
    lost = (nearest - note) & FLOATS
    return {name: dtypes - lost or dtypes for name, dtypes in listed.items()} | dict.fromkeys(replaced, note)


def _apply(statement: Statement, lists: Lists, data: Sequence[str], product: str) -> Lists:
    """The lists that one note changes."""
    fact = statement.fact
    note = frozenset(fact.dtypes)
    targets = [name for name in fact.a or data if name in lists]
    if fact.relation == "dtypes-only-here":
        here = products_in(fact.words[0]) if fact.words else statement.products
        removes = here is not None and product not in here
    elif not statement.holds_on(product):
        return {}
    elif fact.relation in _SETS and targets and not any(lists[name] & note for name in targets):
        # "Supports BFLOAT16" under a list without it adds to the list, as "also supports" does.
        return {name: lists[name] | note for name in targets if fact.a or lists[name] & lists[targets[0]]}
    elif fact.relation in _SETS:
        return dict.fromkeys(fact.a, note) if fact.a else _unnamed_replacement(lists, data, note)
    elif fact.relation == "dtypes-add":
        alike = [name for name in targets if fact.a or lists[name] & lists[targets[0]]]
        return {name: lists[name] | note for name in alike}
    else:
        removes = fact.relation == "dtypes-remove"
    return {name: lists[name] - note for name in targets if removes and (fact.a or lists[name] - note)}


def _references(statements: Sequence[Statement]) -> dict[str, list[str]]:
    """For each parameter, those whose dtype it is said to have."""
    like: dict[str, list[str]] = {}
    for statement in statements:
        fact = statement.fact
        if fact.relation == "dtypes-like" or (fact.relation == "differ" and "dtype" in fact.words):
            names = (*fact.a, *fact.b)
            for name in () if statement.given else names[: 1 if fact.relation == "dtypes-like" else None]:
                like.setdefault(name, []).extend(other for other in names if other != name)
    return like


def _follow(lists: Lists, like: dict[str, list[str]]) -> Lists:
    followed = dict(lists)
    for _ in like:
        for name, others in like.items():
            if name not in followed and (known := [followed[other] for other in others if other in followed]):
                followed[name] = known[0]
    return followed


def _alternatives(statements: Sequence[Statement], lists: Lists) -> Lists:
    """Lists that each hold under a condition add up. A product's own replace the base list if they are all it has."""
    by_name: dict[str, list[Statement]] = {}
    for statement in statements:
        for name in statement.fact.a if statement.fact.relation in _SETS else ():
            if statement.products is not None or name not in lists:
                by_name.setdefault(name, []).append(statement)
    # "Has the dtype of x" under a condition is one more alternative, which keeps the base list.
    following = {name for s in statements if s.given and s.fact.relation == "differ" for name in s.fact.a}
    changed = {}
    for name, found in by_name.items():
        conditional = [statement for statement in found if statement.given]
        union = frozenset(dtype for statement in conditional for dtype in statement.fact.dtypes)
        if len(conditional) < len(found) or name in following:
            changed[name] = lists.get(name, union) | union
        elif name not in lists or (len(found) > 1 and not any(UNKNOWN in statement.given for statement in found)):
            changed[name] = union
    return changed


def _narrowed(lists: Lists, tables: Sequence[Combinations]) -> Lists:
    """A product's tables of combinations name every dtype that it takes."""
    seen: dict[str, set[str]] = {}
    for table in tables:
        for at, name in enumerate(table.names):
            seen.setdefault(name, set()).update(dtype for row in table.rows for dtype in row[at])
    return {name: lists.get(name, frozenset(dtypes)) & dtypes for name, dtypes in seen.items()}


def _without_footnoted(lists: Lists, statements: Sequence[Statement]) -> Lists:
    facts = [statement.fact for statement in statements]
    marks = {mark for fact in facts if fact.relation == "dtypes-footnote" for mark in fact.numbers}
    lists = dict(lists)
    for fact in facts:
        if fact.relation == "footnoted" and marks & set(fact.numbers):
            lists[fact.a[0]] -= set(fact.dtypes)
    return lists


def _is_base(statement: Statement) -> bool:
    own = statement.source.startswith("parameter")
    return own and statement.products is None and statement.fact.relation in _SETS


def on_product(
    params: Sequence[Param], statements: Sequence[Statement], tables: Sequence[Combinations], product: str
) -> dict[str, tuple[str, ...]]:
    data = [param.name for param in params if base_type(param.ctype) in _DATA_TYPES]
    here = [statement for statement in statements if statement.holds_on(product)]
    plain = [s for s in statements if s.fact.relation.startswith("dtypes-") and not s.given]
    base, notes = ([statement for statement in plain if _is_base(statement) is wanted] for wanted in (True, False))
    lists: Lists = {}
    tabled = {name for statement in base if statement.in_column for name in statement.fact.a}
    for statement in base:
        for name in statement.fact.a if statement.in_column else set(statement.fact.a) - tabled:
            lists[name] = lists.get(name, frozenset()) | frozenset(statement.fact.dtypes)
    like = _references(here)
    for note in notes:
        # A parameter that follows another has no list of its own until a note names it.
        named = {name: dtypes for name, dtypes in _follow(lists, like).items() if name in note.fact.a}
        lists |= _apply(note, named | lists, [name for name in data if name not in like or name in lists], product)
    lists |= _alternatives(here, lists)
    lists = _without_footnoted(lists, here)
    own_tables = [table for table in tables if table.products and product in table.products]
    own_tables = [] if any(table.conditional for table in own_tables) else own_tables
    narrowed = {name: dtypes for name, dtypes in _narrowed(_follow(lists, like), own_tables).items() if dtypes}
    lists = _follow(lists | narrowed, like)
    return {name: tuple(d for d in DTYPE_ORDER if d in dtypes) for name, dtypes in lists.items()}
