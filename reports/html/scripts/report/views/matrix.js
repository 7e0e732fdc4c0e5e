// Dtype × product for each entry point, and its error codes.

import { h } from "../../shared/dom.js";
import { groupBy, sortedBy, unique } from "../../shared/lists.js";
import { table } from "../../shared/parts.js";
import { legend, mark, stateName } from "../../shared/states.js";
import { number, t } from "../../shared/words.js";
import { byDtype, report, SYMBOLS, total } from "../data.js";
import { byEntryPoint, failingFirst, laneMarks, perEntryPoint, sideBySide } from "../pieces.js";
import { answerOf, narrowed } from "../selection.js";

const lanesOf = (facts) => report.lanes.filter((lane) => facts.some((fact) => fact.lane === lane));

export function matrix(facts) {
  const [{ api }, lanes] = [facts[0], lanesOf(facts)];
  const places = groupBy(facts, (fact) => `${fact.product} ${fact.dtype}`);
  const dtypes = unique(facts.map((fact) => fact.dtype)).sort(byDtype);
  const products = report.products.filter((product) => facts.some((fact) => fact.product === product));
  const rows = products.map((product) => [
    h("th", { title: report.productNames[product] }, product),
    ...dtypes.map((dtype) => {
      const here = places.get(`${product} ${dtype}`);
      return here && laneMarks(here, { lanes, to: narrowed("cases", { api, product, dtype }) });
    }),
  ]);
  return [table(["", ...dtypes], rows, ".grid.matrix"), h("p.small.soft", sideBySide(lanes))];
}

export function matrixView({ facts }) {
  return [legend(), perEntryPoint(failingFirst(byEntryPoint(facts)), 16, matrix)];
}

export const answersError = ({ variant, outcome, dtype }) =>
  variant.expect === "error" && dtype !== SYMBOLS && !["reference", "unsupported"].includes(outcome);

function answerMarks(facts) {
  return [...groupBy(facts, (fact) => `${fact.outcome} ${answerOf(fact.variant)}`).values()].map((alike) => {
    const { api, product, lane, outcome, variant } = alike[0];
    const answer = answerOf(variant);
    const text =
      { raised: t("raised", "报错"), accepted: t("accepted", "接受"), none: stateName(outcome) }[answer] ?? answer;
    const condition = { why: variant.why, expected: variant.expectedStatus };
    const to = narrowed("cases", { api, product, lane: lane.number, outcome, answer, ...condition });
    return h("div", mark(outcome, { text, to }), h("span.count.soft", ` × ${number(total(alike))}`));
  });
}

export function errorMatrix(facts) {
  const columnOf = (fact) => report.products.indexOf(fact.product) * report.lanes.length + fact.lane.number;
  const columns = sortedBy(groupBy(facts, columnOf), ([column]) => column);
  const heads = columns.map(([, [{ product, lane }]]) => [product, h("br"), lane.name]);
  const conditions = groupBy(facts, ({ variant }) => `${variant.expectedStatus} ${variant.why}`);
  const rows = [...conditions]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([, own]) => {
      const { why, expectedStatus } = own[0].variant;
      const [, source, says] = why.match(/^.*?\), (.*?): (.*)$/s) ?? [null, "", why];
      const answers = columns.map(([column]) => answerMarks(own.filter((fact) => columnOf(fact) === column)));
      return [h("td.prose", { title: why }, says, " ", h("span.soft", source)), h("b", expectedStatus), ...answers];
    });
  return table([t("Condition", "条件"), t("Expected", "期望"), ...heads], rows, ".grid.errors");
}

export function errorsView({ facts }) {
  const none = t("No selected case must be refused.", "所选用例中没有应被拒绝的调用。");
  return [legend(), perEntryPoint(failingFirst(byEntryPoint(facts.filter(answersError))), 8, errorMatrix, none)];
}
