// Outcomes and their signs.

import { h } from "./dom.js";
import { sum } from "./lists.js";
import { number, t } from "./words.js";

// Worst first: the sign, the tone, the Chinese name. The last two are passes that show no working call.
export const STATES = {
  crash: ["!", "bad", "崩溃"],
  timeout: ["T", "bad", "超时"],
  fail: ["✕", "bad", "失败"],
  flaky: ["~", "bad", "偶发失败"],
  missing: ["∅", "bad", "符号缺失"],
  "not-run": ["?", "bad", "未运行"],
  known: ["K", "known", "已知偏差"],
  pass: ["✓", "good", "通过"],
  observed: ["○", "quiet", "仅记录"],
  reference: ["R", "quiet", "参考"],
  unsupported: ["–", "quiet", "不支持"],
  refused: ["⊘", "refused", "正确拒绝"],
  exported: ["S", "quiet", "已导出符号"],
};
const SIGNS = { ...STATES, absent: ["·", "quiet", "该次未包含"] };
const MEANINGS = {
  absent: "not in that run",
  known: "known deviation",
  observed: "observed, not judged",
  refused: "refused, as documented",
  exported: "symbol exported",
};
const ORDER = Object.keys(STATES);

export const rankOf = (state) => ORDER.indexOf(state);
export const isFailing = (state) => STATES[state]?.[1] === "bad";
export const stateName = (state) => t(state, STATES[state][2]);
const meaning = (state) => t(MEANINGS[state] ?? state, SIGNS[state][2]);
export const present = (counts) => ORDER.filter((state) => counts[state]);
export const failures = (counts) => sum(ORDER.filter(isFailing).map((state) => counts[state] ?? 0));
const countText = (counts, state) => `${number(counts[state])} ${stateName(state)}`;
export const countsText = (counts) =>
  present(counts)
    .map((state) => countText(counts, state))
    .join(", ");

export function mark(state, { text, title, to, current } = {}) {
  if (!state) return h("span.mark.none", "\u00a0");
  const [sign, tone] = SIGNS[state];
  const label = title ?? meaning(state);
  const attributes = { title: label, "aria-label": to && !text && label, href: to, "aria-current": current && "true" };
  return h(`${to ? "a" : "span"}.mark.${tone}${text ? ".wide" : ""}`, attributes, sign, text && ` ${text}`);
}

export const namedMark = (state) => mark(state, { text: meaning(state) });

export const countMarks = (counts, to) =>
  present(counts).map((state) => mark(state, { text: countText(counts, state), to: to?.(state) }));

export const legend = (states = ORDER) =>
  h(
    "div.legend",
    states.map((each) => h("span", mark(each), meaning(each))),
  );
