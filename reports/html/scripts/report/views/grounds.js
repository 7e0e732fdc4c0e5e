// What a verdict rests on: the results, how deeply they were judged, the share of a model, and timing.

import { href } from "../../shared/address.js";
import { h, link } from "../../shared/dom.js";
import { groupBy, own, sum, unique } from "../../shared/lists.js";
import { definitions, disclosure, hint, section } from "../../shared/parts.js";
import { countMarks } from "../../shared/states.js";
import { casesText, entryPointsText, number, say, t } from "../../shared/words.js";
import { countsBy, judgingLanes, report } from "../data.js";
import { laneEvidence } from "../pieces.js";

const DEPTH_MEANINGS = {
  values: ["outputs held against a reference", "输出与参考值比较"],
  properties: ["many answers are right", "正确答案不唯一"],
  contract: ["the page does not settle the outputs", "文档未确定输出"],
  refusals: ["no valid call was judged", "没有判定合法调用"],
  symbol: ["never counted as judged", "不计入已判定"],
  unjudged: ["no case was held to an expectation", "没有用例与期望比较"],
};

// `depths` has one for each entry point. Gives those that occur, the deepest first, with how often.
export function depthCounts(depths) {
  const groups = groupBy(depths, (depth) => depth);
  return Object.keys(report.depths).flatMap((depth) => (groups.has(depth) ? [[depth, groups.get(depth).length]] : []));
}

export function depthBar(counts) {
  const title = counts.map(([depth, count]) => `${count} ${say(report.depths[depth])}`).join(", ");
  const parts = counts.map(([depth, count]) => h(`span.depth-${depth}`, { style: `flex:${count}` }));
  return h("span.bar", { role: "img", title, "aria-label": title }, parts);
}

function depthCard(run, lanes) {
  const countsOf = (lane) => depthCounts(Object.values(own(run.depths, lane.backend) ?? {}));
  const blocks = [...groupBy(lanes, (lane) => String(countsOf(lane))).values()].map((alike, at) => {
    const counts = countsOf(alike[0]);
    const keys = counts.map(([depth, count]) =>
      h(
        "li",
        h(`span.swatch.depth-${depth}`),
        link("", { depth, lane: alike[0].number }, h("b", number(count)), t(" ", " 个"), say(report.depths[depth])),
        !at && h("span.soft", t(": ", "："), say(DEPTH_MEANINGS[depth])),
      ),
    );
    return [h("p", h("b", alike.map((lane) => lane.backend).join(", "))), depthBar(counts), h("ul.plain", keys)];
  });
  return section(t("Depth", "判定深度"), t("of the entry points", "各接口"), h("div.depths.roving", blocks));
}

function workloadCard({ workload }) {
  const shares = Object.entries(workload?.shares ?? {}).map(([backend, [share, text]]) => [
    h(
      "p",
      h("b.figure", text),
      t(` of the model's device time is judged on ${backend}`, ` 的模型设备耗时已在 ${backend} 上判定`),
    ),
    h(
      "span.bar",
      h("span.depth-values", { style: `flex:${share}` }),
      h("span.depth-unjudged", { style: `flex:${1 - share}` }),
    ),
  ]);
  const none = [
    h("p", h("b.figure", t("No model", "未指定模型"))),
    hint(
      "`--cases=PROFILE` tests the calls of your own, and gives their share of its time.",
      "`--cases=PROFILE` 测试你的模型的调用，并给出其耗时占比。",
    ),
  ];
  const derived =
    workload?.derived && hint("Derived from the model's dimensions, not measured.", "由模型结构推导，并非实测。");
  return section(t("Workload", "模型负载"), "", h("div.workload", workload ? [shares, derived] : none));
}

function timingCard({ plan }, facts) {
  const lines = [
    ...groupBy(
      facts.filter((fact) => fact.timed),
      (fact) => fact.lane,
    ),
  ].map(([lane, timed]) => {
    const count = link("timing", { lane: lane.number }, h("b.figure", casesText(sum(timed.map((fact) => fact.timed)))));
    const apis = entryPointsText(unique(timed.map((fact) => fact.api)).length);
    return h("p", count, t(` of ${apis} timed on ${lane.backend}`, ` 已在 ${lane.backend} 上计时，涉及 ${apis}`));
  });
  const body = lines.length
    ? [
        lines,
        hint("Speed is judged by `diff`, against another timed run.", "速度由 `diff` 对比另一次计时的运行来判定。"),
      ]
    : [
        h("p", h("b.figure", t("Not timed", "未计时"))),
        plan.time
          ? hint("No backend gave times.", "没有后端给出耗时。")
          : hint("This run says nothing of speed: see `--time`.", "本次运行不涉及速度，见 `--time`。"),
      ];
  return section(t("Timing", "计时"), "", h("div.timed", body));
}

function machineFacts({ environments, host }) {
  const card = ({ index, physical, problem }) => `${index} (${physical})${problem ? `: ${problem}` : ""}`;
  const ofBackends = Object.entries(environments).flatMap(([backend, { facts, devices, saturating, product }]) => {
    const pairs = [
      ...Object.entries(facts ?? {}),
      [t("product", "产品"), product],
      [t("devices", "设备"), devices?.map(card).join(", ")],
      [t("Inf and NaN saturate on", "Inf 与 NaN 饱和的产品"), saturating?.join(" ")],
    ];
    return pairs.map(([name, value]) => [`${backend}: ${name}`, value]);
  });
  return definitions([...ofBackends, ...Object.entries(host ?? {})]);
}

function machines({ manifest }) {
  const parts = (manifest.parts ?? []).map((part) => [
    h("h3", `${part.name}: ${part.products.join(" ")} ${part.shard?.join("/") ?? ""}`),
    machineFacts(part),
  ]);
  return [
    machineFacts(manifest),
    definitions([
      ["aclnn-cts", manifest.suite],
      [t("finished", "结束"), manifest.finished],
    ]),
    parts,
  ];
}

function resultsCard(run, facts) {
  const lines = [...groupBy(facts, (fact) => fact.lane)]
    .sort(([a], [b]) => a.number - b.number)
    .map(([lane, ofLane]) => {
      const { refused } = countsBy("state", ofLane);
      const to = (outcome) => href("cases", { lane: lane.number, outcome });
      const refusals = () =>
        h(
          "a",
          { href: to("refused") },
          t(
            `${number(refused)} of the passes are invalid calls, rightly refused`,
            `通过的用例中有 ${number(refused)} 个是被正确拒绝的非法调用`,
          ),
        );
      return h(
        "div.lane",
        h(
          "p",
          h("b", lane.backend),
          " ",
          run.manifest.environments[lane.backend]?.version,
          " ",
          h("span.soft", laneEvidence(lane)),
        ),
        countMarks(countsBy("outcome", ofLane), to),
        refused && h("div.small", refusals()),
      );
    });
  const more = disclosure(`machine${run.number}`, t("Machine and libraries", "机器与库"), () => machines(run));
  return section(t("Results", "结果"), "", h("div.roving", lines), more);
}

export function grounds(run) {
  const facts = report.totals.filter((fact) => fact.lane.run === run);
  const lanes = judgingLanes().filter((lane) => lane.run === run);
  return h(
    "div.grounds",
    resultsCard(run, facts),
    depthCard(run, lanes),
    h("div.stack", workloadCard(run), timingCard(run, facts)),
  );
}
