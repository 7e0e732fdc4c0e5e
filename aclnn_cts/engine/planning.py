"""Turn options and a probed host into the plan that every worker follows."""

import os
import re
from argparse import Namespace
from datetime import datetime, timezone
from random import randrange

from msgspec.structs import replace

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.documents import broken_pages, bundled_name, load_documents
from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.files.named import op_patterns
from aclnn_cts.cases.files.page_examples import sample_cases
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.products import PRODUCTS, parse_product
from aclnn_cts.cases.model.workload import DEFAULT_PRODUCT, Workload
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import some_of
from aclnn_cts.cases.specs.releases import bundled_releases, nearest_release
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.engine.briefing import Briefing, item_name
from aclnn_cts.engine.explore import exploration, explored_items
from aclnn_cts.engine.extensions import with_extensions
from aclnn_cts.engine.host import Host, Request, disagreement
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.engine.unused import checked_schedule, idle_deviations
from aclnn_cts.oracles import operators
from aclnn_cts.oracles.judging.compare import PRECISIONS
from aclnn_cts.oracles.known.deviations import deviations_for, read_known, user_file
from aclnn_cts.oracles.operators import traits_of
from aclnn_cts.reports.run.records import FORMAT_VERSION, SYMBOLS, DeviationRecord, EntryPoint, Item, Manifest, Plan
from aclnn_cts.reports.run.settings import fingerprint
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.workload import left_out_lines

UNFINISHED = "Left unfinished: "
# The options that a resumed run takes from its stored plan.
_PLANNED = (
    *("backend", "product", "docs", "op", "case", "cases", "level", "out", "precision", "known", "no_known"),
    *("hazardous", "include_unsupported", "seed", "shard", "standin_fault", "each_case", "keyword", "max_case_size"),
    *("no_rerun", "explore", "time"),
)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _backends(options: Namespace) -> tuple[str, ...]:
    backends = tuple(dict.fromkeys(name if ":" in name else name.lower() for name in options.backend or ()))
    if options.standin_fault and backends and "standin" not in backends:
        raise InputError("--standin-fault needs --backend standin")
    return backends or (("standin",) if options.standin_fault else ())


def _fault(options: Namespace) -> str | None:
    inherited = os.environ.get("ACLNN_STANDIN_FAULT") if "standin" in _backends(options) else None
    return options.standin_fault or inherited or None


def _products(options: Namespace) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parse_product, options.product or ())))


def _named_docs(options: Namespace) -> str:
    return bundled_name(options.docs or "") or options.docs or ""


def request_for(options: Namespace) -> Request:
    """What to ask of each host before planning."""
    devices = tuple(sorted(set(options.devices or ())))
    if options.resume:
        values = {name: getattr(options, name, None) for name in _PLANNED}
        given = [f"--{name.replace('_', '-')}" for name, value in values.items() if value or type(value) is int]
        if given:
            raise InputError(
                f"--resume follows the run's own plan: leave out {', '.join(given)}".replace("--keyword", "-k")
            )
        plan = Run(options.resume).manifest.plan
        backends, products, fault, release = plan.backends, plan.products, plan.fault, plan.docs
    else:
        backends, products, fault = _backends(options), _products(options), _fault(options)
        release = _named_docs(options) or "baseline"
    product = products[0] if len(products) == 1 else None
    return Request(backends, BackendOptions(product, release, devices, options.timeout_per_case, fault))


def _runs_a_workload(options: Namespace) -> bool:
    if not options.cases:
        return False
    from aclnn_cts.cases.files.load import holds_workload

    return any(map(holds_workload, options.cases))


def _choose_products(options: Namespace, host: Host, notices: list[str]) -> tuple[str, ...]:
    asked, device = _products(options), host.device
    if device is None or device.product is None:
        if not asked and _runs_a_workload(options):
            notices.append(f"A workload does not name its card: taking {DEFAULT_PRODUCT}. Choose with --product.")
            return (DEFAULT_PRODUCT,)
        return asked or PRODUCTS
    if asked not in ((), (device.product,)):
        raise InputError(f"the device's product is {device.product}, but --product asks for {', '.join(asked)}")
    return (device.product,)


def _choose_docs(options: Namespace, host: Host, notices: list[str]) -> str:
    if options.docs:
        return _named_docs(options)
    version = next((each.version for each in host.environments.values() if each.has_statuses), "")
    nearest = nearest_release(version, bundled_releases())
    if nearest and nearest != version:
        notices.append(
            f"No specs are bundled for CANN {version}: using {nearest}. Point --docs at that release's pages."
        )
    return nearest or (bundled_releases()[-1] if _runs_a_workload(options) else "baseline")


