"""What a user asked for that a plan would leave out. Each such thing is named."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import translate

from msgspec.structs import replace

from aclnn_cts.cases.documents import broken_pages, load_documents
from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.files.named import advice, check_spelled, respelled
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import some_of
from aclnn_cts.cases.specs.releases import bundled_releases
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.cases.specs.specdiff import uncompared
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.known.deviations import api_globs, matches, user_file
from aclnn_cts.oracles.operators import all_entry_points, traits_of
from aclnn_cts.reports.run.records import SYMBOLS, Item, Plan


def _is_glob(pattern: str) -> bool:
    return bool(re.search(r"[*?\[]", pattern))


def _unmet_case_globs(schedule: Schedule, items: Sequence[Item]) -> list[str]:
    """`items` are those of all shards."""
    pending = {glob: re.compile(translate(glob)).match for glob in schedule.plan.case_globs}
    if len(pending) == 1 and items:
        return []
    for cell in dict.fromkeys((item.api, item.product, item.dtype) for item in items if pending):
        ids = {case.id for case in schedule.cell_cases(*cell)}
        pending = {
            glob: match
            for glob, match in pending.items()
            if not (any(map(match, ids)) if _is_glob(glob) else glob in ids)
        }
        if not pending:
            break
    return list(pending)


def _why_unmet(glob: str, plan: Plan, documents: Documents, calls: Sequence[Case]) -> str:
    runnable = [api for api in documents.specs if traits_of(api)]
    offered = {case.api for case in calls} if plan.case_files else runnable
    if any(matches_op(api, [glob]) for api in offered):
        return f"has no case that {'--case selects' if plan.case_globs else 'runs'} on {', '.join(plan.products)}."
    if plan.case_files:
        return f"matches no entry point of the case files.{advice(glob, offered)}"
    if any(matches_op(api, [glob]) for api in documents.supported_products()):
        return f"is documented in {plan.docs}, but the suite cannot run it."
    newest = load_documents(bundled_releases()[-1])
    for repository, apis in uncompared(documents, newest).items() if plan.docs in bundled_releases() else ():
        if any(matches_op(api, [glob]) for api in apis):
            return f"is part of {repository}, whose pages are not bundled for {plan.docs}. Try --docs={newest.release}."
    later = plan.docs == "baseline" and any(matches_op(api, [glob]) for api in all_entry_points())
    hint = f" Try --docs={newest.release}." if later else advice(glob, runnable)
    return f"matches no entry point that the suite can run in {plan.docs}.{hint}"


def _unmet_ops(
    schedule: Schedule, items: Sequence[Item], calls: Sequence[Case], places: Mapping[str, str]
) -> Iterator[str]:
    """A message for each `--op` pattern that none of `items` stands for."""
    plan = schedule.plan
    planned = {item.api for item in items if item.dtype != SYMBOLS}
    planned |= {api for item in items if item.dtype == SYMBOLS for api in schedule.documented(item.product)}
    for glob in plan.ops:
        if not any(matches_op(api, [glob]) for api in planned):
            place = f"{places[glob]}: " if places.get(glob) else ""
            yield f"{place}--op {glob[:200]} {_why_unmet(glob, plan, schedule.documents, calls)}"


def _idle_products(plan: Plan, items: Sequence[Item], calls: Sequence[Case]) -> Iterator[str]:
    """Notices of products without a case, and of cases without a product."""
    if idle := [product for product in plan.products if product not in {item.product for item in items}]:
        yield f"No selected case runs on {', '.join(idle)}."
    chosen = [case for case in calls if matches_op(case.api, plan.ops)]
    placed = {case.id for case in chosen if case.product in (None, *plan.products)}
    if left := list(dict.fromkeys(case.id for case in chosen if case.id not in placed)):
        yield f"Left out, as their files give them other products than {', '.join(plan.products)}: {some_of(left)}"


def idle_deviations(known_texts: Mapping[str, str], documents: Documents) -> Iterator[str]:
    """Notices of users' deviations that name an entry point which does not exist."""
    apis = {*all_entry_points(), *documents.supported_products()} if known_texts else set()
    for name, text in known_texts.items():
        for deviation in user_file(name, text).deviations:
            for glob in api_globs(deviation.apis):
                if glob not in apis and not any(matches(api, [glob]) for api in apis):
                    yield f"{name}: deviation {deviation.id}: {glob} matches no entry point.{advice(glob, apis)}"


def _check_whole_ids(plan: Plan, documents: Documents) -> None:
    for glob in () if plan.case_files else plan.case_globs:
        try:
            case = parse_id(glob)
        except InputError:
            continue
        if not _is_glob(glob) and (spec := documents.specs.get(case.api)) and (traits := traits_of(case.api)):
            check_spelled(case, spec, traits, plan.products, plan.max_case_size)


def _whole_schedule(plan: Plan, documents: Documents, calls: list[Case]) -> tuple[Schedule, list[Item], list[str]]:
    """Of all shards, with the `--case` globs that match nothing. One that does not as it is typed is respelled."""
    _check_whole_ids(plan, documents)
    schedule = Schedule(replace(plan, shard=None), documents, calls)
    items = schedule.items()
    unmet = _unmet_case_globs(schedule, items)
    typed = {respelled(glob, documents) if glob in unmet else glob: glob for glob in plan.case_globs}
    if tuple(typed) != plan.case_globs and unmet:
        plan = replace(plan, case_globs=tuple(typed))
        _check_whole_ids(plan, documents)
        schedule = Schedule(replace(plan, shard=None), documents, calls)
        items = schedule.items()
        unmet = [typed[glob] for glob in _unmet_case_globs(schedule, items)]
    return schedule, items, unmet


def checked_schedule(
    plan: Plan, documents: Documents, calls: list[Case], places: dict[str, str], notices: list[str]
) -> tuple[Schedule, list[Item]]:
    """Refuses a plan in which some pattern selects nothing, and names all such."""
    schedule, items, unmet = _whole_schedule(plan, documents, calls)
    where = "in the case files" if plan.case_files else f"of {plan.docs} at level {plan.level}"
    where += f" on {', '.join(plan.products)}" + " among the entry points of --op" * bool(plan.ops)
    flaws = [*_unmet_ops(schedule, items, calls, places)]
    flaws += [f"--case {glob[:300]} matches no case {where}" for glob in unmet]
    if flaws or not items:
        flaws = flaws or [f"the selection matches no case {where}"]
        raise InputError("\n".join([*broken_pages(documents, plan.ops), *flaws]))
    notices += _idle_products(plan, items, calls if plan.case_files else ())
    if not plan.shard:
        return schedule, items
    schedule = Schedule(replace(schedule.plan, shard=plan.shard), documents, calls)
    return schedule, schedule.items()
