// Entry point × dtype × product, error codes, and accuracy.

function laneMarks(countsOf, to, lanes = report.lanes) {
  return lanes.map((lane) => {
    const counts = countsOf(lane);
    return mark(worst(counts), { title: `${lane.name}: ${countsText(counts)}`, to });
  });
}

function matrix(api) {
  const shown = new Set(shownCells(api).map((each) => `${each.product} ${each.dtype}`));
  const places = groupBy(report.cells.get(api), (each) => `${each.product} ${each.dtype}`);
  const cells = report.cells.get(api).filter((each) => shown.has(`${each.product} ${each.dtype}`));
  const dtypes = unique(cells.map((each) => each.dtype)).sort(byDtype);
  const rows = report.products
    .filter((product) => cells.some((each) => each.product === product))
    .map((product) => [
      h("th", { title: report.productNames[product] }, product),
      ...dtypes.map((dtype) => {
        const here = shown.has(`${product} ${dtype}`) ? places.get(`${product} ${dtype}`) : [];
        const countsOf = (lane) => addCounts(here.filter((each) => each.lane === lane));
        return here.length > 0 && laneMarks(countsOf, href("cases", { api, product, dtype, only: route.only }));
      }),
    ]);
  return rows.length ? table(["", ...dtypes], rows, ".grid.matrix") : nothing();
}

const apiLink = (api) => link("api", { api }, api);

// A section for each entry point, a few at a time.
function perApi(apis, aside, draw, step = 16) {
  const sections = (some) => some.map((api) => section(apiLink(api), aside?.(api), draw(api)));
  return apis.length ? paged(apis, step, sections) : h("section", nothing());
}

const matrixView = () => [legend(), perApi(shownApis(), () => sideBySide(report.lanes), matrix)];

function errorRows(api) {
  const answers = report.runs.flatMap((run) =>
    (run.errors[api] ?? []).flatMap(([why, expected, list]) =>
      list.map(([product, backend, status, outcome, count]) => {
        return { why, expected, product, lane: laneOf(run, backend), status, outcome, count };
      }),
    ),
  );
  const kept = (row) => {
    const departing = row.filter((each) => departs(each.outcome));
    if (route.only === "disagree")
      return departing.some((a) => row.some((b) => b.lane !== a.lane && !departs(b.outcome)));
    return !route.only || row.some((each) => isFailing(each.outcome));
  };
  const rows = [...groupBy(answers, (each) => `${each.expected} ${each.why}`)].sort(([a], [b]) => a.localeCompare(b));
  return rows
    .filter(([key, row]) => kept(row) && found(`${api} ${key} ${row.map((each) => each.status)}`))
    .map(([, row]) => row);
}

function answerMarks(api, answers) {
  return answers.map(({ why, product, lane, status, outcome, count }) => {
    const text =
      { raised: t("raised", "报错"), accepted: t("accepted", "接受"), "": stateName(outcome) }[status] ?? `${status}`;
    const to = href("cases", { api, product, why, outcome, lane: lane.number });
    return h("div", mark(outcome, { text, title: `${lane.name}: ${number(count)} ${stateName(outcome)}`, to }));
  });
}

function errorMatrix(api) {
  const rows = errorRows(api);
  const answers = rows.flat();
  const columns = report.products.flatMap((product) => report.lanes.map((lane) => ({ product, lane })));
  const fits = (column) => (each) => each.product === column.product && each.lane === column.lane;
  const used = columns.filter((column) => answers.some(fits(column)));
  const heads = used.map(({ product, lane }) => [product, h("br"), lane.name]);
  const body = rows.map((row) => {
    const [, source, says] = row[0].why.match(/^.*?\), (.*?): (.*)$/s) ?? [null, "", row[0].why];
    const condition = h("td", { title: row[0].why, style: "min-width:260px" }, says, " ", h("span.soft", source));
    return [condition, h("b", row[0].expected), ...used.map((column) => answerMarks(api, row.filter(fits(column))))];
  });
  return rows.length ? table([t("Condition", "条件"), t("Expected", "期望"), ...heads], body, ".errors") : nothing();
}

