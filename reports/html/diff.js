// Two runs compared: adopt or hold, why, and every kind of change.

function regressionGroup({ title, symptom, backend, cases, item, smallest, rerun }) {
  const detail = smallest.detail ?? {};
  const smallestCase = h(
    "details",
    h("summary", t("Smallest case", "最小用例"), " ", h("span.id", `${item.product} ${smallest.id}`)),
    definitions([
      [t("Clause", "依据"), smallest.why],
      [t("What happened", "现象"), detail.message],
    ]),
    detailBlocks(detail),
    command(rerun),
  );
  return [
    [h("b", withCode(say(title))), smallestCase],
    [mark(smallest.outcome), " ", say(symptom)],
    backend,
    numeric(casesText(cases)),
  ];
}

function changeRow({ api, backend, regression, waiver, products, dtypes, transition, count, cases }) {
  const rest = count - cases.length;
  const listed = [
    cases.map(([product, id]) => h("div.id", `${product} ${id}`)),
    rest > 0 &&
      h(
        "p.soft",
        withCode(t(`and ${number(rest)} more: see \`diff --json\``, `另有 ${number(rest)} 个，见 \`diff --json\``)),
      ),
  ];
  return [
    h(
      "td.nowrap",
      regression && mark("fail", { title: t("regression", "回归") }),
      " ",
      h("b", api),
      waiver && h("span.soft", { title: waiver }, t(" waived", " 已豁免")),
    ),
    backend,
    products.join(" "),
    h(
      "td",
      { title: dtypes.join(" ") },
      dtypes.length > 3 ? `${dtypes.slice(0, 2).join(" ")} +${dtypes.length - 2}` : dtypes.join(" "),
    ),
    ...transition.map((text) => h("code", text)),
    h("td", { style: "width:32%" }, h("details", h("summary", casesText(count)), listed)),
  ];
}

function categorySection([name, words, count, rowCount, rows]) {
  const heads = [
    t("Entry point", "接口"),
    t("Backend", "后端"),
    t("Products", "产品"),
    t("Dtypes", "类型"),
    t("Old", "旧"),
    t("New", "新"),
    "",
  ];
  const left = number(rowCount - rows.length);
  const cut =
    rowCount > rows.length &&
    h(
      "p.note",
      withCode(t(`Abridged by ${left} rows: see \`diff --json\`.`, `已删节 ${left} 行，见 \`diff --json\`。`)),
    );
  return section(
    link(name, {}, say(words)),
    casesText(count),
    cut,
    paged(rows, route.view ? 200 : 10, (some) => table(heads, some.map(changeRow))),
  );
}

function diffView(diff) {
  const note = (label) => (words) => h("p.note", h("b", label), say(words));
  const waivers = (stale) => diff.waivers.filter((each) => each[0] === stale).map(([, words]) => words);
  const notes = [
    diff.warnings.map(note(t("Not comparable: ", "不可比："))),
    diff.cautions.map(note(t("Warning: ", "警告："))),
    waivers(true).map(note(t("Stale waiver: ", "失效的豁免："))),
    waivers(false).map(note(t("Waived: ", "已豁免："))),
    evidenceNote(diff.evidence),
  ];
  const counts = diff.categories.map(([name, words, count, , rows]) => [
    [
      rows.some((row) => row.regression) ? mark("fail", { title: t("regression", "回归") }) : mark(),
      " ",
      count ? link(name, {}, say(words)) : h("span.soft", say(words)),
    ],
    numeric(count),
  ]);
  const environment = diff.differences.length
    ? table(
        ["", t("Old", "旧"), t("New", "新")],
        diff.differences.map((row) => row.map((text) => h("span.id", text || "–"))),
      )
    : nothing(t("Nothing differs.", "没有差异。"));
  const scope = h("p.soft", diff.scope.map(say).join(" "));
  const chosen = diff.categories.filter(([name]) => name === route.view);
  const heads = [t("Likely cause", "可能原因"), t("Symptom", "现象"), t("Backend", "后端"), ""];
  return [
    verdictBox(diff.good, say(diff.heading), diff.names.join(" → "), diff.reasons, scope, notes),
    !chosen.length && [
      diff.groups.length > 0 &&
        section(
          t("Regressions by likely cause", "回归的可能原因"),
          "",
          table(heads, diff.groups.map(regressionGroup), ".groups"),
        ),
      speedSection(diff.timing),
      h(
        "div.columns",
        section(
          t("Changes", "变化"),
          t(`${number(diff.paired)} cases paired`, `配对 ${number(diff.paired)} 个用例`),
          h("table", counts.map(tableRow)),
        ),
        section(t("What differs between the environments", "环境差异"), "", environment),
      ),
    ],
    (chosen.length ? chosen : diff.categories.filter(([, , count]) => count)).map(categorySection),
  ];
}

unpack("index").then((diff) =>
  start(
    () => plainHeader(t("Diff", "对比")),
    () => diffView(diff),
  ),
);
