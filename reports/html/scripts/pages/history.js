// Many nights: trends, first bad nights and flaky cases.

import { route } from "../shared/address.js";
import { unpack } from "../shared/blocks.js";
import { h } from "../shared/dom.js";
import { start } from "../shared/frame.js";
import { sum, unique } from "../shared/lists.js";
import { disclosure, evidenceNote, nothing, paged, section, table, verdictBox } from "../shared/parts.js";
import { chart, heightAxis } from "../shared/plot.js";
import { countMarks, failures, legend, mark, namedMark, stateName } from "../shared/states.js";
import { casesText, passOrFail, say, t } from "../shared/words.js";
import {
  caseHeading,
  caseLink,
  caseLinks,
  changeLines,
  isCase,
  isFound,
  nextSteps,
  reportLink,
  runsHeader,
  unknownCase,
} from "../runs/pieces.js";

const LETTERS = { F: "fail", "~": "flaky", K: "known", P: "pass", "-": "absent" };
const MOST_TICKS = 5;
const STANDINGS = {
  failing: [
    ["Failing", "仍失败"],
    ["when last run", "以最近一次运行为准"],
  ],
  flaky: [
    ["Flaky", "偶发"],
    ["on a rerun, or passing or failing again with nothing changed", "重跑结果不一，或环境未变却恢复或再次失败"],
  ],
  accepted: [
    ["Accepted", "已接受"],
    ["still departing from the documents, now as a known deviation", "仍偏离文档，现已列为已知偏差"],
  ],
  fixed: [
    ["No longer failing", "不再失败"],
    ["", ""],
  ],
};

const past = await unpack("index");
const { nights } = past;
// With the nights that broke down, which have a `cause` and no place `at` among the runs.
const timeline = [...nights.map((night, at) => ({ ...night, at })), ...past.broken].sort(
  (a, b) => (a.started > b.started) - (a.started < b.started),
);
const stateOn = (night, letters) => ("cause" in night ? "not-run" : LETTERS[letters[night.at]]);
const nightName = (name) => reportLink(nights.find((night) => night.name === name) ?? {}, name) || name;

