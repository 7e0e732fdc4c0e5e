// The report's tabs, search and filters, and the line that says what the address selects.

import { href, hrefWith, route } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { languageSwitch, searchBox } from "../shared/frame.js";
import { own } from "../shared/lists.js";
import { withCode } from "../shared/parts.js";
import { mark, stateName, STATES } from "../shared/states.js";
import { passOrFail, say, t } from "../shared/words.js";
import { report } from "./data.js";
import { readSearch } from "./search.js";
import { FILTERS, selection } from "./selection.js";

const ONLY = {
  failing: ["Failing", "未通过"],
  disagree: ["Backends disagree", "后端不一致"],
  untriaged: ["Untriaged", "未分诊"],
};
// The label of each part of a selection, and how its value reads.
const LABELS = {
  api: ["entry point", "接口"],
  name: ["name has", "名称含"],
  family: ["family", "算子族"],
  depth: ["depth", "判定深度", (value) => own(report.depths, value) && say(report.depths[value])],
  product: ["product", "产品"],
  dtype: ["dtype", "类型"],
  backend: ["backend", "后端"],
  lane: ["backend", "后端", (value) => own(report.lanes, value)?.name],
  run: ["run", "运行", (value) => own(report.runs, value)?.name],
  group: [
    "group",
    "分组",
    (value) => withCode(say(report.runs[route.run ?? 0]?.groups?.[value]?.title ?? [value, value])),
  ],
  outcome: ["outcome", "结果", (value) => own(STATES, value) && stateName(value)],
  kind: ["kind", "类别"],
  why: ["clause", "依据"],
  expected: ["expected", "期望"],
  answer: ["returned", "返回"],
  deviation: ["deviation", "偏差"],
  only: ["only", "仅限", (value) => own(ONLY, value) && say(ONLY[value])],
  text: ["text", "文本"],
  timed: ["timed", "已计时", () => "✓"],
  claim: ["claim", "声明"],
  shape: ["shape", "形状"],
  layout: ["layout", "布局"],
};

// A single case has nothing to select from, so the list of cases takes its place.
function changed(changes) {
  const carried = { q: route.q, only: route.only, ...changes };
  return route.view === "case"
    ? href("cases", carried)
    : href(route.view, { ...selection(), sort: route.sort, ...changes });
}

export function reportHeader(tabs) {
  const passed = report.runs.every((run) => run.passed);
  const links = tabs.map(([view, words]) => {
    const to = href(view, { q: route.q, only: route.only });
    return h("a", { href: to, "aria-current": view === route.view && "page" }, say(words));
  });
  const toggles = Object.entries(ONLY).map(([name, words]) => {
    const on = route.only === name;
    return h("a.toggle", { href: changed({ only: !on && name }), "aria-current": on && "true" }, say(words));
  });
  const hint = t("Operator, dtype, text…", "算子、类型、文本…");
  return [
    h("a.home", { href: href("") }, "aclnn-cts ", mark(passed ? "pass" : "fail", { text: passOrFail(passed) })),
    h("nav", links),
    h(
      "div.tools",
      searchBox(hint, (q) => changed({ q })),
      toggles,
      languageSwitch(),
    ),
  ];
}

function chip(name, value, without, ...more) {
  const [en, zh, shown] = LABELS[name];
  const remove = h("a", { href: hrefWith(without), "aria-label": t(`Remove ${en}`, `去掉${zh}`) }, "×");
  return h("span.chip", h("span.soft", t(en, zh)), " ", shown?.(value) || value, " ", ...more, remove);
}

export function selectionLine() {
  const implied = { api: route.view === "api", run: report.runs.length === 1 };
  const given = FILTERS.filter((name) => name in route && !implied[name]);
  const words = readSearch(route.q);
  const withWord = (at, other) => ({
    q: words
      .map(({ word }, place) => (place === at ? other : word))
      .join(" ")
      .trim(),
  });
  const chips = [
    ...given.map((name) => chip(name, route[name], { [name]: "" })),
    ...words.map(({ word, name, value }, at) => {
      const asText =
        name !== "text" && h("a.as-text", { href: hrefWith(withWord(at, `"${word}"`)) }, t("as text", "按文本"));
      return chip(name, value, withWord(at, ""), asText);
    }),
  ];
  return chips.length > 0 && h("p.selection.roving", chips);
}