def _calls(
    options: Namespace, plan: Plan, documents: Documents, notices: list[str], problems: list[str]
) -> tuple[list[Case], Workload | None]:
    if not options.cases:
        return sample_cases(documents.specs), None
    from aclnn_cts.cases.files.load import load_cases

    loaded = load_cases(options.cases, documents, traits_of, options.max_case_size, plan.seed, plan.products)
    if not loaded.cases:
        gaps = left_out_lines(loaded.workload) if loaded.workload else []
        raise InputError("\n".join([*loaded.problems[:20], *gaps, f"no case to run in {', '.join(options.cases)}"]))
    notices += loaded.notices
    problems += loaded.problems
    return loaded.cases, loaded.workload


def _each_case(schedule: Schedule, items: list[Item], keyword: str) -> list[Item]:
    """pytest makes items slowly, so those that a plain `-k a and b` is sure to drop are never made."""
    words = keyword.lower().split(" and ") if re.fullmatch(r"[^\s()]+( and [^\s()]+)*", keyword) else []
    words = [word for word in words if word not in "aclnn_cts cases test_conformance.py test_conforms["]
    split = (
        item._replace(case=case_id) if item.dtype != SYMBOLS else item
        for item in items
        for case_id in ([""] if item.dtype == SYMBOLS else schedule.case_ids(item))
    )
    return [item for item in split if all(word in f"test_conforms[{item_name(item)}]".lower() for word in words)]


def _known_content(known_texts: dict[str, str]) -> str:
    files = (user_file(name, text) for name, text in known_texts.items())
    return fingerprint((each.deviations, each.profiles, each.names, each.when) for each in files)


def _contents(plan: Plan, documents: Documents, calls: list[Case], known_texts: dict[str, str]) -> dict[str, str]:
    """Shards keep only their own part of these, so `merge` could not compare them."""
    specs = [replace(spec, page="", release="") for spec in documents.specs.values()]
    contents = {"docs": fingerprint([*specs, *documents.documented.items()])}
    if plan.case_files:
        contents["--cases"] = fingerprint(map(to_call, calls))
    if known_texts:
        contents["--known"] = _known_content(known_texts)
    return contents


def _plan(options: Namespace, host: Host, ops: tuple[str, ...], notices: list[str]) -> Plan:
    precision = (options.precision or "vendor").lower()
    if precision not in PRECISIONS:
        raise InputError(f"unknown --precision {options.precision!r}: choose from {', '.join(PRECISIONS)}")
    return Plan(
        backends=tuple(host.environments),
        products=_choose_products(options, host, notices),
        docs=_choose_docs(options, host, notices),
        level=options.level or "standard",
        seed=options.seed or 0,
        ops=ops,
        case_globs=tuple(dict.fromkeys(options.case or ())),
        case_files=tuple(options.cases or ()),
        shard=options.shard,
        precision=precision,
        use_known=not options.no_known,
        known_files=tuple(options.known or ()),
        hazardous=options.hazardous,
        include_unsupported=options.include_unsupported,
        timeout=options.timeout_per_case,
        fault=_fault(options),
        rerun=not getattr(options, "no_rerun", False),
        max_case_size=options.max_case_size,
        time=getattr(options, "time", False),
    )


def _unreached(plan: Plan, documents: Documents) -> list[str]:
    """The entry points that the plan would have enumerated, or --op names, and that no shard explores."""
    assert plan.explore is not None
    shards = plan.shard[1] if plan.shard else 1
    whole = replace(plan, shard=None, explore=replace(plan.explore, turns=plan.explore.turns * shards))
    supported = documents.supported_products()
    asked = {
        api
        for api, products in supported.items()
        if matches_op(api, plan.ops)
        and (plan.ops or (api in documents.specs and traits_of(api) and set(products) & set(plan.products)))
    }
    return sorted(asked - {item.api for item in explored_items(whole, documents)})


