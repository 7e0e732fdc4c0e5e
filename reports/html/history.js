// Many nights: trends, first bad nights and flaky cases.

const LETTERS = { F: "fail", "~": "flaky", K: "known", P: "pass" };
const MOST_TICKS = 5;

function trends(nights) {
  const step = Math.ceil(nights.length / MOST_TICKS);
  const ticks = nights
    .map((night, at) => [at, night.started.slice(5, 10)])
    .filter(([at]) => (nights.length - 1 - at) % step === 0);
  const across = { place: (at) => at / (nights.length - 1 || 1), ticks };
  function plot(title, ...named) {
    const points = (value) => nights.map((night, at) => [at, value(night)]).filter(([, up]) => up !== null);
    const series = named.map(([name, value]) => ({ name, points: points(value) }));
    const values = series.flatMap((each) => each.points.map(([, up]) => up));
    return values.length > 0 && chart(title, series, across, heightAxis(values, true));
  }
  const count = (outcome) => [stateName(outcome), (night) => night.counts[outcome] ?? 0];
  return h(
    "div.plots",
    plot(t("Departures", "偏离"), [t("failing", "未通过"), (night) => failures(night.counts)], count("known")),
    plot(t("Cases", "用例"), count("pass"), count("observed")),
    plot(t("Accuracy", "精度"), [t("worst ULP error", "最大 ULP 误差"), (night) => night.worst_ulp]),
  );
}

const changeLines = (changes) =>
  changes.map(([name, old, now]) => h("div.id", `${name}: ${old || "–"} → ${now || "–"}`));

function courseTable(courses, nights) {
  const rows = courses.map(({ backend, letters, onset, apis, size, cases }) => {
    const [firstBad, lastGood, changes, orEarlier] = onset;
    const strip = [...letters].map((letter, at) => mark(LETTERS[letter] ?? "unsupported", { title: nights[at].name }));
    const names = apis.length > 3 ? `${apis.slice(0, 2).join(", ")} +${apis.length - 2}` : apis.join(", ");
    const listed = [
      cases.map(([product, id]) => h("div.id", `${product} ${id}`)),
      size > cases.length && `+${number(size - cases.length)}`,
    ];
    return [
      [
        h("b", { title: apis.join(" ") }, names),
        " ",
        h("span.soft", backend),
        h("details", h("summary", casesText(size)), listed),
      ],
      h("td.first-bad", h("b", firstBad), orEarlier && t(" or earlier", " 或更早"), changeLines(changes)),
      lastGood || h("span.soft", t("none found", "未找到")),
      strip,
    ];
  });
  return table(
    [t("Cases", "用例"), t("First bad night", "首次失败"), t("Last good", "此前最后正常"), t("Each night", "逐夜")],
    rows,
  );
}

function slowdownTable(slowdowns) {
  const rows = slowdowns.map(([api, backend, manner, firstSlow, lastGood, changes, cases]) => [
    [
      h("b", api),
      " ",
      h("span.soft", backend),
      h(
        "details",
        h("summary", casesText(cases.length)),
        cases.map(([product, id]) => h("div.id", `${product} ${id}`)),
      ),
    ],
    say(manner),
    h("td.first-slow", h("b", firstSlow), changeLines(changes)),
    lastGood,
  ]);
  return table([t("Cases", "用例"), "", t("First slow night", "首次变慢"), t("Last good", "此前最后正常")], rows);
}

function historyView({ nights, courses, slowdowns, timed, doubts, unreadable, omitted }) {
  const latest = nights.at(-1);
  const aside = t(
    `${latest.name}, the latest of ${nights.length} run${nights.length > 1 ? "s" : ""}`,
    `${latest.name}，${nights.length} 次运行中最近的一次`,
  );
  const cut = t(
    `Abridged: ${omitted[0]} older runs and ${omitted[1]} rows are left out.`,
    `已删节：略去 ${omitted[0]} 次较早的运行和 ${omitted[1]} 行。`,
  );
  const slow = unique(slowdowns.map(([api]) => api)).length;
  const notes = [
    slow > 0 && t(`Entry points slower than they were: ${slow}.`, `${slow} 个接口比以前慢。`),
    ...unreadable.map((message) => t("Left out: ", "已略过：") + message),
    sum(omitted) > 0 && cut,
  ].filter(Boolean);
  function part(state, title, about) {
    const own = courses.filter((course) => course.state === state);
    const body = own.length ? paged(own, 20, (some) => courseTable(some, nights)) : nothing(t("None.", "无。"));
    return h(`section.${state}`, h("h2", title, h("small", about)), body);
  }
  const rows = [...nights]
    .reverse()
    .map((night) => [
      h("td.nowrap", mark(night.passed ? "pass" : "fail"), " ", night.name),
      [countMarks(night.counts), h("div.soft", night.reasons.slice(0, 3).map(say).join("; "))],
      changeLines(night.changes),
    ]);
  const good = latest.passed && !doubts.length;
  const word = good ? t("PASS", "通过") : t("FAIL", "未通过");
  return [
    verdictBox(
      good,
      word,
      aside,
      [...doubts, ...latest.reasons],
      h("p.soft", say(latest.scope)),
      evidenceNote(latest.evidence),
      notes.map((note) => h("p.note", note)),
    ),
    section(t("Trends", "趋势"), "", trends(nights)),
    part("failing", t("Failing", "仍失败"), t("when last run", "以最近一次运行为准")),
    timed > 0 &&
      section(
        t("Slower", "变慢"),
        t(`when last timed; timed runs: ${timed}`, `以最近一次计时为准；计时的运行：${timed} 次`),
        slowdowns.length ? paged(slowdowns, 20, slowdownTable) : nothing(t("None.", "无。")),
      ),
    part(
      "flaky",
      t("Flaky", "偶发"),
      t("on a rerun, in two spells, or passing again with nothing changed", "重跑结果不一、两度失败，或环境未变却恢复"),
    ),
    part("fixed", t("No longer failing", "不再失败"), ""),
    section(
      t("Runs", "运行"),
      "",
      table([t("Run", "运行"), t("Results", "结果"), t("What changed", "环境变化")], rows),
    ),
  ];
}

unpack("index").then((past) =>
  start(
    () => plainHeader(t("History", "历史")),
    () => historyView(past),
  ),
);
