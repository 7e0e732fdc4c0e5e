// One case on one product, with every backend's result.

import { href, route } from "../../shared/address.js";
import { reproCommand, rerunCommand } from "../../shared/commands.js";
import { h, link } from "../../shared/dom.js";
import { own, sortedBy } from "../../shared/lists.js";
import { definitions, detailBlocks, hint, nothing, section, table, withCode } from "../../shared/parts.js";
import { isFailing, namedMark, rankOf } from "../../shared/states.js";
import { say, shortNumber, t } from "../../shared/words.js";
import { departs, judgingLanes, placesOf, report, SYMBOLS } from "../data.js";
import { abridgedNote, caseHref, excuseFor, factsOf, laneEvidence, laneMarks } from "../pieces.js";
import { callOf, casesAt, openArguments } from "../results.js";

const EXPECTATIONS = { success: "成功", error: "报错", unspecified: "文档未规定" };
const RERUNS = {
  reproducible: "可复现",
  "order-dependent": "依赖执行顺序",
  flaky: "偶发",
  "over-budget": "超出重跑预算",
};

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
  return [
    table(heads, rows, ".grid.values"),
    given ? h("pre", given.join("\n")) : h("p.soft", t("Data: ", "数据："), data),
  ];
}

function expectation({ expect, expectedStatus: status, why, claims, compute }) {
  return definitions([
    [t("Expected", "期望"), expect && h("b", t(expect, EXPECTATIONS[expect]), status !== null && ` (${status})`)],
    [t("Clause", "依据"), why],
    [t("Compute dtype", "计算类型"), compute],
    [t("Rules broken", "违反的规则"), claims.length > 0 && claims.map((claim) => h("div", claim))],
  ]);
}

function firstValues({ values, fact, detail }) {
  if (!values) {
    const had = fact.state === "pass" && !detail;
    return (
      had &&
      hint(
        "Only some passing cases keep their values. Rerun this one, and its report shows them.",
        "只有部分通过的用例保留数值。重跑该用例，其报告中即可看到。",
      )
    );
  }
  const [inputs, [name, actual], reference] = values;
  const row = (label, numbers) => [h("th", label), ...numbers.map((each) => h("code", each))];
  const expected = reference === true ? actual : reference;
  const rows = [
    ...inputs.map(([leaf, numbers]) => row(h("code", leaf), numbers)),
    ...(expected.length ? [row([h("code", name), t(", expected", "，期望值")], expected)] : []),
    row([h("code", name), t(", actual", "，实际值")], actual),
  ];
  return [h("h3", t("The first elements of each tensor", "各张量的前几个元素")), table([], rows, ".grid.values.first")];
}

function resultBox({ id }, result) {
  const { fact, ulp, detail = {}, timing = {} } = result;
  const { lane, variant, outcome, product } = fact;
  const { run, backend } = lane;
  const group = run.groups[fact.group];
  const reasons = (ids) =>
    ids.length > 0 && ids.map((each) => h("div", h("code", each), " ", run.deviations.get(each)?.reason));
  const taken = isFailing(outcome) && run.routes?.find((each) => own(each.ids, product)?.includes(id));
  const facts = definitions([
    [t("What happened", "现象"), detail.message],
    [t("Kind", "类别"), variant.kind],
    [t("Status", "返回码"), variant.status],
    [t("Reading", "采用的解读"), variant.reading],
    [t("Worst ULP error", "最大 ULP 误差"), ulp !== null && [shortNumber(ulp), h("div.excuse", excuseFor(ulp, fact))]],
    [t("Device time", "设备耗时"), timing.device],
    [t("Rate", "速率"), timing.rate],
    [t("First phase, on the host", "第一段接口（主机）"), timing.firstPhase],
    [t("Second phase, on the host", "第二段接口（主机）"), timing.secondPhase],
    ["Workspace", timing.workspace],
    [t("Phase", "阶段"), detail.phase],
    [t("Signal", "信号"), detail.signal],
    [t("Run again alone", "单独重跑"), detail.rerun && t(detail.rerun, RERUNS[detail.rerun])],
    [t("Fails", "失败途径"), taken && say(taken.label)],
    [t("Known deviation", "已知偏差"), reasons(variant.known)],
    [isFailing(outcome) ? t("Fails unlike", "失败方式不同于") : t("Fixed", "已修复"), reasons(variant.unmet)],
    [t("Group", "分组"), group && link("cases", { run: run.number, group: fact.group }, withCode(say(group.title)))],
  ]);
  return section(
    [namedMark(fact.state), " ", lane.name],
    laneEvidence(lane),
    report.runs.length > 1 && expectation(variant),
    facts,
    !result.detail && departs(outcome) && abridgedNote(run),
    detailBlocks(detail),
    firstValues(result),
    rerunCommand(run, backend, product, id),
    departs(outcome) && reproCommand(run, backend, product, id),
  );
}

