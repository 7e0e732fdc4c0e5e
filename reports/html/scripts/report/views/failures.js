// Failures, grouped by likely cause.

import { h } from "../../shared/dom.js";
import { groupBy } from "../../shared/lists.js";
import { nothing, numeric, section, table, withCode } from "../../shared/parts.js";
import { mark } from "../../shared/states.js";
import { casesText, number, say, t } from "../../shared/words.js";
import { report, total } from "../data.js";
import { caseHref } from "../pieces.js";
import { narrowed } from "../selection.js";

function selectedGroups(facts) {
  const grouped = groupBy(
    facts.filter((fact) => fact.group >= 0),
    (fact) => `${fact.lane.run.number} ${fact.group}`,
  );
  const groups = [...grouped.values()].map((own) => {
    const { lane, group: at } = own[0];
    return { ...lane.run.groups[at], at, lane, selected: total(own) };
  });
  return groups.sort((a, b) => a.lane.run.number - b.lane.run.number || a.at - b.at);
}

function groupRow({ at, lane, title, symptom, cases, selected, passing, item, smallest }, full) {
  const whole = selected >= cases; // or else its smallest case may not be selected
  const api = report.entryPoints.has(item.api) ? item.api : "";
  const smallestLink = (text) => h("a", { href: caseHref({ ...item, api }, smallest.id) }, text);
  const count = whole
    ? casesText(selected)
    : t(`${number(selected)} of ${casesText(cases)}`, `${number(selected)} / ${casesText(cases)}`);
  const alike = passing > 0 && t(`${number(passing)} like them pass`, `另有 ${number(passing)} 个同类用例通过`);
  const example = full && whole && [h("div.id", smallestLink(smallest.id)), smallest.detail?.message];
  return [
    h("td.wide", h("span.soft", `${at + 1}. `), h("b", withCode(say(title))), example),
    [mark(smallest.outcome), " ", say(symptom)],
    lane.name,
    numeric([
      h("a", { href: narrowed("cases", { run: lane.run.number, group: at }) }, count),
      full && h("div.soft", alike),
    ]),
    h("td.nowrap", !full && whole && smallestLink(t("smallest case", "最小用例"))),
  ];
}

function groupTable(groups, full) {
  const cause = full ? t("Likely cause, and its smallest case", "可能原因及最小用例") : t("Likely cause", "可能原因");
  return table(
    [cause, t("Symptom", "现象"), t("Backend", "后端"), "", ""],
    groups.map((group) => groupRow(group, full)),
    ".groups",
  );
}

// Through which of torch_npu and the direct call the failures came.
function routes(groups) {
  const shown = report.runs.filter((run) => groups.some((group) => group.lane.run === run));
  return shown.flatMap((run) => run.routes ?? []).map((each) => h("p.route", say(each.words)));
}

export function largestGroups(facts) {
  const groups = selectedGroups(facts);
  const all = h("a", { href: narrowed("failures") }, t(`${groups.length} in all`, `共 ${groups.length} 组`));
  return (
    groups.length > 0 && section(t("Failure groups", "失败分组"), all, groupTable(groups.slice(0, 5)), routes(groups))
  );
}

export function failuresView({ facts }) {
  const groups = selectedGroups(facts);
  const aside = t(
    "Found by contrasting failing with passing cases: a lead, not a proof",
    "对比失败与通过的用例得出：是线索，不是定论",
  );
  const none =
    !report.runs.some((run) => run.groups.length) && t("No case that ran has failed.", "已运行的用例均未失败。");
  const unrun = total(facts.filter((fact) => fact.outcome === "not-run"));
  const text = t(`${casesText(unrun)} did not run`, `${casesText(unrun)}未运行`);
  return section(
    t("Failure groups", "失败分组"),
    aside,
    groups.length ? [groupTable(groups, true), routes(groups)] : nothing(none || undefined),
    unrun > 0 && h("p", mark("not-run", { text, to: narrowed("cases", { outcome: "not-run" }) })),
  );
}
