// The report's frame: tabs, search and filters.

const TABS = {
  "": ["Overview", "总览", overviewView],
  failures: ["Failures", "失败", failuresView],
  matrix: ["Matrix", "矩阵", matrixView],
  errors: ["Error codes", "错误码", errorsView],
  accuracy: ["Accuracy", "精度", accuracyView],
  deviations: ["Deviations", "已知偏差", deviationsView],
  coverage: ["Coverage", "覆盖", coverageView],
  cases: ["Cases", "用例", casesView],
};
const FILTERS = {
  failing: ["Failing", "未通过"],
  disagree: ["Backends disagree", "后端不一致"],
  untriaged: ["Untriaged", "未分诊"],
};
const TYPING_PAUSE_MS = 200;

function searchBox() {
  let waiting;
  function oninput({ target }) {
    clearTimeout(waiting);
    const search = () =>
      location.replace(route.view === "case" ? href("cases", { q: target.value }) : hrefWith({ q: target.value }));
    waiting = setTimeout(search, TYPING_PAUSE_MS);
  }
  const label = t("Search", "搜索");
  return h("input", { type: "search", value: route.q, placeholder: label, "aria-label": label, oninput });
}

// `typing` is the search box while it has the focus, and is kept.
function reportHeader(typing) {
  const passed = report.runs.every((run) => run.passed);
  const tabs = Object.entries(TABS).map(([view, [en, zh]]) =>
    h(
      "a",
      { href: href(view, { q: route.q, only: route.only }), "aria-current": view === route.view && "page" },
      t(en, zh),
    ),
  );
  const filters = Object.entries(FILTERS).map(([name, words]) => {
    const on = route.only === name;
    return h("a.toggle", { href: hrefWith({ only: !on && name }), "aria-current": on && "true" }, say(words));
  });
  const verdict = mark(passed ? "pass" : "fail", { text: passed ? t("PASS", "通过") : t("FAIL", "未通过") });
  return [
    h("b", "aclnn-cts ", verdict),
    h("nav", tabs),
    h("div.tools", typing ?? searchBox(), filters, languageSwitch()),
  ];
}

unpack("index").then((index) => {
  openIndex(index);
  start(reportHeader, () =>
    (({ api: apiView, case: caseView })[route.view] ?? TABS[route.view]?.[2] ?? overviewView)(),
  );
});
