// The worst error of each entry point and dtype, and error against input.

import { h } from "../../shared/dom.js";
import { greatest, groupBy, own, sortedBy, unique } from "../../shared/lists.js";
import { hint, section, table } from "../../shared/parts.js";
import { chart, heightAxis, inputAxis } from "../../shared/plot.js";
import { isFailing, mark } from "../../shared/states.js";
import { shortNumber, t } from "../../shared/words.js";
import { byDtype, part, report } from "../data.js";
import { byEntryPoint, excuseFor, failingFirst, perEntryPoint } from "../pieces.js";
import { narrowed } from "../selection.js";

export const isMeasured = (fact) => fact.ulp !== null;
const NOTES = ["*", "†", "‡", "§", "¶"];

// A failure is never hidden by a larger error that is excused.
const worstOf = (facts) =>
  sortedBy(
    sortedBy(facts, (fact) => -fact.ulp),
    (fact) => -isFailing(fact.outcome),
  )[0];

function plots(facts, curves) {
  const { api } = facts[0];
  const series = report.lanes.flatMap((lane) =>
    (own(curves[lane.run.number], api) ?? [])
      .filter(
        ([dtype, backend, points]) =>
          backend === lane.backend && points.length && facts.some((fact) => fact.lane === lane && fact.dtype === dtype),
      )
      .map(([dtype, , points]) => ({ dtype, name: lane.name, points })),
  );
  return [...groupBy(series, (each) => each.dtype)]
    .sort(([a], [b]) => byDtype(a, b))
    .map(([dtype, alike]) => {
      const [inputs, errors] = [0, 1].map((axis) => alike.flatMap((each) => each.points.map((point) => point[axis])));
      return chart(
        `${dtype}: ${t("ULP error against input", "ULP 误差随输入的变化")}`,
        alike,
        inputAxis(inputs),
        heightAxis(errors),
      );
    });
}

function whyNoPlot({ lane }) {
  return lane.run.plan.level === "smoke"
    ? hint(
        "No plot: the smoke level has no sweep of the inputs. `--level standard` adds one for elementwise operators.",
        "没有曲线：smoke 级别不扫描输入。`--level standard` 会为逐元素算子加入扫描。",
      )
    : hint(
        "No plot: none of these cases is a sweep of the inputs, which only elementwise operators have.",
        "没有曲线：这些用例都不是输入扫描；只有逐元素算子有扫描。",
      );
}

export function accuracy(facts, curves) {
  const dtypes = unique(facts.map((fact) => fact.dtype)).sort(byDtype);
  const excuses = [];
  function worstCell(here) {
    const worst = worstOf(here);
    const { api, dtype, lane, ulp, state } = worst;
    const excuse = excuseFor(ulp, worst);
    if (excuse && !excuses.includes(excuse)) excuses.push(excuse);
    const to = narrowed("cases", { api, dtype, lane: lane.number, sort: "ulp" });
    return [mark(state, { text: shortNumber(ulp), to }), excuse && NOTES[excuses.indexOf(excuse)]];
  }
  const rows = sortedBy(
    groupBy(facts, (fact) => fact.lane),
    ([lane]) => lane.number,
  ).map(([lane, ofLane]) => {
    const byType = groupBy(ofLane, (fact) => fact.dtype);
    return [h("th", lane.name), ...dtypes.map((dtype) => byType.has(dtype) && worstCell(byType.get(dtype)))];
  });
  const drawn = plots(facts, curves);
  return [
    table([t("Worst ULP", "最大 ULP"), ...dtypes], rows, ".grid.ulps"),
    excuses.map((excuse, at) => h("p.excuse", NOTES[at], " ", excuse)),
    drawn.length ? h("div.plots", drawn) : whyNoPlot(facts[0]),
  ];
}

export async function accuracyView({ facts }) {
  const curves = await part("curves");
  const named = new Map(report.runs.map((run) => [run.plan.precision ?? "vendor", run.precision]));
  const standards = [...named].map(([name, numbers]) => h("p", h("b", name), numbers && `: ${numbers}`));
  const about = hint(
    "A ULP is the step between two neighbouring numbers of a dtype. What selects, compares, rounds to an integer or moves bits is judged exactly, and is not listed here.",
    "ULP 是某一类型中相邻两个数的间隔。选择、比较、取整和位操作按位精确判定，不在此列出。",
  );
  const largestFirst = sortedBy(
    byEntryPoint(facts.filter(isMeasured)),
    ([, some]) => -greatest(some.map((fact) => fact.ulp)),
  );
  const none = t("No selected case has an error in ULP.", "所选用例均没有 ULP 误差。");
  return [
    section(t("Precision standard in force", "当前精度标准"), "", standards, about),
    perEntryPoint(failingFirst(largestFirst), 8, (some) => accuracy(some, curves), none),
  ];
}
