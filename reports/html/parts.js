// Pieces that the report, the diff and the history share.

// Worst first: the sign, the tone, the Chinese name.
const STATES = {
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
};
const isFailing = (outcome) => STATES[outcome]?.[1] === "bad";
const stateName = (outcome) => t(outcome, STATES[outcome][2]);
const worst = (counts) => Object.keys(STATES).find((outcome) => counts[outcome]);
const failures = (counts) => sum(Object.entries(counts).map(([outcome, count]) => (isFailing(outcome) ? count : 0)));

function countsText(counts) {
  const present = Object.keys(STATES).filter((outcome) => counts[outcome]);
  return present.map((outcome) => `${number(counts[outcome])} ${stateName(outcome)}`).join(", ");
}

function mark(outcome, { text, title, to } = {}) {
  if (!outcome) return h("span.mark.none", "\u00a0");
  const [sign, tone] = STATES[outcome];
  const attributes = { title: title ?? stateName(outcome), href: to };
  return h(`${to ? "a" : "span"}.mark.${tone}${text ? ".wide" : ""}`, attributes, sign, text && ` ${text}`);
}

const namedMark = (outcome) => mark(outcome, { text: stateName(outcome) });

function countMarks(counts, to) {
  const present = Object.keys(STATES).filter((outcome) => counts[outcome]);
  return present.map((each) => mark(each, { text: `${number(counts[each])} ${stateName(each)}`, to: to?.(each) }));
}

const legend = () =>
  h(
    "div.legend",
    Object.keys(STATES).map((each) => h("span", mark(each), stateName(each))),
  );
const section = (title, aside, ...body) => h("section", h("h2", title, aside && h("small", aside)), body);
const nothing = (text) => h("p.soft", text ?? t("Nothing matches.", "没有匹配项。"));
const cell = (content, tag) => (content?.tagName === tag.toUpperCase() ? content : h(tag, content));
const numeric = (value) => h("td.number", typeof value === "number" ? number(value) : value);
const numericHead = (label) => h("th.number", label);
const tableRow = (cells) =>
  h(
    "tr",
    cells.map((each) => (each?.tagName === "TH" ? each : cell(each, "td"))),
  );

function table(heads, rows, style = "") {
  const head = h(
    "thead",
    h(
      "tr",
      heads.map((each) => cell(each, "th")),
    ),
  );
  return h("div.scroll", h(`table${style}`, head, h("tbody", rows.map(tableRow))));
}

function definitions(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

// Triage puts a parameter's name between backticks.
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

// The first `step` values, and a button for the next.
function paged(values, step, draw, from = 0) {
  const rest = values.length - from - step;
  const onclick = ({ target }) => target.parentNode.replaceWith(...paged(values, step, draw, from + step));
  const more = t(`Show more (${number(rest)} left)`, `显示更多（剩余 ${number(rest)}）`);
  return [draw(values.slice(from, from + step)), rest > 0 && h("p", h("button", { onclick }, more))]
    .flat()
    .filter(Boolean);
}

function verdictBox(good, word, aside, reasons, ...rest) {
  const list =
    reasons.length > 0 &&
    h(
      "ul",
      paged(reasons, 8, (some) => some.map((each) => h("li", say(each)))),
    );
  return h(
    `section.verdict${good ? "" : ".bad"}`,
    h("h1", `${good ? "✓" : "✕"} ${word}`, h("small", aside)),
    list,
    rest,
  );
}

const evidenceNote = ([hardware, words]) => h(hardware ? "p.evidence" : "p.evidence.note", say(words));

function command(text) {
  const block = h("pre.command", text);
  function onclick({ target }) {
    getSelection().selectAllChildren(block);
    if (document.execCommand("copy")) target.textContent = t("Copied", "已复制");
  }
  return [block, h("button", { onclick }, t("Copy", "复制"))];
}

function mismatchTable(mismatches) {
  const value = (text, bits) => [h("code.nowrap", text), h("br"), h("code.soft.nowrap", bits)];
  const rows = mismatches.map((each) => [
    h("code.nowrap", `${each.output}[${each.index.join(", ")}]`),
    Object.entries(each.inputs ?? {}).map(([name, input]) => h("div", h("code", `${name} = ${input}`))),
    value(each.expected, each.expected_bits),
    value(each.actual, each.actual_bits),
  ]);
  return table(
    [t("Index", "下标"), t("Inputs", "输入"), t("Expected, bits", "期望值、位"), t("Actual, bits", "实际值、位")],
    rows,
  );
}

function detailBlocks(detail) {
  const { mismatches = [], wrong, error_text: errorText, log } = detail;
  const shown = mismatches.length;
  const heading = t(`First ${shown} of ${wrong} wrong elements`, `${wrong} 个错误元素中的前 ${shown} 个`);
  return [
    shown > 0 && [h("h3", heading), mismatchTable(mismatches)],
    errorText && [h("h3", t("The backend's error text", "后端的错误信息")), h("pre", errorText)],
    log && [h("h3", t("Log", "日志")), h("pre", log)],
  ];
}

function plainHeader(title) {
  return [
    h("b", "aclnn-cts"),
    h("nav", h("a", { href: href(""), "aria-current": "page" }, title)),
    h("div.tools", languageSwitch()),
  ];
}
