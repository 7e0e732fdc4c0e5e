// The first page: the verdict, the environment, the likely causes, and every entry point at a glance.

function laneEvidence({ run, backend }) {
  if (run.manifest.environments[backend]?.hardware) return h("b", t("NPU hardware", "NPU 硬件"));
  const labels = {
    numpy: ["the reference", "参考实现"],
    standin: ["CPU stand-in, no hardware evidence", "CPU 模拟，非硬件证据"],
  };
  return say(labels[backend] ?? ["no hardware evidence", "非硬件证据"]);
}

function planFacts({ plan, manifest }) {
  const facts = [
    [t("documents", "文档"), plan.docs],
    [t("products", "产品"), plan.products.join(" ")],
    plan.explore
      ? [t("minutes explored", "随机探索分钟数"), plan.explore.minutes]
      : [t("level", "级别"), plan.level ?? "standard"],
    [t("precision", "精度标准"), plan.precision ?? "vendor"],
    [t("seed", "种子"), plan.seed],
    [t("only", "仅限"), [...(plan.ops ?? []), ...(plan.case_globs ?? [])].join(" ")],
    [t("case files", "用例文件"), plan.case_files?.join(" ")],
    [t("injected fault", "注入故障"), plan.fault],
    [t("known deviations", "已知偏差"), plan.use_known === false && t("not applied", "未启用")],
    [t("started", "开始"), `${manifest.started.slice(0, 16).replace("T", " ")} UTC`],
  ];
  const given = facts.filter(([, value]) => value);
  return h(
    "p.facts",
    given.map(([name, value]) => h("span", h("span.soft", name), " ", String(value))),
  );
}

function machineFacts({ environments, host }) {
  const card = ({ index, physical, problem }) => `${index} (${physical})${problem ? `: ${problem}` : ""}`;
  const own = Object.entries(environments).flatMap(([backend, { facts, devices, saturating, product }]) => {
    const pairs = [
      ...Object.entries(facts ?? {}),
      [t("product", "产品"), product],
      [t("devices", "设备"), devices?.map(card).join(", ")],
      [t("Inf and NaN saturate on", "Inf 与 NaN 饱和的产品"), saturating?.join(" ")],
    ];
    return pairs.map(([name, value]) => [`${backend}: ${name}`, value]);
  });
  return definitions([...own, ...Object.entries(host ?? {})]);
}

function environmentBox(run) {
  const { manifest } = run;
  const rows = report.lanes
    .filter((lane) => lane.run === run)
    .map((lane) => [
      h(
        "td",
        h("b", lane.backend),
        " ",
        manifest.environments[lane.backend]?.version,
        h("div.soft", laneEvidence(lane)),
      ),
      countMarks(run.outcomes[lane.backend] ?? {}, (outcome) => href("cases", { lane: lane.number, outcome })),
    ]);
  const parts = (manifest.parts ?? []).map((part) => [
    h("h3", `${part.name}: ${part.products.join(" ")} ${part.shard?.join("/") ?? ""}`),
    machineFacts(part),
  ]);
  const suite = definitions([
    ["aclnn-cts", manifest.suite],
    [t("finished", "结束"), manifest.finished],
  ]);
  const more = h("details", h("summary", t("Machine and libraries", "机器与库")), machineFacts(manifest), suite, parts);
  return h("section", table([t("Backend", "后端"), t("Results", "结果")], rows), more);
}

function abridgedNote({ omitted: [results, details] }) {
  if (!results && !details) return null;
  return h(
    "p.note.abridged",
    t("Abridged. ", "已删节。"),
    results > 0 &&
      t(`${number(results)} results are counted but not listed. `, `${number(results)} 条结果只计数，未列出。`),
    details > 0 && t(`${number(details)} results lack their details. `, `${number(details)} 条结果缺少详情。`),
    withCode(t("`aclnn-cts export` has them all.", "完整数据见 `aclnn-cts export`。")),
  );
}

function runHead(run) {
  const word = run.passed ? t("PASS", "通过") : t("FAIL", "未通过");
  const name = report.runs.length > 1 && h("p", h("b", `${run.number + 1}: ${run.name}`));
  const verdict = verdictBox(
    run.passed,
    word,
    say(run.scope),
    run.reasons,
    name,
    run.depths.map((sentence) => h("p.depths", say(sentence))),
    evidenceNote(run.evidence),
    planFacts(run),
  );
  const notes = [...run.manifest.notices.map((notice) => h("p.note", notice)), abridgedNote(run)].filter(Boolean);
  return [
    h("div.columns", verdict, environmentBox(run)),
    notes.length > 0 &&
      h(
        "div",
        paged(notes, 3, (some) => some),
      ),
  ];
}

const allGroups = () => report.runs.flatMap((run) => run.groups.map((group, at) => ({ ...group, run, at })));

function groupTable(groups, full) {
  const rows = groups.map(({ run, at, title, symptom, backend, cases, passing, item, smallest }) => {
    const to = { api: item.api, product: item.product, id: smallest.id };
    const alike = passing > 0 && t(`${number(passing)} like them pass`, `另有 ${number(passing)} 个同类用例通过`);
    return [
      h(
        "td",
        h("span.soft", `${at + 1}. `),
        h("b", withCode(say(title))),
        full && [h("div.id", link("case", to, smallest.id)), smallest.detail?.message],
      ),
      [mark(smallest.outcome), " ", say(symptom)],
      laneOf(run, backend).name,
      numeric([link("cases", { run: run.number, group: at }, casesText(cases)), full && h("div.soft", alike)]),
      ...(full ? [] : [h("td.nowrap", link("case", to, t("smallest case", "最小用例")))]),
    ];
  });
  const cause = full ? t("Likely cause, and its smallest case", "可能原因及最小用例") : t("Likely cause", "可能原因");
  return table([cause, t("Symptom", "现象"), t("Backend", "后端"), "", ...(full ? [] : [""])], rows, ".groups");
}

