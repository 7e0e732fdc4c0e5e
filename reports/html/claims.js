// What the documents claim and what tests it; what the known deviations claim and what bore it out.

const TOPICS = {
  error: "错误条件",
  dtype: "类型",
  rank: "维度",
  format: "格式",
  contiguity: "连续性",
  determinism: "确定性",
  limit: "限制",
};

function claimsOf(api) {
  const claims = new Map();
  for (const run of report.runs) {
    for (const [[key, topic, words, source], cases, examples] of run.coverage[api] ?? []) {
      const claim = claims.get(key) ?? claims.set(key, { key, topic, words, source, examples, cases: {} }).get(key);
      run.plan.products.forEach((product, at) => {
        if (cases[at] !== null) claim.cases[product] = (claim.cases[product] ?? 0) + cases[at];
      });
    }
  }
  return [...claims.values()];
}

const untested = (claim) => Object.values(claim.cases).includes(0);

function coverageText(claims) {
  const [all, open] = [claims.length, claims.filter(untested).length].map(number);
  return t(`${all} claims, ${open} untested on some product`, `${all} 条声明，${open} 条在部分产品上未测试`);
}

function coverageTable(api) {
  const claims = claimsOf(api).sort((a, b) => untested(b) - untested(a));
  const products = report.products.filter((product) => claims.some((claim) => product in claim.cases));
  const count = ({ key, cases }, product) => {
    if (cases[product] === 0) return h("span.mark.known.wide.untested", t("untested", "未测试"));
    return cases[product] && link("cases", { api, product, claim: key }, number(cases[product]));
  };
  const rows = claims.map((claim) => [
    t(claim.topic, TOPICS[claim.topic]),
    [say(claim.words), " ", h("span.soft", claim.source)],
    ...products.map((product) => numeric(count(claim, product))),
  ]);
  const heads = [t("Topic", "主题"), t("Claim", "声明"), ...products.map(numericHead)];
  return rows.length
    ? table(heads, rows, ".claims")
    : nothing(t("Its page supports none of these products.", "文档未声明支持这些产品。"));
}

const ASPECTS = {
  dtype: (param, value) => t(`${param} is ${value}`, `${param} 为 ${value}`),
  layout: (param, value) => t(`${param} is ${value}`, `${param} 为 ${value} 布局`),
  format: (param, value) => t(`${param} is in ${value}`, `${param} 为 ${value} 格式`),
  shape: (param, value) => t(`${param} is ${value}`, `${param} 形状为 ${value}`),
  value: (param, value) => `${param} = ${value}`,
  alias: (param, value) => t(`${param} is the same tensor as ${value}`, `${param} 与 ${value} 为同一张量`),
  data: (_, value) => t(`the data is ${value}`, `数据为 ${value}`),
};
const pairsOf = (api) =>
  report.runs.filter((run) => Object.hasOwn(run.pairs, api)).map((run) => [run, ...run.pairs[api]]);

function pairsSection(api) {
  return pairsOf(api).map(([run, met, missed, aspects, examples]) => {
    const words = (at) => ASPECTS[aspects[at][0]](...aspects[at].slice(1));
    const rows = [...groupBy(examples, ([first]) => first)].map(([first, own]) => [
      h("td.nowrap", words(first)),
      own.map(([, second]) => words(second)).join("; "),
    ]);
    const aside = t(
      `${number(missed)} of ${number(met + missed)}`,
      `${number(met + missed)} 个组合中的 ${number(missed)} 个`,
    );
    const how = t(
      "Each of the two was judged in some valid call, on some product and backend, but never both in one. The page may forbid some pairs, and a backend may lack others.",
      "两者各自在某个合法调用中被判定过，但从未同时出现。部分组合可能是文档禁止的，或后端不支持的。",
    );
    const cut =
      missed > examples.length &&
      h("p.soft", t(`The first ${examples.length} are listed.`, `仅列出前 ${examples.length} 个。`));
    const heads = [t("Where", "条件"), t("Never with", "从未同时出现")];
    const title = [t("Pairs never run", "从未运行的组合"), report.runs.length > 1 && ` (${run.name})`];
    return (
      missed > 0 &&
      section(
        title,
        aside,
        h("p.soft", how),
        paged(rows, 12, (some) => table(heads, some, ".pairs")),
        cut,
      )
    );
  });
}

function pairsShare(api) {
  const [met, missed] = [1, 2].map((field) => sum(pairsOf(api).map((each) => each[field])));
  const text = `${number(met)} / ${number(met + missed)}`;
  return numeric(
    met + missed > 0 && h(`a.mark.wide.${missed ? "known" : "good"}`, { href: href("coverage", { api }) }, text),
  );
}

