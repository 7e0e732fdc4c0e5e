// Pieces that all the pages share.

import { cloneElement } from "../preact/preact.js";
import { amend, route } from "./address.js";
import { h } from "./dom.js";
import { number, say, t } from "./words.js";

export const section = (title, aside, ...body) => h("section", h("h2", title, aside && h("small", aside)), ...body);
export const nothing = (text) => h("p.soft.nothing", text ?? t("Nothing matches.", "没有匹配项。"));

// Text with code between backticks.
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));
export const hint = (en, zh) => h("p.soft", withCode(t(en, zh)));

const cell = (tag) => (content) => (["td", "th"].includes(content?.type) ? content : h(tag, content));
export const numeric = (value) => h("td.number", typeof value === "number" ? number(value) : value);
export const numericHead = (label) => h("th.number", { abbr: typeof label === "string" && label }, label);

// On a narrow screen a `.grid` scrolls sideways, and each row of any other table becomes a block, in which
// a number carries its heading.
export function table(heads, rows, style = "") {
  const head = heads.length > 0 && h("thead", h("tr", heads.map(cell("th"))));
  const labelled = (each, at) =>
    heads[at]?.props?.abbr ? cloneElement(each, { "data-label": heads[at].props.abbr }) : each;
  const body = h(
    "tbody",
    rows.map((cells) => h("tr", cells.map(cell("td")).map(labelled))),
  );
  return h("div.scroll.roving", h(`table${style}`, head, body));
}

export function definitions(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export const shownOf = (name, step) => Math.max(Number(route[`more.${name}`]) || 0, step);

// The first values, and a button for `step` more. The address keeps how many are shown, under `name`.
export function paged(name, values, step, draw, total = values.length) {
  const shown = shownOf(name, step);
  const onClick = () => amend({ [`more.${name}`]: shown + Math.max(step, 20) });
  const left = Number.isFinite(total) && number(total - shown);
  const label = [t("Show more", "显示更多"), left && t(` (${left} left)`, `（剩余 ${left}）`)];
  return [draw(values.slice(0, shown)), total > shown && h("p.more", h("button", { onClick }, label))];
}

// The address lists those that the reader has opened, or closed if they are `usuallyOpen`.
export function disclosure(name, summary, drawBody, usuallyOpen = false) {
  const [key, toggled] = [name.replaceAll(",", " "), route.open?.split(",") ?? []];
  const open = toggled.includes(key) !== usuallyOpen;
  function onClick(event) {
    event.preventDefault();
    amend({ open: (toggled.includes(key) ? toggled.filter((each) => each !== key) : [...toggled, key]).join(",") });
  }
  return h("details", { open, key }, h("summary", { onClick }, summary), open && drawBody());
}

export function verdictBox(name, good, word, aside, reasons, ...rest) {
  const list = paged(name, reasons, 8, (some) =>
    h(
      "ul",
      some.map((each) => h("li", say(each))),
    ),
  );
  const heading = h("h1", `${good ? "✓" : "✕"} ${word}`, " ", h("small", aside));
  return h(`section.verdict${good ? "" : ".bad"}`, heading, reasons.length > 0 && list, ...rest);
}

export const evidenceNote = ([hardware, words]) => h(hardware ? "p.evidence" : "p.evidence.note", say(words));

function mismatchTable(mismatches) {
  const value = (text, bits) => [h("code", text), h("br"), h("code.soft", bits)];
  const rows = mismatches.map((each) => [
    h("code", `${each.output}[${each.index.join(", ")}]`),
    Object.entries(each.inputs ?? {}).map(([name, input]) => h("div", h("code", `${name} = ${input}`))),
    value(each.expected, each.expected_bits),
    value(each.actual, each.actual_bits),
  ]);
  const heads = [
    t("Index", "下标"),
    t("Inputs", "输入"),
    t("Expected, bits", "期望值、位"),
    t("Actual, bits", "实际值、位"),
  ];
  return table(heads, rows, ".grid.values.mismatches");
}

export function detailBlocks({ mismatches = [], wrong, error_text: errorText, log }) {
  const shown = mismatches.length;
  const heading = t(`First ${shown} of ${wrong} wrong elements`, `${wrong} 个错误元素中的前 ${shown} 个`);
  return [
    shown > 0 && [h("h3", heading), mismatchTable(mismatches)],
    errorText && [h("h3", t("The backend's error text", "后端的错误信息")), h("pre", errorText)],
    log && [h("h3", t("Log", "日志")), h("pre", log)],
  ];
}