// Long names differ at the end, which must not be cut off.
function tileName(api) {
  const name = api.replace(/^aclnn/, "").replace(/^Inplace(.+)/, "$1_");
  return name.length > 17 ? name.replaceAll("Tensor", "Tns").replaceAll("Scalar", "Scl") : name;
}

function tile(api) {
  const byLane = groupBy(report.cells.get(api), (each) => each.lane);
  const lanes = judgingLanes().map((lane) => [lane, addCounts(byLane.get(lane) ?? [])]);
  const state = worst(addCounts(report.cells.get(api))) ?? "unsupported";
  const title = [api, ...lanes.map(([lane, counts]) => `${lane.name}: ${countsText(counts)}`)].join("\n");
  const name = h("span", tileName(api));
  const marks = lanes.map(([, counts]) => mark(worst(counts), { title }));
  return h(`a.tile.${STATES[state][1]}`, { href: href("api", { api, only: route.only }), title }, name, marks);
}

const sideBySide = (lanes) => t("Side by side: ", "依次为：") + lanes.map((lane) => lane.name).join(" | ");

function glance() {
  const tiles = shownApis()
    .map(tile)
    .sort((a, b) => a.firstChild.textContent.localeCompare(b.firstChild.textContent, "en"));
  const [bad, rest] = [true, false].map((wanted) => tiles.filter((each) => each.matches(".bad") === wanted));
  const title = t(
    `${tiles.length} entry points, ${bad.length} failing`,
    `${tiles.length} 个接口，${bad.length} 个未通过`,
  );
  const aside = `${sideBySide(judgingLanes())} · ${t("Name_ is the in-place form", "Name_ 表示原地形式")}`;
  const inCases = route.q && h("p", link("cases", route, t("Search the single cases instead", "改为搜索单个用例")));
  return section(title, aside, tiles.length ? h("div.tiles", bad, rest) : nothing(), inCases, legend());
}

function symbolsBox() {
  const cells = [...report.cells.values()].flat().filter((each) => each.dtype === SYMBOLS);
  const rows = cells.map(({ api, product, lane, counts }) => [
    `${product}, ${lane.name}`,
    countMarks(counts, (outcome) => href("cases", { api, product, outcome })),
  ]);
  const aside = t("Every documented entry point must be exported", "文档中的每个接口都必须导出");
  return rows.length > 0 && section(t("Symbols", "符号"), aside, definitions(rows));
}

function warningsBox() {
  const rows = report.runs.flatMap((run) =>
    run.warnings.map(([api, backend, count]) => {
      const lane = laneOf(run, backend);
      return [
        apiLink(api),
        lane.name,
        numeric(link("cases", { api, lane: lane.number, kind: "digits-lost" }, casesText(count))),
      ];
    }),
  );
  const aside = t(
    "Small results lose their digits, as the page's own formula does step by step. This does not fail the run",
    "小数值结果丢失有效位，按文档公式逐步计算也会如此。不影响门禁",
  );
  const heads = [t("Entry point", "接口"), t("Backend", "后端"), ""];
  return (
    rows.length > 0 &&
    section(
      t("Warnings", "警告"),
      aside,
      paged(rows, 5, (some) => table(heads, some, ".warnings")),
    )
  );
}

function gapsBox(run) {
  const { workload } = run.manifest;
  if (!workload) return null;
  const total = [...Object.values(workload.calls), ...(workload.left_out ?? [])].reduce((sum, { time }) => sum + time, 0);
  const rows = Object.entries(run.gaps).flatMap(([backend, gaps]) =>
    gaps.map(({ name, reason, count, time }) => [
      numeric(`${((100 * time) / (total || 1)).toFixed(1)}%`),
      report.cells.has(name) ? apiLink(name) : name,
      numeric(number(count)),
      laneOf(run, backend).name,
      reason,
    ]),
  );
  const heads = [t("Device time", "设备耗时"), t("Kernel", "算子"), t("Calls", "次数"), t("Backend", "后端"), t("Why", "原因")];
  const shown = paged(rows, 8, (some) => table(heads, some, ".gaps"));
  return rows.length > 0 && section(t("Not judged", "未判定"), t("Of the model's calls, the costliest first", "模型的调用，按耗时排序"), shown);
}

function overviewView() {
  const groups = allGroups();
  const all = link("failures", {}, t(`${groups.length} in all`, `共 ${groups.length} 组`));
  return [
    report.runs.map(runHead),
    groups.length > 0 && section(t("Failure groups", "失败分组"), all, groupTable(groups.slice(0, 5))),
    report.runs.map(gapsBox),
    warningsBox(),
    deviationNews(),
    glance(),
    symbolsBox(),
  ];
}

function failuresView() {
  const text = (group) => [...group.title, ...group.symptom, ...group.apis, group.backend, group.smallest.id].join(" ");
  const groups = allGroups().filter((group) => found(text(group)));
  const aside = t(
    "Found by contrasting failing with passing cases: a lead, not a proof",
    "对比失败与通过的用例得出：是线索，不是定论",
  );
  const none = route.q ? undefined : t("No case that ran has failed.", "已运行的用例均未失败。");
  return section(t("Failure groups", "失败分组"), aside, groups.length ? groupTable(groups, true) : nothing(none));
}