function trends() {
  const step = Math.ceil(timeline.length / MOST_TICKS);
  const ticks = timeline
    .map((night, at) => [at, night.started.slice(5, 10)])
    .filter(([at]) => (timeline.length - 1 - at) % step === 0);
  const across = { place: (at) => at / (timeline.length - 1 || 1), ticks };
  function plot(title, ...named) {
    const points = (value) =>
      timeline.map((night, at) => [at, night.counts ? value(night) : null]).filter(([, up]) => up !== null);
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

// The first case is always in sight.
function casesCell(name, title, backend, cases, count) {
  const all = count > 1 && disclosure(name, casesText(count), () => caseLinks(backend, cases, count));
  return h("td.wide", h("b", title), " ", h("span.soft", backend), h("div", caseLink(backend, ...cases[0])), all);
}

function courseTable(courses) {
  const rows = courses.map(({ backend, letters, onset, apis, size, cases }) => {
    const [firstBad, lastGood, changes, orEarlier] = onset;
    const names = apis.length > 3 ? `${apis.slice(0, 2).join(", ")} +${apis.length - 2}` : apis.join(", ");
    return [
      casesCell(`${backend} ${letters} ${firstBad}`, names, backend, cases, size),
      h(
        "td.first-bad",
        { "data-label": t("since", "始于") },
        h("b", nightName(firstBad)),
        orEarlier && t(" or earlier", " 或更早"),
        changeLines(changes),
      ),
      h(
        "td.last-good",
        { "data-label": t("last good", "此前最后正常") },
        lastGood ? nightName(lastGood) : h("span.soft", t("none found", "未找到")),
      ),
      h(
        "td.strip",
        timeline.map((night) => mark(stateOn(night, letters), { title: night.name })),
      ),
    ];
  });
  return table(
    [t("Cases", "用例"), t("First bad night", "首次失败"), t("Last good", "此前最后正常"), t("Each night", "逐夜")],
    rows,
  );
}

function slowdownTable(slowdowns) {
  const rows = slowdowns.map(([api, backend, manner, firstSlow, lastGood, changes, cases]) => [
    casesCell(`${api} ${backend} ${firstSlow}`, api, backend, cases, cases.length),
    say(manner),
    h("td.first-slow", { "data-label": t("since", "始于") }, h("b", nightName(firstSlow)), changeLines(changes)),
    h("td.last-good", { "data-label": t("last good", "此前最后正常") }, nightName(lastGood)),
  ]);
  return table([t("Cases", "用例"), "", t("First slow night", "首次变慢"), t("Last good", "此前最后正常")], rows);
}

function courseSection(state) {
  const [title, about] = STANDINGS[state];
  const courses = past.courses.filter(
    (each) => each.state === state && isFound(title, each.apis, each.backend, each.cases),
  );
  const list = courses.length
    ? [paged(state, courses, 20, courseTable), legend([...Object.values(LETTERS), "not-run"])]
    : nothing(t("None.", "无。"));
  return (
    (courses.length > 0 || state === "failing") &&
    h(`section.${state}`, h("h2", say(title), h("small", say(about))), list)
  );
}

function slowSection() {
  const slowdowns = past.slowdowns.filter(([api, backend, manner, , , , cases]) =>
    isFound(api, backend, manner, cases),
  );
  const aside = t(`when last timed; timed runs: ${past.timed}`, `以最近一次计时为准；计时的运行：${past.timed} 次`);
  return section(
    t("Slower", "变慢"),
    aside,
    slowdowns.length ? paged("slower", slowdowns, 20, slowdownTable) : nothing(t("None.", "无。")),
  );
}

function nightRow(night) {
  if ("cause" in night) {
    return [
      h("td.nowrap", mark("not-run"), " ", night.name),
      h("td.wide.breakdown", h("b", t("Broke down", "未能运行")), h("pre", night.cause)),
      "",
    ];
  }
  return [
    h("td.nowrap", mark(night.passed ? "pass" : "fail"), " ", nightName(night.name)),
    h("td.wide", countMarks(night.counts), h("div.soft", night.reasons.slice(0, 3).map(say).join("; "))),
    changeLines(night.changes),
  ];
}

function verdict() {
  const [latest, [olderRuns, rows]] = [nights.at(-1), past.omitted];
  const { name } = timeline.at(-1);
  const aside = t(`${name}, the latest of ${timeline.length}`, `${name}，共 ${timeline.length} 次中最近的一次`);
  const slow = unique(past.slowdowns.map(([api]) => api)).length;
  const notes = [
    slow > 0 && t(`Entry points slower than they were: ${slow}.`, `${slow} 个接口比以前慢。`),
    ...past.unreadable.map((message) => t("Left out: ", "已略过：") + message),
    sum(past.omitted) > 0 &&
      t(
        `Abridged: ${olderRuns} older runs and ${rows} rows are left out.`,
        `已删节：略去 ${olderRuns} 次较早的运行和 ${rows} 行。`,
      ),
  ];
  const ran = latest?.name === name;
  const good = ran && latest.passed && !past.doubts.length;
  const grounds = ran && [h("p.soft", say(latest.scope)), evidenceNote(latest.evidence)];
  const reasons = [...past.doubts, ...(ran ? latest.reasons : [])];
  return verdictBox(
    "reasons",
    good,
    passOrFail(good),
    aside,
    reasons,
    grounds,
    notes.map((note) => note && h("p.note", note)),
  );
}

function caseView() {
  const holds = (backend, cases) => cases.some((each) => isCase(backend, ...each));
  const course = past.courses.find((each) => holds(each.backend, each.cases));
  const slowdowns = past.slowdowns.filter(([, backend, , , , , cases]) => holds(backend, cases));
  if (!course && !slowdowns.length) return unknownCase();
  const api = course?.apis.length === 1 ? course.apis[0] : (slowdowns[0]?.[0] ?? route.id.split("/")[0]);
  const lastBad = course && nights.findLast((_, at) => "F~K".includes(course.letters[at]));
  const ranIn = lastBad ?? past.lastTimed[0];
  const nightLine = (night) => {
    const state = stateOn(night, course.letters);
    const place = { api, product: route.product, id: route.id };
    return [
      h("td.nowrap", reportLink(night, night.name, "case", place) || night.name),
      namedMark(state),
      changeLines(night.changes ?? []),
    ];
  };
  return [
    caseHeading(api),
    nextSteps(api, [ranIn], ranIn, Boolean(lastBad)),
    slowdowns.length > 0 && section(t("Slower", "变慢"), "", slowdownTable(slowdowns)),
    course &&
      section(
        say(STANDINGS[course.state][0]),
        say(STANDINGS[course.state][1]),
        table([], timeline.map(nightLine).reverse(), ".course"),
      ),
  ];
}

function body() {
  if (route.view === "case") return caseView();
  const heads = [t("Night", "运行"), t("Results", "结果"), t("What changed", "环境变化")];
  return [
    verdict(),
    courseSection("failing"),
    past.timed > 0 && slowSection(),
    ["flaky", "accepted", "fixed"].map(courseSection),
    section(t("Trends", "趋势"), "", trends()),
    section(t("Nights", "各次运行"), "", table(heads, timeline.map(nightRow).reverse(), ".nights")),
  ];
}

start(() => runsHeader(["History", "历史"], past), body);
