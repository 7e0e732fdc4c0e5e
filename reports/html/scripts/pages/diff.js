// Two runs compared: adopt or hold, why, and every kind of change.

import { route } from "../shared/address.js";
import { unpack } from "../shared/blocks.js";
import { h, link } from "../shared/dom.js";
import { start } from "../shared/frame.js";
import { sum } from "../shared/lists.js";
import {
  definitions,
  detailBlocks,
  disclosure,
  evidenceNote,
  nothing,
  numeric,
  paged,
  section,
  table,
  verdictBox,
  withCode,
} from "../shared/parts.js";
import { isFailing, mark } from "../shared/states.js";
import { casesText, number, say, t } from "../shared/words.js";
import {
  caseHeading,
  caseLink,
  caseLinks,
  isCase,
  isFound,
  nextSteps,
  reportLink,
  runsHeader,
  unknownCase,
} from "../runs/pieces.js";
import { speedSection, speedTable } from "../runs/speed.js";

const diff = await unpack("index");
const [oldRun, newRun] = diff.runs;
const regressionMark = (holds) => (holds ? mark("fail", { title: t("regression", "回归") }) : mark());

function groupRow({ title, symptom, backend, cases, item, smallest }) {
  return [
    h("td.wide", h("b", withCode(say(title))), h("div", caseLink(backend, item.product, smallest.id))),
    [mark(smallest.outcome), " ", say(symptom)],
    backend,
    numeric(casesText(cases)),
  ];
}

function changeRow(category, { at, api, backend, regression, waiver, products, dtypes, transition, count, cases }) {
  const rest = withCode(t(": see `diff --json`", "，见 `diff --json`"));
  const list =
    count === 1
      ? caseLinks(backend, cases, count)
      : disclosure(`${category}${at}`, casesText(count), () => caseLinks(backend, cases, count, rest));
  return [
    h(
      "td",
      regressionMark(regression),
      " ",
      h("b", api),
      waiver && h("span.soft", { title: waiver }, t(" waived", " 已豁免")),
    ),
    `${backend} ${products.join(" ")}`,
    h(
      "td",
      { title: dtypes.join(" ") },
      dtypes.length > 3 ? `${dtypes.slice(0, 2).join(" ")} +${dtypes.length - 2}` : dtypes.join(" "),
    ),
    [h("code", transition[0]), " → ", h("code", transition[1])],
    h("td.third", list),
  ];
}

function categorySection({ name, words, count, omitted, rows }) {
  const heads = [
    t("Entry point", "接口"),
    t("Backend, products", "后端、产品"),
    t("Dtypes", "类型"),
    t("Old → new", "旧 → 新"),
    "",
  ];
  const cut = t(
    `Abridged by ${number(omitted)} rows: see \`diff --json\`.`,
    `已删节 ${number(omitted)} 行，见 \`diff --json\`。`,
  );
  const list = paged(name, rows, route.view ? 200 : 10, (some) =>
    table(
      heads,
      some.map((row) => changeRow(name, row)),
      ".changes",
    ),
  );
  return section(
    link(name, { q: route.q }, say(words)),
    casesText(count),
    omitted > 0 && h("p.note", withCode(cut)),
    rows.length ? list : nothing(),
  );
}

function selectedCategories() {
  return diff.categories.map(([name, words, count, rowCount, all]) => {
    const numbered = all.map((row, at) => ({ ...row, at }));
    const rows = numbered.filter((row) =>
      isFound(words, row.api, row.backend, row.products, row.dtypes, row.transition, row.cases),
    );
    return {
      name,
      words,
      rows,
      count: route.q ? sum(rows.map((row) => row.count)) : count,
      omitted: rowCount - all.length,
    };
  });
}

