// Pieces that the report's views share.

import { href, route } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { groupBy, sortedBy } from "../shared/lists.js";
import { nothing, paged, section, withCode } from "../shared/parts.js";
import { countsText, isFailing, mark } from "../shared/states.js";
import { number, say, t } from "../shared/words.js";
import { countsBy, report, stateOf } from "./data.js";
import { narrowed } from "./selection.js";

export const apiLink = (api) => h("a.api", { href: narrowed("api", { api, family: "", depth: "" }) }, api);
export const caseHref = ({ api, product }, id) => href("case", { api, product, id, q: route.q, only: route.only });
export const sideBySide = (lanes = report.lanes) =>
  lanes.length > 1 && t("Side by side: ", "依次为：") + lanes.map((lane) => lane.name).join(" | ");

// A mark for each lane.
export function laneMarks(facts, { lanes = report.lanes, ...options } = {}) {
  const byLane = groupBy(facts, (fact) => fact.lane);
  return lanes.map((lane) => {
    const own = byLane.get(lane) ?? [];
    return mark(stateOf(own), { title: `${lane.name}: ${countsText(countsBy("state", own))}`, ...options });
  });
}

export const factsOf = (results) => results.map(({ fact }) => ({ ...fact, count: 1 }));

export const byEntryPoint = (facts) => [...groupBy(facts, (fact) => fact.api)].sort(([a], [b]) => (a < b ? -1 : 1));

export const failingFirst = (groups) => sortedBy(groups, ([, facts]) => -facts.some((fact) => isFailing(fact.outcome)));

// A section for each entry point, a few at a time.
export function perEntryPoint(groups, step, draw, none) {
  const sections = (some) => some.map(([api, facts]) => section(apiLink(api), facts[0].family, draw(facts)));
  return groups.length ? paged("apis", groups, step, sections) : h("section", nothing(none));
}

export function laneEvidence({ run, backend }) {
  if (run.manifest.environments[backend]?.hardware) return h("b", t("NPU hardware", "NPU 硬件"));
  const labels = {
    numpy: ["the reference", "参考实现"],
    standin: ["CPU stand-in, no hardware evidence", "CPU 模拟，非硬件证据"],
  };
  return say(labels[backend] ?? ["no hardware evidence", "非硬件证据"]);
}

export function abridgedNote({ omitted: [results, details] }) {
  const [unlisted, bare] = [results, details].map(number);
  const sentences = [
    t("Abridged. ", "已删节。"),
    results > 0 &&
      t(
        `${unlisted} results are counted but not listed, so a search for text or a disagreement misses them. `,
        `${unlisted} 条结果只计数，未列出；按文本或后端不一致查找时不含这些结果。`,
      ),
    details > 0 && t(`${bare} results lack their details. `, `${bare} 条结果缺少详情。`),
    withCode(t("`aclnn-cts export` has them all.", "完整数据见 `aclnn-cts export`。")),
  ];
  return results + details > 0 && h("p.note.abridged", sentences);
}

// The tolerance of the default standard never asks for less.
const ORDINARY_ULP = 32;
const EXCUSES = {
  "digits-lost": ["the page's own formula loses these digits", "按文档公式计算同样丢失这些有效位"],
  "subnormal-flushed": ["this product may flush subnormals to zero", "该产品允许将非规格化数清零"],
};
const USUAL_EXCUSE = [
  "within the tolerance, which is not counted in ULP: near zero a tiny error is many of them",
  "在容差之内；容差不以 ULP 计，接近零时很小的误差也相当于很多 ULP",
];

// Why an error that looks large is no failure.
export function excuseFor(ulp, { outcome, variant }) {
  if (!(ulp > ORDINARY_ULP)) return "";
  if (outcome === "known") return t("a known deviation", "已知偏差");
  if (outcome === "observed") return t("not judged: no element could be held to a value", "未判定：没有可比较的元素");
  return outcome === "pass" ? t("passes: ", "通过：") + say(EXCUSES[variant.kind] ?? USUAL_EXCUSE) : "";
}
