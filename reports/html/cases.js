// Lists of cases, selected by the route, and one cell's cases by shape and layout.

const LISTED_AT_ONCE = 100;
const SEARCH_STEP = 500;

const shapeOf = (entry) => unique(callOf(entry).tensors.map((arg) => arg.value)).join(", ") || "–";
const layoutOf = (entry) => callOf(entry).tensors.find((arg) => arg.layout !== "dense")?.layout ?? "dense";

// The keys are those of `coverage.py`.
function testsClaim(entry, { variant }, key) {
  const [kind] = key.split(" ");
  if (!ran(variant.outcome) || variant.outcome === "observed") return false;
  if (kind === "rule") return variant.expect === "error" && variant.claims.includes(key.slice(5));
  if (variant.expect !== "success") return false;
  const { args, data } = callOf(entry);
  const tests = {
    promotion: () => variant.compute !== entry.dtype,
    repeated: () => data.startsWith("repeated+"),
    limit: () =>
      claimsOf(entry.api)
        .find((claim) => claim.key === key)
        ?.examples.includes(entry.id),
  };
  return tests[kind]?.() ?? args.some((arg) => arg.claims.includes(key));
}

function standsAs({ known, unmet, outcome }, deviation) {
  if (known.includes(deviation)) return "matched";
  return unmet.includes(deviation) && (isFailing(outcome) ? "different" : "fixed");
}

// Each takes the route's value. One and the same result must meet them all.
const RESULT_TESTS = {
  lane: (result, value) => result.lane.number === Number(value),
  run: (result, value) => result.lane.run.number === Number(value),
  group: (result, value) => result.group === Number(value),
  outcome: (result, value) => result.variant.outcome === value,
  kind: (result, value) => result.variant.kind === value,
  why: (result, value) => result.variant.why === value,
  deviation: (result, value) => standsAs(result.variant, value) === (route.standing ?? "matched"),
  claim: (result, value, entry) => testsClaim(entry, result, value),
  only: ({ variant }, value, entry) => {
    if (value === "untriaged") return isFailing(variant.outcome) && ran(variant.outcome) && !variant.unmet.length;
    if (value !== "disagree") return isFailing(variant.outcome);
    return (
      departs(variant.outcome) &&
      entry.results.some(({ variant: other }) => ran(other.outcome) && !departs(other.outcome))
    );
  },
};

function caseFilter() {
  const tests = Object.entries(RESULT_TESTS).filter(([name]) => name in route);
  const words = searchWords();
  const text = (entry, { variant, detail }) =>
    `${entry.id} ${entry.product} ${variant.status} ${variant.kind} ${detail?.error_text ?? ""}`;
  const fits = (entry) => (result) =>
    tests.every(([name, test]) => test(result, route[name], entry)) &&
    (!words.length || found(text(entry, result), words));
  return (entry) => entry.results.some(fits(entry));
}

// The index rules out most entry points before any chunk is opened.
function apisToRead() {
  if (route.api) return [route.api];
  const run = report.runs[route.run ?? 0];
  const group = run?.groups[route.group];
  if (group) return group.item.dtype === SYMBOLS ? [group.item.api] : group.apis;
  if (route.deviation) return run?.deviations[route.deviation]?.[1] ?? [];
  const may = (each) =>
    (CELL_FILTERS[route.only]?.(each) ?? true) &&
    (!route.outcome || each.counts[route.outcome]) &&
    (!route.lane || each.lane.number === Number(route.lane));
  const apis = [...report.cells.keys()].filter((api) => report.cells.get(api).some(may)).sort();
  const asked = (api) => searchWords().some((word) => api.toLowerCase().includes(word.split("/")[0]));
  return [...apis.filter(asked), ...apis.filter((api) => !asked(api))];
}

const tallyOf = (entries, lane) =>
  addCounts(
    entries
      .flatMap((entry) => entry.results)
      .filter((each) => each.lane === lane)
      .map((each) => ({ counts: { [each.variant.outcome]: 1 } })),
  );

