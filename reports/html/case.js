// One case on one product, with every backend's result.

const shellQuoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);

// The same command as `rerun.py` makes. --case takes a glob.
function rerunCommand({ lane: { run, backend }, product, id }) {
  const glob = shellQuoted(id.replace(/[*?[]/g, "[$&]"));
  const start = `aclnn-cts run --backend ${shellQuoted(backend)} --product ${shellQuoted(product)}`;
  return `${start} ${run.rerun[backend]} --case${id.startsWith("-") ? "=" : " "}${glob}`;
}

function inputsTable(entry) {
  const { args, data } = callOf(entry);
  const rows = args.map((arg) => [h("code", arg.name), arg.dtype, arg.value, arg.layout, arg.format]);
  const heads = [
    t("Parameter", "参数"),
    t("Dtype", "类型"),
    t("Shape or value", "形状或值"),
    t("Layout", "布局"),
    t("Format", "格式"),
  ];
  const given = entry.call && Object.entries(entry.call[2]).map(([name, arg]) => `${name}: ${JSON.stringify(arg)}`);
  return [table(heads, rows), given ? h("pre", given.join("\n")) : h("p.soft", t("Data: ", "数据："), data)];
}

const EXPECTATIONS = { success: "成功", error: "报错", unspecified: "文档未规定" };
const RERUNS = { reproducible: "可复现", "order-dependent": "依赖执行顺序", flaky: "偶发", "over-budget": "超出重跑预算" };

function expectationList({ variant: { expect, expected_status: status, why, claims, compute } }) {
  return definitions([
    [t("Expected", "期望"), expect && h("b", t(expect, EXPECTATIONS[expect]), status !== null && ` (${status})`)],
    [t("Clause", "依据"), why],
    [t("Compute dtype", "计算类型"), compute],
    [t("Rules broken", "违反的规则"), claims.length > 0 && claims.map((claim) => h("div", claim))],
  ]);
}

function resultBox(result) {
  const { lane, variant, detail = {}, timing = [] } = result;
  const group = lane.run.groups[result.group];
  const reasons = (ids) =>
    ids.length > 0 &&
    ids.map((id) => h("div", h("code", id), " ", lane.run.manifest.deviations.find((each) => each.id === id)?.reason));
  const facts = definitions([
    [t("What happened", "现象"), detail.message],
    [t("Kind", "类别"), variant.kind],
    [t("Status", "返回码"), variant.status],
    [t("Reading", "采用的解读"), variant.reading],
    [t("Worst ULP error", "最大 ULP 误差"), result.ulp],
    [t("Device time", "设备耗时"), timing[0]],
    [t("Rate", "速率"), timing[1]],
    [t("First phase, on the host", "第一段接口（主机）"), timing[2]],
    [t("Second phase, on the host", "第二段接口（主机）"), timing[3]],
    ["Workspace", timing[4]],
    [t("Phase", "阶段"), detail.phase],
    [t("Signal", "信号"), detail.signal],
    [t("Run again alone", "单独重跑"), detail.rerun && t(detail.rerun, RERUNS[detail.rerun])],
    [t("Known deviation", "已知偏差"), reasons(variant.known)],
    [isFailing(variant.outcome) ? t("Fails unlike", "失败方式不同于") : t("Fixed", "已修复"), reasons(variant.unmet)],
    [
      t("Group", "分组"),
      group && link("cases", { run: lane.run.number, group: result.group }, withCode(say(group.title))),
    ],
  ]);
  const cut = !result.detail && departs(variant.outcome) && abridgedNote(lane.run);
  const rerun = result.dtype !== SYMBOLS && [h("h3", t("Rerun", "重跑")), command(rerunCommand(result))];
  const own = report.runs.length > 1 && expectationList(result);
  return section(
    [namedMark(variant.outcome), " ", lane.name],
    laneEvidence(lane),
    own,
    facts,
    cut,
    detailBlocks(detail),
    rerun,
  );
}

// A group's smallest case is in the index, whatever the chunks left out.
function withSmallestCases(entry) {
  for (const { run, at, backend, item, smallest } of allGroups()) {
    if (smallest.id !== entry.id || item.product !== entry.product) continue;
    const lane = laneOf(run, backend);
    const variant = { status: null, expected_status: null, claims: [], known: [], unmet: [], ...smallest };
    entry.dtype = item.dtype;
    entry.results = [
      ...entry.results.filter((each) => each.lane !== lane),
      { ...item, ...smallest, lane, variant, group: at },
    ];
  }
  return entry;
}

async function caseView() {
  const { id = "", api = id.split("/")[0], product: asked } = route;
  const everywhere = (await casesOf(api)).filter((entry) => entry.id === id);
  const product = asked ?? everywhere[0]?.product;
  const entry = withSmallestCases(
    everywhere.find((each) => each.product === product) ?? { id, api, product, results: [] },
  );
  if (!entry.results.length) {
    return [
      h("section", nothing(t("This report does not list that case.", "本报告未列出该用例。"))),
      report.runs.map(abridgedNote),
    ];
  }
  const rank = (result) => Object.keys(STATES).indexOf(result.variant.outcome);
  const results = entry.results.sort((a, b) => rank(a) - rank(b));
  const others = everywhere.map((each) => {
    const to = href("case", { api, id, product: each.product });
    return h(
      "span",
      h("a", { href: to }, each.product),
      " ",
      laneMarks((lane) => tallyOf([each], lane), to),
    );
  });
  const place = link("cases", { api, product, dtype: entry.dtype }, `${product} · ${entry.dtype}`);
  const expected = expectationList(results.find((each) => each.variant.expect) ?? results[0]);
  return [
    h("div", h("h1", apiLink(api), " · ", place), h("p.id", id), h("div.facts", others)),
    h(
      "div.columns",
      section(t("Inputs", "输入"), "", inputsTable(entry)),
      section(t("What the documents say", "文档的规定"), "", expected),
    ),
    h(
      "div.columns",
      results.filter((each) => each.variant.outcome !== "reference" || results.length === 1).map(resultBox),
    ),
  ];
}
