// The selected cases as a list, with their times, or by shape and layout.

import { hrefWith, route } from "../../shared/address.js";
import { rerunEntryPoint } from "../../shared/commands.js";
import { h } from "../../shared/dom.js";
import { greatest, groupBy, sortedBy, sum, unique } from "../../shared/lists.js";
import { hint, nothing, numeric, numericHead, paged, section, shownOf, table } from "../../shared/parts.js";
import { isFailing, legend, rankOf } from "../../shared/states.js";
import { casesText, resultsText, shortNumber, t } from "../../shared/words.js";
import { report, total } from "../data.js";
import { abridgedNote, apiLink, caseHref, excuseFor, factsOf, laneMarks, sideBySide } from "../pieces.js";
import { callOf, layoutOf, openArguments, shapeOf } from "../results.js";
import { select, selection } from "../selection.js";

const LISTED_AT_ONCE = 100;
const READ_AT_ONCE = 2000;

// Lower comes first. Each takes facts, or single results with their facts.
const byUlp = (some) => -greatest(some.map((each) => each.ulp ?? -1));
const bySeverity = (some) =>
  Math.min(...some.map((each) => rankOf((each.fact ?? each).state) - (each.values ? 0.5 : 0)));

// From the places with the worst results, until there are `enough`.
async function readCases({ facts, casesAt }, rank, enough) {
  const places = sortedBy(
    groupBy(facts, (fact) => fact.place),
    ([, own]) => rank(own),
  );
  const [asked, lists] = [route, []];
  let count = 0;
  while (lists.length < places.length && count < enough && route === asked) {
    lists.push(await casesAt(places[lists.length][0]));
    count += lists.at(-1).length;
  }
  return [sortedBy(lists.flat(), (entry) => rank(entry.chosen)), lists.length === places.length];
}

async function shapeGrid() {
  await openArguments();
  const [entries] = await readCases(
    await select({ ...selection(), shape: undefined, layout: undefined }),
    bySeverity,
    Infinity,
  );
  const layouts = unique(["dense", ...entries.map(layoutOf).sort()]);
  const size = (entry) => sum(callOf(entry).tensors.map((arg) => arg.size));
  const fails = (some) => some.some((entry) => entry.chosen.some((result) => isFailing(result.fact.outcome)));
  const shapes = [...groupBy(entries, shapeOf)].sort(([, a], [, b]) => fails(b) - fails(a) || size(a[0]) - size(b[0]));
  const rows = shapes.map(([shape, alike]) => {
    const byLayout = groupBy(alike, layoutOf);
    function marks(layout) {
      const current = route.shape === shape && route.layout === layout;
      const to = hrefWith(current ? { shape: "", layout: "" } : { shape, layout });
      return laneMarks(factsOf(byLayout.get(layout).flatMap((entry) => entry.chosen)), { to, current });
    }
    return [h("th.id", shape), ...layouts.map((layout) => byLayout.has(layout) && marks(layout))];
  });
  const grid = table([t("Shapes", "形状"), ...layouts], rows, ".grid.shapes");
  return rows.length > 0 && section(t("Shape × layout", "形状 × 布局"), sideBySide(), grid);
}

// Of the worst selected result, and with its backend's name where the row has several.
function remark({ chosen, results }, rank) {
  const [{ fact, ulp, detail }] = sortedBy(chosen, (result) => rank([result]));
  const error = ulp !== null && [`${shortNumber(ulp)} ULP`, excuseFor(ulp, fact)].filter(Boolean).join(", ");
  const words = [detail?.message || fact.variant.kind, (rank === byUlp || !detail) && error].filter(Boolean).join("; ");
  return words && (results.length > 1 ? `${fact.lane.name}: ${words}` : words);
}

const idCell = ({ place, id }) => h("td.wide", h("a.id", { href: caseHref(place, id) }, id));

function unlisted(facts) {
  if (!facts.length) return nothing();
  const { lane, product, api } = facts.find((fact) => fact.outcome !== "reference") ?? facts[0];
  const why = hint(
    "The report had no room to list these. That of one entry point has.",
    "报告篇幅有限，未列出这些用例。单个接口的报告会列出。",
  );
  return [why, rerunEntryPoint(lane.run, lane.backend, product, api)];
}

export async function casesView(selected) {
  const rank = route.sort === "ulp" ? byUlp : bySeverity;
  const enough = route.api ? Infinity : shownOf("cases", LISTED_AT_ONCE) + READ_AT_ONCE;
  const [entries, whole] = await readCases(selected, rank, enough);
  const row = (entry) => [
    h("td.nowrap", laneMarks(factsOf(entry.results))),
    entry.place.product,
    idCell(entry),
    h("td.soft.remark", remark(entry, rank)),
  ];
  const draw = (some) =>
    table([t("Results", "结果"), t("Product", "产品"), t("Case", "用例"), ""], some.map(row), ".cases");
  const list = paged("cases", entries, LISTED_AT_ONCE, draw, whole ? entries.length : Infinity);
  const title = [
    resultsText(total(selected.facts)),
    whole && entries.length > 0 && t(` of ${casesText(entries.length)}`, `，${casesText(entries.length)}`),
  ];
  return [
    route.api && h("h1", apiLink(route.api)),
    report.runs.map(abridgedNote),
    route.api && route.product && route.dtype && (await shapeGrid()),
    section(title, sideBySide(), entries.length ? [list, legend()] : unlisted(selected.facts)),
  ];
}

export async function timingView() {
  const [entries] = await readCases(await select({ ...selection(), timed: "1" }), bySeverity, Infinity);
  const timed = entries.flatMap((entry) => entry.chosen.map(({ fact, timing }) => ({ entry, fact, timing })));
  const row = ({ entry, fact, timing }) => [
    idCell(entry),
    h("td.nowrap", `${fact.lane.name} ${fact.product}`),
    ...[timing.device, timing.rate, timing.firstPhase, timing.secondPhase, timing.workspace].map(numeric),
  ];
  const figures = [
    t("Device time", "设备耗时"),
    t("Rate", "速率"),
    t("First phase", "第一段接口"),
    t("Second phase", "第二段接口"),
    "Workspace",
  ];
  const draw = (some) => table([t("Case", "用例"), "", ...figures.map(numericHead)], some.map(row), ".cases");
  const list = paged(
    "cases",
    sortedBy(timed, ({ timing }) => -timing.seconds),
    LISTED_AT_ONCE,
    draw,
  );
  const about = hint(
    "The two phases are timed on the host. Speed is judged by `diff`, against another timed run.",
    "两段接口的耗时在主机上测得。速度由 `diff` 对比另一次计时的运行来判定。",
  );
  return section(
    resultsText(timed.length),
    t("timed, the slowest first", "已计时，最慢的在前"),
    about,
    timed.length ? list : nothing(),
  );
}
