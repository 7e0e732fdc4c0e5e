// Each documented claim with the cases that test it, and the pairs that were never run.

import { route } from "../../shared/address.js";
import { h } from "../../shared/dom.js";
import { groupBy, own, sortedBy, sum, unique } from "../../shared/lists.js";
import { hint, nothing, numeric, numericHead, paged, section, shownOf, table } from "../../shared/parts.js";
import { number, say, t } from "../../shared/words.js";
import { claimsOf, openClaims, testedClaims } from "../claims.js";
import { part, report, SYMBOLS } from "../data.js";
import { apiLink, byEntryPoint } from "../pieces.js";
import { narrowed, selection, termsOf } from "../selection.js";

const TOPICS = {
  error: "错误条件",
  dtype: "类型",
  rank: "维度",
  format: "格式",
  contiguity: "连续性",
  determinism: "确定性",
  limit: "限制",
};
const ASPECTS = {
  dtype: (param, value) => t(`${param} is ${value}`, `${param} 为 ${value}`),
  layout: (param, value) => t(`${param} is ${value}`, `${param} 为 ${value} 布局`),
  format: (param, value) => t(`${param} is in ${value}`, `${param} 为 ${value} 格式`),
  shape: (param, value) => t(`${param} is ${value}`, `${param} 形状为 ${value}`),
  value: (param, value) => `${param} = ${value}`,
  alias: (param, value) => t(`${param} is the same tensor as ${value}`, `${param} 与 ${value} 为同一张量`),
  data: (_, value) => t(`the data is ${value}`, `数据为 ${value}`),
};
const LISTED_AT_ONCE = 50;

// Whether the address takes each entry point and product whole. Only then can a claim be called untested.
const takesAllCases = () =>
  termsOf(selection()).every(([name]) => ["api", "name", "family", "product", "run"].includes(name));

function selectedColumns() {
  const terms = termsOf(selection());
  const allows = (wanted, value) => terms.every(([name, values]) => name !== wanted || values.includes(value));
  return report.runs
    .filter((run) => allows("run", String(run.number)))
    .flatMap((run) =>
      run.plan.products.filter((product) => allows("product", product)).map((product) => ({ run, product })),
    );
}

// A case counts once, on however many backends it is selected.
async function selectedClaims(facts, { casesAt }) {
  const columns = selectedColumns();
  const claims = claimsOf(facts[0].api, columns);
  if (takesAllCases()) return claims.map((claim) => ({ ...claim, tested: !claim.cases.includes(0) }));
  const byKey = new Map(claims.map((claim) => [claim.key, claim.cases]));
  for (const claim of claims) claim.cases.forEach((count, at) => count && (claim.cases[at] = 0));
  for (const place of unique(facts.map((fact) => fact.place))) {
    for (const entry of await casesAt(place)) {
      for (const [run, results] of groupBy(entry.chosen, (result) => result.fact.lane.run)) {
        const at = columns.findIndex((column) => column.run === run && column.product === place.product);
        const keys = unique(results.flatMap((result) => testedClaims(entry, result.fact)));
        for (const counts of keys.map((key) => byKey.get(key))) if (Number.isInteger(counts?.[at])) counts[at] += 1;
      }
    }
  }
  return claims.map((claim) => ({ ...claim, tested: claim.cases.some(Boolean) }));
}

const isTested = (claim) => claim.tested;

function coverageText(claims) {
  const [all, tested] = [claims.length, claims.filter(isTested).length];
  return takesAllCases()
    ? t(
        `${number(all)} claims, ${number(all - tested)} untested on some product`,
        `${number(all)} 条声明，${number(all - tested)} 条在部分产品上未测试`,
      )
    : t(
        `the selected cases test ${number(tested)} of ${number(all)} claims`,
        `所选用例测试了 ${number(all)} 条声明中的 ${number(tested)} 条`,
      );
}

function claimTable(api, claims) {
  const [columns, whole] = [selectedColumns(), takesAllCases()];
  const used = [...columns.keys()].filter((at) => claims.some((claim) => claim.cases[at] !== null));
  function count({ key, cases }, at) {
    const to = narrowed("cases", { api, product: columns[at].product, run: columns[at].run.number, claim: key });
    if (cases[at] === 0) return whole && h("span.mark.known.wide.untested", t("untested", "未测试"));
    return cases[at] && h("a", { href: to }, number(cases[at]));
  }
  const rows = sortedBy(whole ? claims : claims.filter(isTested), isTested).map((claim) => [
    h("td.prose", say(claim.words), " ", h("span.soft", claim.source)),
    t(claim.topic, TOPICS[claim.topic]),
    ...used.map((at) => numeric(count(claim, at))),
  ]);
  const names = used.map((at) => [columns[at].product, report.runs.length > 1 && ` (${columns[at].run.number + 1})`]);
  const none = claims.length ? undefined : t("Its page supports none of these products.", "文档未声明支持这些产品。");
  return rows.length
    ? table([t("Claim", "声明"), t("Topic", "主题"), ...names.map(numericHead)], rows, ".grid.claims")
    : nothing(none);
}