function verdict() {
  const note = (label) => (words) => h("p.note", h("b", label), say(words));
  const waivers = (stale) => diff.waivers.filter((each) => each[0] === stale).map(([, words]) => words);
  const names = diff.runs.map((run, at) => [at > 0 && " → ", reportLink(run, run.name) || run.name]);
  return verdictBox(
    "reasons",
    diff.good,
    say(diff.heading),
    names,
    diff.reasons,
    h("p.soft", diff.scope.map(say).join(" ")),
    diff.warnings.map(note(t("Not comparable: ", "不可比："))),
    diff.cautions.map(note(t("Warning: ", "警告："))),
    waivers(true).map(note(t("Stale waiver: ", "失效的豁免："))),
    waivers(false).map(note(t("Waived: ", "已豁免："))),
    evidenceNote(diff.evidence),
  );
}

function summary(categories) {
  const groups = diff.groups.filter((each) =>
    isFound(each.title, each.symptom, each.apis, each.backend, each.item.product, each.smallest.id),
  );
  const heads = [
    t("Likely cause, and its smallest case", "可能原因及最小用例"),
    t("Symptom", "现象"),
    t("Backend", "后端"),
    "",
  ];
  const counts = categories
    .filter(({ count }) => count)
    .map(({ name, words, count, rows }) => [
      [regressionMark(rows.some((row) => row.regression)), " ", link(name, { q: route.q }, say(words))],
      numeric(count),
    ]);
  const none = categories.filter(({ count }) => !count).map(({ words }) => say(words));
  const differences = diff.differences.map((row) => row.map((text) => h("span.id", text || "–")));
  const environment = differences.length
    ? table(["", t("Old", "旧"), t("New", "新")], differences)
    : nothing(t("Nothing differs.", "没有差异。"));
  const paired = t(`${number(diff.paired)} cases paired`, `配对 ${number(diff.paired)} 个用例`);
  return [
    groups.length > 0 &&
      section(t("Regressions by likely cause", "回归的可能原因"), "", table(heads, groups.map(groupRow), ".groups")),
    speedSection(diff.timing),
    h(
      "div.columns",
      section(
        t("Changes", "变化"),
        paired,
        table([], counts, ".counts"),
        h("p.small.soft", t("None: ", "无："), none.join(t("; ", "；"))),
      ),
      section(t("What differs between the environments", "环境差异"), "", environment),
    ),
  ];
}

function caseView() {
  const changes = diff.categories.flatMap(([, words, , , rows]) =>
    rows.filter((row) => row.cases.some((each) => isCase(row.backend, ...each))).map((row) => ({ ...row, words })),
  );
  const group = diff.groups.find(({ backend, item, smallest }) => isCase(backend, item.product, smallest.id));
  const timed = diff.timing.cases.filter(({ backend, product, id }) => isCase(backend, product, id));
  const api = (changes[0] ?? timed[0] ?? group?.item)?.api;
  if (!api) return unknownCase();
  const states = changes[0]?.transition ?? [];
  const told = changes.map(({ words, regression, transition, waiver }) => [
    h("h3", regression && [regressionMark(true), " "], say(words)),
    definitions([
      [oldRun.name, h("code", transition[0])],
      [newRun.name, h("code", transition[1])],
      [t("Waived", "已豁免"), waiver],
    ]),
  ]);
  const { why, detail = {} } = group?.smallest ?? {};
  const ranIn = states[1]?.endsWith("absent") ? oldRun : newRun;
  return [
    caseHeading(api),
    section(
      t("What changed", "变化"),
      "",
      told,
      timed.length > 0 && speedTable(timed),
      definitions([
        [t("Clause", "依据"), why],
        [t("What happened", "现象"), detail.message],
      ]),
      detailBlocks(detail),
    ),
    nextSteps(api, diff.runs, ranIn, Boolean(group) || isFailing(states[1]?.split(" ")[0])),
  ];
}

function body() {
  if (route.view === "case") return caseView();
  const categories = selectedCategories();
  const chosen = categories.filter(({ name }) => name === route.view);
  return [
    verdict(),
    !chosen.length && summary(categories),
    (chosen.length ? chosen : categories.filter(({ count }) => count)).map(categorySection),
  ];
}

start(() => runsHeader(["Diff", "对比"], diff), body);