function coverageView() {
  if (route.api) {
    return [
      section(apiLink(route.api), coverageText(claimsOf(route.api)), coverageTable(route.api)),
      pairsSection(route.api),
    ];
  }
  const apis = shownApis().map((api) => [api, claimsOf(api)]);
  const topics = Object.keys(TOPICS);
  const share = (claims) => {
    const tested = claims.filter((claim) => !untested(claim)).length;
    const text = `${tested} / ${claims.length}`;
    return numeric(claims.length > 0 && h(`span.mark.wide.${tested < claims.length ? "known" : "good"}`, text));
  };
  const rows = apis.map(([api, claims]) => [
    link("coverage", { api }, api),
    ...topics.map((topic) => share(claims.filter((claim) => claim.topic === topic))),
    pairsShare(api),
    h(
      "td.soft",
      claims
        .filter(untested)
        .slice(0, 1)
        .map((claim) => say(claim.words)),
    ),
  ]);
  const heads = [
    t("Entry point", "接口"),
    ...topics.map((topic) => numericHead(t(topic, TOPICS[topic]))),
    numericHead(t("pairs", "两两组合")),
    t("Untested, for example", "未测试示例"),
  ];
  const how = t(
    "Tested / documented. A claim is tested when a case was judged against it, pass or fail, on some backend on every product that it holds for.",
    "已测试 / 文档声明数。在声明它的每个产品上都有用例在某个后端被判定（无论通过与否），才算已测试。",
  );
  return section(
    t("Coverage", "覆盖"),
    coverageText(apis.flatMap(([, claims]) => claims)),
    h("p.soft", how),
    table(heads, rows),
  );
}

const STANDINGS = {
  different: ["fails differently", "失败方式不同", "bad"],
  fixed: ["fixed", "已修复", "good"],
  matched: ["excused", "已豁免", "known"],
};

function allDeviations() {
  return report.runs.flatMap((run) => {
    const listed = run.manifest.deviations;
    const others = Object.keys(run.deviations).filter((id) => !listed.some((each) => each.id === id));
    return [...listed, ...others.map((id) => ({ id }))].map((deviation) => {
      const [counts, apis] = Object.hasOwn(run.deviations, deviation.id) ? run.deviations[deviation.id] : [{}, []];
      const order = Object.keys(STANDINGS).findIndex((standing) => counts[standing]);
      return { ...deviation, run, counts, apis, order: order < 0 ? 3 - 1.5 * (deviation.origin === "user") : order };
    });
  });
}

function standingMarks({ id, run, counts, apis }) {
  if (!apis.length) return h("span.mark.wide", t("matches nothing", "无匹配"));
  return Object.entries(STANDINGS)
    .filter(([standing]) => counts[standing])
    .map(([standing, [en, zh, tone]]) => {
      const to = href("cases", { run: run.number, deviation: id, standing });
      return h("div", h(`a.mark.wide.${tone}`, { href: to }, `${number(counts[standing])} ${t(en, zh)}`));
    });
}

function ticketLink(ticket) {
  return /^https?:\/\//i.test(ticket ?? "") ? h("a", { href: ticket, rel: "noreferrer" }, ticket) : ticket;
}

function deviationTable(deviations) {
  const rows = deviations
    .sort((a, b) => a.order - b.order || (b.counts.matched ?? 0) - (a.counts.matched ?? 0))
    .map((each) => [
      standingMarks(each),
      [h("code", each.id), h("div.soft", [each.origin, each.evidence, each.file].filter(Boolean).join(", "))],
      [each.reason, h("div", ticketLink(each.ticket))],
      [each.apis.slice(0, 3).map((api) => h("div", apiLink(api))), each.apis.length > 3 && `+${each.apis.length - 3}`],
    ]);
  return table(
    [t("In this run", "本次运行"), t("Deviation", "偏差"), t("Reason", "原因"), t("Entry points", "接口")],
    rows,
  );
}

// Those that want someone's attention.
function deviationNews() {
  const news = allDeviations()
    .filter((each) => each.order < 2)
    .sort((a, b) => a.order - b.order);
  const all = link("deviations", {}, t(`${news.length} in all`, `共 ${news.length} 条`));
  return (
    news.length > 0 &&
    section(t("Known deviations to review", "需复核的已知偏差"), all, deviationTable(news.slice(0, 3)))
  );
}

function deviationsView() {
  const deviations = allDeviations().filter((each) =>
    found([each.id, each.reason, each.ticket, ...each.apis].join(" ")),
  );
  const aside = t(
    "A case that behaves exactly as one predicts does not fail the gate",
    "行为与预测完全一致的用例不影响门禁",
  );
  const shares = report.lanes.map(({ run, backend, name }) => {
    const { known = 0, pass = 0 } = run.outcomes[backend] ?? {};
    const [excused, all] = [known, known + pass].map(number);
    const text = t(
      `${name}: they excuse ${excused} of the ${all} cases that did not fail.`,
      `${name}：未失败的 ${all} 个用例中有 ${excused} 个由其豁免。`,
    );
    return known > 0 && h("p.excused", text);
  });
  return section(
    t("Known deviations", "已知偏差"),
    aside,
    shares,
    deviations.length ? deviationTable(deviations) : nothing(),
  );
}