function pairsSection(run, [met, missed, aspects, examples] = [0, 0, [], []]) {
  const words = (at) => ASPECTS[aspects[at][0]](...aspects[at].slice(1));
  const rows = [...groupBy(examples, ([first]) => first)].map(([first, alike]) => [
    h("td.nowrap", words(first)),
    h("td.wide", alike.map(([, second]) => words(second)).join("; ")),
  ]);
  const aside = t(
    `${number(missed)} of ${number(met + missed)}`,
    `${number(met + missed)} 个组合中的 ${number(missed)} 个`,
  );
  const how = hint(
    "Each of the two was judged in some valid call, on some product and backend, but never both in one. The page may forbid some pairs, and a backend may lack others.",
    "两者各自在某个合法调用中被判定过，但从未同时出现。部分组合可能是文档禁止的，或后端不支持的。",
  );
  const cut =
    missed > examples.length && hint(`The first ${examples.length} are listed.`, `仅列出前 ${examples.length} 个。`);
  const title = [t("Pairs never run", "从未运行的组合"), report.runs.length > 1 && ` (${run.name})`];
  const list = paged(`pairs${run.number}`, rows, 12, (some) =>
    table([t("Where", "条件"), t("Never with", "从未同时出现")], some, ".pairs"),
  );
  return missed > 0 && section(title, aside, how, list, cut);
}

// Of one entry point.
export async function coverageSections(title, selected) {
  const [pairs] = await Promise.all([part("pairs"), openClaims()]);
  const [{ api }, claims] = [selected.facts[0], await selectedClaims(selected.facts, selected)];
  return [
    section(title, coverageText(claims), claimTable(api, claims)),
    takesAllCases() && report.runs.map((run) => pairsSection(run, own(pairs[run.number], api))),
  ];
}

function summaryRow([api, claims], pairs) {
  const [whole, to] = [takesAllCases(), narrowed("coverage", { api })];
  const share = (done, all) =>
    numeric(
      all > 0 &&
        h(`span.mark.wide${whole ? (done < all ? ".known" : ".good") : ""}`, `${number(done)} / ${number(all)}`),
    );
  const byTopic = groupBy(claims, (claim) => claim.topic);
  const [met, missed] = [0, 1].map((at) => sum(pairs.map((ofRun) => own(ofRun, api)?.[at] ?? 0)));
  const example = claims.find((claim) => isTested(claim) !== whole);
  return [
    h("a", { href: to }, api),
    ...Object.keys(TOPICS)
      .map((topic) => byTopic.get(topic) ?? [])
      .map((some) => share(some.filter(isTested).length, some.length)),
    share(met, whole ? met + missed : 0),
    h("td.soft.prose", example && say(example.words)),
  ];
}

export async function coverageView(selected) {
  const groups = byEntryPoint(selected.facts.filter((fact) => fact.dtype !== SYMBOLS));
  if (!groups.length) return h("section", nothing());
  if (route.api) return coverageSections(apiLink(route.api), selected);
  const [pairs] = await Promise.all([part("pairs"), openClaims()]);
  // Counting from single cases is slow, so it is done only for the rows that are shown.
  const [whole, rows] = [takesAllCases(), []];
  for (const [api, facts] of whole ? groups : groups.slice(0, shownOf("apis", LISTED_AT_ONCE))) {
    rows.push([api, await selectedClaims(facts, selected)]);
  }
  const heads = [
    t("Entry point", "接口"),
    ...Object.entries(TOPICS).map((words) => numericHead(say(words))),
    numericHead(t("pairs", "两两组合")),
    whole ? t("Untested, for example", "未测试示例") : t("Tested, for example", "已测试示例"),
  ];
  const how = whole
    ? hint(
        "Tested / documented. A claim is tested when a case was judged against it, pass or fail, on some backend on every product that it holds for.",
        "已测试 / 文档声明数。在声明它的每个产品上都有用例在某个后端被判定（无论通过与否），才算已测试。",
      )
    : hint("Tested by a selected case / documented.", "所选用例测试到的声明数 / 文档声明数。");
  const draw = (some) =>
    table(
      heads,
      some.map((row) => summaryRow(row, pairs)),
      ".grid.coverage",
    );
  const aside = rows.length === groups.length && coverageText(rows.flatMap(([, claims]) => claims));
  return section(t("Coverage", "覆盖"), aside, how, paged("apis", rows, LISTED_AT_ONCE, draw, groups.length));
}