function errorsView() {
  const aside = () => t("Expected and returned codes", "期望与实际返回码");
  return [
    legend(),
    perApi(
      report.apis.filter((api) => errorRows(api).length),
      aside,
      errorMatrix,
      8,
    ),
  ];
}

function curvePlots(api) {
  const curves = report.runs.flatMap((run) =>
    (run.curves[api] ?? []).map(([dtype, backend, points]) => ({ dtype, name: laneOf(run, backend).name, points })),
  );
  const byType = [
    ...groupBy(
      curves.filter((each) => each.points.length),
      (each) => each.dtype,
    ),
  ];
  const plots = byType
    .sort(([a], [b]) => byDtype(a, b))
    .map(([dtype, series]) => {
      const [inputs, errors] = [0, 1].map((axis) => series.flatMap((each) => each.points.map((point) => point[axis])));
      series.sort((a, b) => a.name.localeCompare(b.name));
      return chart(
        `${dtype}: ${t("ULP error against input", "ULP 误差随输入的变化")}`,
        series,
        inputAxis(inputs),
        heightAxis(errors),
      );
    });
  return plots.length > 0 && h("div.plots", plots);
}

const measuredCells = (api) => shownCells(api).filter((each) => each.ulp !== null);
const worstUlp = (cells) => Math.max(...cells.map((each) => each.ulp));

function accuracy(api) {
  const cells = measuredCells(api);
  const dtypes = unique(cells.map((each) => each.dtype)).sort(byDtype);
  const rows = [...groupBy(cells, (each) => each.lane)].map(([lane, own]) => [
    h("th", lane.name),
    ...dtypes.map((dtype) => {
      const here = own.filter((each) => each.dtype === dtype);
      return (
        here.length > 0 && link("cases", { api, dtype, lane: lane.number, sort: "ulp" }, shortNumber(worstUlp(here)))
      );
    }),
  ]);
  return [table([t("Worst ULP", "最大 ULP"), ...dtypes], rows, ".grid"), curvePlots(api)];
}

function accuracyView() {
  const named = new Map(report.runs.map((run) => [run.plan.precision ?? "vendor", run.precision]));
  const standards = [...named].map(([name, numbers]) => h("p", h("b", name), numbers && `: ${numbers}`));
  const exact = t(
    "What selects, compares, rounds to an integer or moves bits is judged exactly, and is not listed here.",
    "选择、比较、取整和位操作按位精确判定，不在此列出。",
  );
  const ranked = report.apis.map((api) => [api, measuredCells(api)]).filter(([, cells]) => cells.length);
  const apis = ranked
    .map(([api, cells]) => [api, worstUlp(cells)])
    .sort((a, b) => b[1] - a[1])
    .map(([api]) => api);
  return [
    section(t("Precision standard in force", "当前精度标准"), "", standards, h("p.soft", exact)),
    perApi(apis, null, accuracy, 8),
  ];
}

function apiView() {
  const { api } = route;
  if (!report.cells.has(api)) return h("section", nothing());
  const groups = allGroups().filter((group) => group.apis.includes(api));
  const libraries = unique(report.runs.flatMap((run) => run.libraries[api] ?? []));
  const counts = countMarks(addCounts(report.cells.get(api)), (outcome) => href("cases", { api, outcome }));
  return [
    h("div", h("h1", api), h("p", counts, " ", h("code.soft", libraries.join(", ")))),
    groups.length > 0 && section(t("Failure groups", "失败分组"), "", groupTable(groups)),
    section(t("Dtype × product", "类型 × 产品"), sideBySide(report.lanes), matrix(api), legend()),
    measuredCells(api).length > 0 && section(t("Accuracy", "精度"), "", accuracy(api)),
    section(t("Error conditions", "错误条件"), t("Expected and returned codes", "期望与实际返回码"), errorMatrix(api)),
    section(t("Coverage", "覆盖"), coverageText(claimsOf(api)), coverageTable(api)),
    pairsSection(api),
  ];
}