// A group's smallest case is in the index, whatever the chunks left out.
function addSmallest(entry, cases) {
  for (const fact of entry.place.cells.flatMap((cell) => cell.facts)) {
    const { smallest, item } = fact.lane.run.groups[fact.group] ?? {};
    if (smallest?.id !== entry.id || item.product !== fact.product || item.dtype !== fact.dtype) continue;
    const listed = entry.results.find((result) => result.fact.lane === fact.lane);
    const fits = (field) => (smallest[field] ?? "") === (fact.variant[field] ?? "");
    if (listed) listed.detail = smallest.detail;
    else if (["outcome", "why", "kind", "status", "compute"].every(fits))
      entry.results.push({ fact, ulp: smallest.ulp ?? null, detail: smallest.detail });
  }
  if (entry.results.length) cases.push(entry);
}

// On every product.
async function findCase(api, id) {
  const cases = [];
  for (const place of await placesOf(api)) {
    addSmallest((await casesAt(place)).find((entry) => entry.id === id) ?? { id, place, results: [] }, cases);
  }
  return sortedBy(cases, (entry) => report.products.indexOf(entry.place.product));
}

function unlisted(id, product = report.products[0]) {
  const commands = judgingLanes().map(({ run, backend }) => rerunCommand(run, backend, product, id));
  const why = nothing(t("This report does not list that case.", "本报告未列出该用例。"));
  return h("section", h("p.id", id), why, report.runs.map(abridgedNote), id && commands);
}

export async function caseView() {
  const { id = "", api = id.split("/")[0], product } = route;
  const [everywhere] = await Promise.all([findCase(api, id), openArguments()]);
  const entry = everywhere.find(({ place }) => !product || place.product === product);
  if (!entry) return unlisted(id, product);
  const { place } = entry;
  const results = sortedBy(entry.results, (result) => rankOf(result.fact.outcome));
  const others = everywhere.map((each) =>
    h(
      "span",
      h("a", { href: caseHref(each.place, id), "aria-current": each === entry && "true" }, each.place.product),
      " ",
      laneMarks(factsOf(each.results)),
    ),
  );
  const cell = h(
    "a",
    { href: href("cases", { api, product: place.product, dtype: place.dtype }) },
    `${place.product} · ${place.dtype}`,
  );
  const { variant } = (results.find((each) => each.fact.variant.expect) ?? results[0]).fact;
  const shown = results.filter((each) => each.fact.outcome !== "reference" || results.length === 1);
  return [
    h("div", h("h1", link("api", { api }, api), " · ", cell), h("p.id", id), h("div.facts", others)),
    h(
      "div.columns",
      place.dtype !== SYMBOLS && section(t("Inputs", "输入"), "", inputsTable(entry)),
      section(t("What the documents say", "文档的规定"), "", expectation(variant)),
    ),
    h(
      "div.columns",
      shown.map((result) => resultBox(entry, result)),
    ),
  ];
}
