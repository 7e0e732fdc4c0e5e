// The first page: the verdict, what it rests on, what went wrong, then the families.

import { h } from "../../shared/dom.js";
import { groupBy } from "../../shared/lists.js";
import { evidenceNote, numeric, paged, section, table, verdictBox } from "../../shared/parts.js";
import { casesText, passOrFail, say, t } from "../../shared/words.js";
import { laneOf, report, total } from "../data.js";
import { abridgedNote, apiLink } from "../pieces.js";
import { narrowed, selection, termsOf } from "../selection.js";
import { deviationNews } from "./deviations.js";
import { largestGroups } from "./failures.js";
import { families } from "./families.js";
import { grounds } from "./grounds.js";

function planFacts({ plan, manifest }) {
  const only = [...(plan.ops ?? []), ...(plan.case_globs ?? [])];
  const facts = [
    [t("documents", "文档"), plan.docs],
    [t("products", "产品"), plan.products.join(" ")],
    plan.explore
      ? [t("minutes explored", "随机探索分钟数"), plan.explore.minutes]
      : [t("level", "级别"), plan.level ?? "standard"],
    [t("precision", "精度标准"), plan.precision ?? "vendor"],
    [t("seed", "种子"), plan.seed],
    [t("only", "仅限"), only.length > 4 ? `${only.slice(0, 3).join(" ")} +${only.length - 3}` : only.join(" ")],
    [t("case files", "用例文件"), plan.case_files?.join(" ")],
    [t("injected fault", "注入故障"), plan.fault],
    [t("known deviations", "已知偏差"), plan.use_known === false && t("not applied", "未启用")],
    [t("started", "开始"), `${manifest.started.slice(0, 16).replace("T", " ")} UTC`],
  ];
  const given = facts.filter(([, value]) => value);
  return h(
    "p.facts",
    given.map(([name, value]) => h("span", { title: value }, h("span.soft", name), " ", String(value))),
  );
}

function verdict(run) {
  const name = report.runs.length > 1 && h("p", h("b", `${run.number + 1}: ${run.name}`));
  const notices = paged(`notices${run.number}`, run.manifest.notices, 3, (some) =>
    some.map((each) => h("p.small.soft", each)),
  );
  const rest = [name, evidenceNote(run.evidence), planFacts(run), notices, abridgedNote(run)];
  return verdictBox(`reasons${run.number}`, run.passed, passOrFail(run.passed), say(run.scope), run.reasons, ...rest);
}

function warnings(facts) {
  const warned = facts.filter((fact) => fact.variant.kind === "digits-lost");
  const groups = [...groupBy(warned, (fact) => `${fact.api} ${fact.lane.number}`).values()];
  const row = (own) => {
    const { api, lane } = own[0];
    const to = narrowed("cases", { api, lane: lane.number, kind: "digits-lost" });
    return [apiLink(api), lane.name, numeric(h("a", { href: to }, casesText(total(own))))];
  };
  const aside = t(
    "Small results lose their digits, as the page's own formula does step by step. This does not fail the run",
    "小数值结果丢失有效位，按文档公式逐步计算也会如此。不影响门禁",
  );
  const list = paged(
    "warnings",
    groups.sort((a, b) => total(b) - total(a)),
    5,
    (some) => table([], some.map(row), ".warnings"),
  );
  return groups.length > 0 && section(t("Warnings", "警告"), aside, list);
}

function gaps(run) {
  const rows = Object.entries(run.workload?.gaps ?? {}).flatMap(([backend, own]) =>
    own.map(([name, reason, count, share]) => [
      numeric(share),
      report.entryPoints.has(name) ? apiLink(name) : name,
      numeric(`× ${count}`),
      laneOf(run, backend).name,
      h("td.wide", reason),
    ]),
  );
  const heads = [
    t("Device time", "设备耗时"),
    t("Kernel", "算子"),
    t("Calls", "次数"),
    t("Backend", "后端"),
    t("Why", "原因"),
  ];
  const aside = t("Of the model's calls, the costliest first", "模型的调用，按耗时排序");
  const list = paged(`gaps${run.number}`, rows, 5, (some) => table(heads, some, ".gaps"));
  return rows.length > 0 && section(t("Not judged", "未判定"), aside, list);
}

// The verdict is always the whole run's. What it rests on makes way for a selection.
export function overviewView({ facts }) {
  const whole = !termsOf(selection()).length;
  return [
    report.runs.map((run) => [verdict(run), whole && grounds(run)]),
    largestGroups(facts),
    whole && report.runs.map(gaps),
    families(facts),
    warnings(facts),
    deviationNews(facts),
  ];
}
