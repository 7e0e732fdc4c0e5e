// Every entry point at a glance: a line for each family, which opens into its operators.

import { h } from "../../shared/dom.js";
import { groupBy, sortedBy, unique } from "../../shared/lists.js";
import { disclosure, nothing, section } from "../../shared/parts.js";
import { isFailing, legend, mark, rankOf, STATES } from "../../shared/states.js";
import { entryPointsText, number, t } from "../../shared/words.js";
import { depthOf, judgingLanes, report, stateOf, SYMBOLS } from "../data.js";
import { byEntryPoint, laneMarks, sideBySide } from "../pieces.js";
import { narrowed } from "../selection.js";
import { depthBar, depthCounts } from "./grounds.js";

const FEW = 80; // entry points, which are all shown at once
const MOST_NAMED = 3;

function entryPoint([api, facts]) {
  const lanes = judgingLanes();
  const judged = facts.filter((fact) => fact.lane.backend !== "numpy" || isFailing(fact.outcome));
  const depths = lanes.map((lane) => depthOf(lane, api));
  const depth = Object.keys(report.depths).find((each) => depths.includes(each));
  return { api, facts, family: facts[0].family, depth, state: stateOf(judged.length ? judged : facts) };
}

// A name may break before a capital.
const breakable = (name) => name.split(/(?<=[a-z])(?=[A-Z])/).map((part, at) => [at > 0 && h("wbr"), part]);

function tile({ api, facts, state }) {
  const marks = laneMarks(facts, { lanes: judgingLanes() });
  return h(
    `a.tile.${STATES[state][1]}`,
    { href: narrowed("api", { api, family: "", depth: "" }), key: api },
    h("span", breakable(api)),
    marks,
  );
}

function familyLine([family, members], open) {
  const failing = members.filter((each) => isFailing(each.state));
  const byState = [...groupBy(members, (each) => each.state)].sort(([a], [b]) => rankOf(a) - rankOf(b));
  const more = failing.length > MOST_NAMED && ` +${failing.length - MOST_NAMED}`;
  const summary = [
    h("b", family || t("no operator", "无算子实现")),
    h("span.number", number(members.length)),
    depthBar(depthCounts(members.map((each) => each.depth))),
    h(
      "span.states",
      byState.map(([state, alike]) => mark(state, { text: number(alike.length) })),
    ),
    failing.length > 0 &&
      h(
        "span.culprits",
        failing
          .slice(0, MOST_NAMED)
          .map((each) => each.api)
          .join(", "),
        more,
      ),
  ];
  const tiles = () => h("div.tiles", sortedBy(members, (each) => -isFailing(each.state)).map(tile));
  return disclosure(family || SYMBOLS, summary, tiles, open);
}

export function families(facts) {
  const members = byEntryPoint(facts).map(entryPoint);
  const fails = (some) => some.filter((each) => isFailing(each.state)).length;
  const groups = [...groupBy(members, (each) => each.family)].sort(
    ([a, first], [b, second]) => fails(second) - fails(first) || !a - !b || second.length - first.length,
  );
  const title = t(
    `${entryPointsText(members.length)}, ${number(fails(members))} failing`,
    `${entryPointsText(members.length)}，${number(fails(members))} 个未通过`,
  );
  const aside = t(
    "By family: how many, how deeply judged, and each one's worst result",
    "按算子族：接口数、判定深度、各接口最差的结果",
  );
  const lines = h(
    "div.families.roving",
    groups.map((group) => familyLine(group, members.length <= FEW)),
  );
  const lanes = judgingLanes();
  const states = unique(facts.filter((fact) => lanes.includes(fact.lane)).map((fact) => fact.state));
  const key = [legend(sortedBy(states, rankOf)), h("p.small.soft", sideBySide(lanes))];
  return section(title, aside, members.length ? [lines, key] : nothing());
}