function shapeGrid(entries) {
  const layouts = unique(["dense", ...entries.map(layoutOf).sort()]);
  const size = (entry) => sum(callOf(entry).tensors.map((arg) => arg.size));
  const failing = (list) => list.some((entry) => entry.results.some((result) => isFailing(result.variant.outcome)));
  const shapes = [...groupBy(entries, shapeOf)].sort(
    ([, a], [, b]) => failing(b) - failing(a) || size(a[0]) - size(b[0]),
  );
  const rows = shapes.map(([shape, own]) => {
    const byLayout = groupBy(own, layoutOf);
    const marks = (layout) => laneMarks((lane) => tallyOf(byLayout.get(layout), lane), hrefWith({ shape, layout }));
    return [h("th.id", shape), ...layouts.map((layout) => byLayout.has(layout) && marks(layout))];
  });
  const grid = table([t("Shapes", "形状"), ...layouts], rows, ".grid.shapes");
  grid.classList.add("tall");
  return section(t("Shape × layout", "形状 × 布局"), sideBySide(report.lanes), grid, legend());
}

const severity = (entry) => Math.min(...entry.results.map((each) => Object.keys(STATES).indexOf(each.variant.outcome)));
const ulpOf = (entry) => Math.max(-1, ...entry.results.map((each) => each.ulp ?? -1));

function caseTable(entries) {
  const rows = entries.map((entry) => {
    const { id, api, product, results } = entry;
    const to = href("case", { api, product, id });
    const telling = results.find((each) => isFailing(each.variant.outcome)) ?? results.find((each) => each.detail);
    const note = telling?.detail?.message || telling?.variant.kind || (ulpOf(entry) >= 0 && `${ulpOf(entry)} ULP`);
    const marks = laneMarks((lane) => tallyOf([entry], lane), to);
    return [h("td.nowrap", marks), product, h("a.id", { href: to }, id), h("td.soft", note)];
  });
  return table([t("Results", "结果"), t("Product", "产品"), t("Case", "用例"), ""], rows, ".cases");
}

function selectionText() {
  const group = report.runs[route.run ?? 0]?.groups[route.group];
  const words = [
    route.product,
    route.dtype,
    route.shape,
    route.layout,
    route.claim,
    route.kind,
    route.why,
    route.deviation,
    route.standing,
  ];
  words.push(
    group && say(group.title),
    report.lanes[route.lane]?.name,
    STATES[route.outcome] && stateName(route.outcome),
  );
  const parts = [route.api && apiLink(route.api), ...words.filter(Boolean).map(withCode)].filter(Boolean);
  return parts.length ? parts.map((part, at) => [at > 0 && " · ", part]) : t("Cases", "用例");
}

async function casesView() {
  const asked = route;
  const inCell = (row) => ["product", "dtype"].every((name) => !asked[name] || row[name] === asked[name]);
  const [apis, fits, most] = [apisToRead(), caseFilter(), Number(route.most) || SEARCH_STEP];
  let [entries, read] = [[], 0];
  while (read < apis.length && entries.length < most && route === asked) {
    entries = entries.concat((await casesOf(apis[read++], inCell)).filter(fits));
  }
  if (route !== asked) return null;
  const grid = route.api && route.product && route.dtype && entries.length > 0 && shapeGrid(entries);
  if (route.shape)
    entries = entries.filter((entry) => shapeOf(entry) === route.shape && layoutOf(entry) === route.layout);
  const rank = route.sort === "ulp" ? (entry) => -ulpOf(entry) : severity;
  entries = entries
    .map((entry) => [rank(entry), entry])
    .sort((a, b) => a[0] - b[0])
    .map(([, entry]) => entry);
  const partial = t(
    `From the first ${read} of ${apis.length} entry points. `,
    `来自 ${apis.length} 个接口中的前 ${read} 个。`,
  );
  const further = h("a", { href: hrefWith({ most: entries.length * 4 }) }, t("Read further", "继续读取"));
  const list = entries.length ? paged(entries, LISTED_AT_ONCE, caseTable) : nothing();
  return [
    h("h1", selectionText()),
    report.runs.map(abridgedNote),
    grid,
    section(
      casesText(entries.length),
      sideBySide(report.lanes),
      read < apis.length && h("p.note", partial, further),
      list,
    ),
  ];
}