def _exploring(options: Namespace, plan: Plan, documents: Documents, notices: list[str]) -> tuple[Plan, list[Item]]:
    others = {
        "--case": options.case,
        "--cases": options.cases,
        "--level": options.level,
        "--each-case": options.each_case,
        "--time": plan.time,
    }
    if given := [flag for flag, value in others.items() if value]:
        raise InputError(f"--explore draws its own cases: leave out {', '.join(given)}")
    if plan.shard and options.seed is None:
        raise InputError("--explore with --shard needs one --seed for all shards, or they could not be merged")
    # Without a seed of the user's, each night must draw other calls.
    plan = replace(plan, seed=randrange(10**9) if options.seed is None else options.seed)
    workers = getattr(options, "numprocesses", None) or len(getattr(options, "tx", None) or [1])
    explore = exploration(plan, documents, options.explore, workers)
    plan = replace(plan, explore=explore)
    if not (items := explored_items(plan, documents)):
        raise InputError("--explore needs a backend besides numpy, and an entry point that supports the product")
    notices.append(f"Random calls are drawn for about {options.explore:g} minutes, with --seed {plan.seed}.")
    if unreached := _unreached(plan, documents):
        notices.append(f"Not explored, for lack of time or of a valid call on these products: {some_of(unreached)}.")
    return replace(plan, explore=replace(explore, unreached=len(unreached))), items


def new_briefing(options: Namespace, host: Host) -> Briefing:
    if options.devices and host.device is None:
        raise InputError("--devices needs a backend with devices, such as npu")
    notices, places = [*host.notices, *getattr(options, "overridden", ())], op_patterns(options.op or ())
    plan = _plan(options, host, tuple(places), notices)
    documents = with_extensions(load_documents(plan.docs), plan.ops)
    problems = broken_pages(documents, plan.ops)
    notices += [notice for notice in documents.notices if notice not in problems]
    calls, workload = _calls(options, plan, documents, notices, problems)
    known_texts = read_known(plan.known_files)
    deviations = {}
    for environment in host.environments.values():
        known = deviations_for(environment, known_texts, plan.use_known)
        notices += known.notices
        for rule, origin, file in known.entries:
            deviations[rule.id] = DeviationRecord(rule.id, rule.reason, origin, rule.evidence, rule.ticket, file)
    notices += idle_deviations(known_texts, documents)
    if plan.known_files and not plan.use_known:
        notices.append(f"--no-known sets {', '.join(plan.known_files)} aside too.")
    schedule, items = checked_schedule(plan, documents, calls, places, notices)
    plan, items = schedule.plan, schedule.in_running_order(items)
    if getattr(options, "explore", None):
        plan, items = _exploring(options, plan, documents, notices)
    if options.each_case:
        items = _each_case(schedule, items, getattr(options, "keyword", ""))
    used, contents = {item.api for item in items}, _contents(plan, documents, calls, known_texts)
    documents = replace(
        documents,
        specs={api: spec for api, spec in documents.specs.items() if api in used},
        documented={api: " ".join(products) for api, products in documents.supported_products().items()},
    )
    if later := used.intersection(documents.later):
        notices.append(
            f"The pages of {some_of(sorted(later))} are later than CANN {bundled_releases()[-1]}: where a library lacks"
            " one, it is unsupported, not missing."
        )
    notes = tuple(dict.fromkeys(notices))
    manifest = Manifest(
        FORMAT_VERSION,
        host.suite,
        now(),
        plan,
        host.environments,
        host.facts,
        tuple(deviations.values()),
        notes,
        tuple(problems),
        contents=contents,
        workload=workload,
        entry_points={
            api: EntryPoint(operator.depth, operator.traits.family.name)
            for api in sorted(used)
            if (operator := operators.operator_for(api))
        },
    )
    return Briefing(manifest, documents, [case for case in calls if case.api in used], known_texts, items)


def resumed_briefing(run: Run, host: Host) -> Briefing:
    """Its items are all that were planned; the controller drops the finished ones."""
    manifest = run.manifest
    if reason := disagreement(manifest.environments, manifest.suite, host):
        raise InputError(f"{run.folder} cannot be resumed on this machine: {reason}")
    # What stopped the run is over, or will be met again. Bad rows of case files stay.
    stoppages = manifest.stoppages
    if stoppages is None:  # the first release marked them by their words alone
        stoppages = tuple(problem for problem in manifest.problems if problem.startswith(UNFINISHED))
    lasting = tuple(problem for problem in manifest.problems if problem not in stoppages)
    manifest = replace(manifest, finished=None, problems=lasting, stoppages=())
    known_texts = read_known(manifest.plan.known_files)
    if (stored := manifest.contents.get("--known")) and stored != _known_content(known_texts):
        raise InputError(f"{run.folder} cannot be resumed: its --known files have changed since it began")
    return Briefing(manifest, run.documents, run.calls, known_texts, run.items)
