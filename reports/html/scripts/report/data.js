// What the report knows without opening a single result: see `index.py` and `cells.py`.
//
// A lane is one backend of one run. A place is an entry point, product and dtype, with a cell for each lane.
// A fact counts the results of one cell that are alike: one variant, in one failure group.

import { bytesOf, unpack } from "../shared/blocks.js";
import { getOrAdd, named, own, sum, unique } from "../shared/lists.js";
import { isFailing, present } from "../shared/states.js";

export const SYMBOLS = "symbols";
export const report = { runs: [], lanes: [], facts: [], entryPoints: new Map() };
const VARIANT = "outcome expect expectedStatus status why claims compute kind reading known unmet".split(" ");

export const laneOf = (run, backend) => report.lanes.find((lane) => lane.run === run && lane.backend === backend);
export const byDtype = (a, b) => (report.dtypes.indexOf(a) + 1 || 99) - (report.dtypes.indexOf(b) + 1 || 99);
export const ran = (outcome) => !["unsupported", "reference", "not-run"].includes(outcome);
export const departs = (outcome) => ran(outcome) && (isFailing(outcome) || outcome === "known");
export const depthOf = ({ run, backend }, api) => own(own(run.depths, backend) ?? {}, api) ?? "unjudged";
export const total = (facts) => sum(facts.map((fact) => fact.count));

export function judgingLanes() {
  const judging = report.lanes.filter((lane) => lane.backend !== "numpy");
  return judging.length ? judging : report.lanes;
}

export function countsBy(field, facts) {
  const counts = {};
  for (const fact of facts) counts[fact[field]] = (counts[fact[field]] ?? 0) + fact.count;
  return counts;
}

// The worst. Short of that, the valid calls speak, so that a tick always means that one of them worked.
export function stateOf(facts) {
  const states = present(countsBy("state", facts));
  if (departs(states[0]) || isFailing(states[0])) return states[0];
  const [ofValid] = present(
    countsBy(
      "state",
      facts.filter((fact) => fact.variant.expect === "success"),
    ),
  );
  return ofValid ?? (states.includes("refused") ? "refused" : states[0]);
}

function stateIn(place, { outcome, expect }) {
  if (outcome !== "pass") return outcome;
  return place.dtype === SYMBOLS ? "exported" : expect === "error" ? "refused" : outcome;
}

function addLane(run, backend) {
  const name = report.runs.length > 1 ? `${backend} (${run.number + 1}: ${run.name})` : backend;
  report.lanes.push({ run, backend, name, number: report.lanes.length });
}

function openCell(run, [api, product, dtype, backend, departures, chunks, shares], number) {
  const family = own(run.families, api) ?? "";
  const entryPoint = getOrAdd(report.entryPoints, api, () => ({ api, family, places: new Map() }));
  const place = getOrAdd(entryPoint.places, `${product} ${dtype}`, () => ({ api, product, dtype, cells: [] }));
  const lane = laneOf(run, backend);
  const cell = { number, departures, chunks };
  cell.facts = shares.map(([pick, count, ulp, timed, group]) => {
    const variant = run.variants[pick];
    const [outcome, state] = [variant.outcome, stateIn(place, variant)];
    return { api, family, product, dtype, place, lane, variant, outcome, state, count, ulp, timed, group };
  });
  place.cells.push(cell);
  report.facts.push(...cell.facts);
  return cell;
}

export function openIndex({ runs, dtypes, products, depths }) {
  Object.assign(report, { runs, dtypes, depths, productNames: Object.fromEntries(products) });
  for (const [number, run] of runs.entries()) {
    Object.assign(run, { number, plan: run.manifest.plan, membership: bytesOf(run.membership) });
    run.deviations = new Map(run.manifest.deviations.map((each) => [each.id, each]));
    run.variants = run.variants.map((places) =>
      named(
        VARIANT,
        places.map((at) => run.fields[at]),
      ),
    );
    for (const backend of unique([...run.plan.backends, ...run.cells.map((cell) => cell[3])])) addLane(run, backend);
    run.cells = run.cells.map((cell, at) => openCell(run, cell, at));
  }
  const planned = runs.flatMap((run) => run.plan.products);
  report.products = unique([...products.map(([key]) => key).filter((key) => planned.includes(key)), ...planned]);
}

const parts = new Map();

// The claims, pairs, curves or arguments of each run, which wait until a view needs them.
export const part = (name) =>
  getOrAdd(parts, name, () => Promise.all(report.runs.map((run) => unpack(`${run.number}-${name}`))));
