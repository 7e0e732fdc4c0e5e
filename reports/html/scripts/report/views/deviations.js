// What the known deviations predict, and what bore them out.

import { h } from "../../shared/dom.js";
import { getOrAdd, groupBy, sortedBy, unique } from "../../shared/lists.js";
import { nothing, paged, section, table } from "../../shared/parts.js";
import { number, t } from "../../shared/words.js";
import { countsBy, report, total } from "../data.js";
import { apiLink } from "../pieces.js";
import { narrowed, selection, standingOf, termsOf } from "../selection.js";

// Those that want someone's attention first: the words, the tone, the order.
const STANDINGS = {
  different: ["fails differently", "失败方式不同", "bad", 0],
  fixed: ["fixed", "已修复", "good", 1],
  matched: ["excused", "已豁免", "known", 3],
};
const [OWN_AND_IDLE, BUNDLED_AND_IDLE] = [2, 4];
const idsOf = ({ variant }) => [...variant.known, ...variant.unmet];
const isMet = ({ variant }) => variant.known.length + variant.unmet.length > 0;

// One that no result met is listed unless the address asks for more than words that it has.
function idle(run) {
  const met = new Set(report.totals.filter((fact) => fact.lane.run === run && isMet(fact)).flatMap(idsOf));
  const terms = termsOf(selection());
  const asked = ({ id, reason, ticket }) =>
    terms.every(
      ([name, [value]]) =>
        ["name", "text"].includes(name) && `${id} ${reason} ${ticket ?? ""}`.toLowerCase().includes(value),
    );
  const unmet = [...run.deviations.values()].filter((each) => !met.has(each.id) && asked(each));
  return unmet.map((each) => ({
    ...each,
    run,
    facts: [],
    order: each.origin === "user" ? OWN_AND_IDLE : BUNDLED_AND_IDLE,
  }));
}

function selectedDeviations(facts) {
  const met = new Map();
  for (const fact of facts.filter(isMet)) {
    const { run } = fact.lane;
    for (const id of idsOf(fact)) {
      const deviation = getOrAdd(met, `${run.number} ${id}`, () => ({
        id,
        ...run.deviations.get(id),
        run,
        facts: [],
        order: Infinity,
      }));
      deviation.facts.push(fact);
      deviation.order = Math.min(deviation.order, STANDINGS[standingOf(fact, id)][3]);
    }
  }
  const largestFirst = sortedBy(met.values(), (each) => -total(each.facts));
  return sortedBy([...largestFirst, ...report.runs.flatMap(idle)], (each) => each.order);
}

function standingMarks({ id, run, facts }) {
  if (!facts.length) return h("span.mark.wide", t("matches nothing", "无匹配"));
  const byStanding = groupBy(facts, (fact) => standingOf(fact, id));
  return Object.entries(STANDINGS).map(([standing, [en, zh, tone]]) => {
    const to = narrowed("cases", { run: run.number, deviation: id, standing });
    const count = total(byStanding.get(standing) ?? []);
    return count > 0 && h("div", h(`a.mark.wide.${tone}`, { href: to }, `${number(count)} ${t(en, zh)}`));
  });
}

const ticketLink = (ticket) =>
  /^https?:\/\//i.test(ticket ?? "") ? h("a", { href: ticket, rel: "noreferrer" }, ticket) : ticket;

function deviationTable(deviations) {
  const rows = deviations.map((each) => {
    const apis = unique(each.facts.map((fact) => fact.api)).sort();
    return [
      standingMarks(each),
      [h("code", each.id), h("div.soft", [each.origin, each.evidence, each.file].filter(Boolean).join(", "))],
      h("td.wide", each.reason, h("div", ticketLink(each.ticket))),
      [apis.slice(0, 3).map((api) => h("div", apiLink(api))), apis.length > 3 && `+${apis.length - 3}`],
    ];
  });
  return table(
    [t("In this run", "本次运行"), t("Deviation", "偏差"), t("Reason", "原因"), t("Entry points", "接口")],
    rows,
    ".deviations",
  );
}

export function deviationNews(facts) {
  const news = selectedDeviations(facts).filter((each) => each.order <= OWN_AND_IDLE);
  const all = h("a", { href: narrowed("deviations") }, t(`${news.length} in all`, `共 ${news.length} 条`));
  return (
    news.length > 0 &&
    section(t("Known deviations to review", "需复核的已知偏差"), all, deviationTable(news.slice(0, 3)))
  );
}

export function deviationsView({ facts }) {
  const deviations = selectedDeviations(facts);
  const aside = t(
    "A case that behaves exactly as one predicts does not fail the gate",
    "行为与预测完全一致的用例不影响门禁",
  );
  const shares = [...groupBy(facts, (fact) => fact.lane)].map(([{ name }, ofLane]) => {
    const { known = 0, pass = 0 } = countsBy("outcome", ofLane);
    const [excused, all] = [known, known + pass].map(number);
    const text = t(
      `${name}: they excuse ${excused} of the ${all} cases that did not fail.`,
      `${name}：未失败的 ${all} 个用例中有 ${excused} 个由其豁免。`,
    );
    return known > 0 && h("p.excused", text);
  });
  const list = deviations.length ? paged("deviations", deviations, 50, deviationTable) : nothing();
  return section(t("Known deviations", "已知偏差"), aside, shares, list);
}
