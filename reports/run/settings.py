"""The settings and environment of a run as plain pairs, for telling runs apart."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.reports.run.records import Manifest
from aclnn_cts.reports.text import Words

# The settings that decide which cases run.
SELECTION = (
    "level",
    "--explore",
    "--op",
    "--case",
    "--cases",
    "--cases content",
    "pytest filters",
    "shard",
    "--hazardous",
    "--include-unsupported",
    "suite",
)
_WARNINGS = {
    "seed": Words("the inputs differ, so outputs and accuracy are not compared", "输入数据不同，不比较输出与精度"),
    "precision": Words("the runs gate on different standards", "两次运行的精度标准不同"),
    "backends": Words("only results of the same backend are paired", "只比较同一后端的结果"),
    "products": Words("only results on the same product are paired", "只比较同一产品的结果"),
    "--no-known": Words("only one run applied known deviations", "只有一次运行启用了已知偏差"),
    "--cases content": Words("files of the same name hold different cases", "同名文件中的用例不同"),
    "suite": Words("cases and expectations may differ with the suite", "用例与期望可能随套件版本不同"),
}
_CONTENT = " content"
_OTHER_CASES = Words("the runs select different cases", "两次运行选择的用例不同")


class Difference(NamedTuple):
    name: str
    old: str
    new: str

    @property
    def warning(self) -> Words | None:
        """Why it keeps the runs from being comparable, if it does."""
        why = _WARNINGS.get(self.name, _OTHER_CASES if self.name in SELECTION else None)
        fact = f"{self.name}: {self.old or '-'} → {self.new or '-'}"
        return why and Words(f"{fact}; {why.en}", f"{fact}；{why.zh}")


def fingerprint(parts: Iterable[object]) -> str:
    """Of what was read from files, so that how they were saved, and in which order, does not matter."""
    return blake2b(b"\n".join(sorted(map(msgspec.json.encode, parts))), digest_size=8).hexdigest()


def plan_settings(manifest: Manifest) -> dict[str, str]:
    """Files go by their names, since each machine has its own paths."""
    plan = manifest.plan
    return {
        "suite": manifest.suite,
        "backends": ",".join(sorted(plan.backends)),
        "products": ",".join(sorted(plan.products)),
        "docs": PurePath(plan.docs).name,
        "level": plan.level,
        "--explore": f"{plan.explore.minutes:g}" if plan.explore else "",
        "seed": str(plan.seed),
        "precision": plan.precision,
        "--op": " ".join(sorted(plan.ops)),
        "--case": " ".join(sorted(plan.case_globs)),
        "--cases": " ".join(sorted(PurePath(path).name for path in plan.case_files)),
        "--known": " ".join(sorted(PurePath(path).name for path in plan.known_files)),
        "pytest filters": plan.deselection,
        "shard": "/".join(map(str, plan.shard or ())),
        "--no-known": "given" * (not plan.use_known),
        "--time": "given" * plan.time,
        "--hazardous": "given" * plan.hazardous,
        "--include-unsupported": "given" * plan.include_unsupported,
        "--standin-fault": plan.fault or "",
        **{name + _CONTENT: content for name, content in manifest.contents.items()},
    }


def settings(manifest: Manifest) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for backend, environment in manifest.environments.items():
        own = {"version": environment.version, "saturates on": " ".join(environment.saturating), **environment.facts}
        own["hardware"] = "yes" * environment.hardware
        own["devices"] = " ".join(f"{card.physical}{' (faulty)' * bool(card.problem)}" for card in environment.devices)
        pairs |= {f"{backend} {name}": value for name, value in own.items()}
    return pairs | plan_settings(manifest) | {f"host {name}": value for name, value in manifest.host.items()}


def differences(old: dict[str, str], new: dict[str, str]) -> list[Difference]:
    pairs = [Difference(name, old.get(name, ""), new.get(name, "")) for name in old | new]
    differing = {pair.name: pair for pair in pairs if pair.old != pair.new}
    # The first release stored no contents, and files of other names are told of already.
    return [
        pair
        for name, pair in differing.items()
        if not name.endswith(_CONTENT) or (pair.old and pair.new and name.removesuffix(_CONTENT) not in differing)
    ]


def claims_of(spec: Spec | None) -> object:
    """What a spec claims, without where it is written."""
    if spec is None:
        return None
    params = [(p.name, p.dtypes, p.rank, p.formats, p.strided, p.empty, p.optional) for p in spec.params]
    rules = {(rule.when, rule.status, rule.products) for rule in spec.rules}
    promotions = {(each.params, each.table, each.products) for each in spec.promotions}
    return spec.products, params, rules, promotions, {limit.when for limit in spec.limits}, spec.deterministic
