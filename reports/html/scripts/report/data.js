// What the report knows without opening a single result: see `index.py` and `cells.py`.
//
// A lane is one backend of one run. A place is an entry point, product and dtype, with a cell for each lane.
// A fact counts the results of one cell that are alike: one variant, in one failure group. The `totals` are facts
// over all places and clauses of an entry point. They are always open, and the places open on demand.

import { bytesOf, unpack } from "../shared/blocks.js";
import { getOrAdd, named, own, sum, unique } from "../shared/lists.js";
import { isFailing, present } from "../shared/states.js";

export const SYMBOLS = "symbols";
export const report = { runs: [], lanes: [], totals: [], entryPoints: new Map() };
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

function stateIn(dtype, { outcome, expect }) {
  if (outcome !== "pass") return outcome;
  return dtype === SYMBOLS ? "exported" : expect === "error" ? "refused" : outcome;
}

function addLane(run, backend) {
  const name = report.runs.length > 1 ? `${backend} (${run.number + 1}: ${run.name})` : backend;
  report.lanes.push({ run, backend, name, number: report.lanes.length });
}

function factOf(place, lane, variant, count, ulp, timed, group) {
  const { api, family, product, dtype } = place;
  const [outcome, state] = [variant.outcome, stateIn(dtype, variant)];
  return { api, family, product, dtype, place, lane, variant, outcome, state, count, ulp, timed, group };
}

function addTotals(run) {
  const gists = run.gists.map((fields) => named(VARIANT, fields));
  for (const [api, dtype, backend, gist, group, count, timed] of run.totals) {
    const family = own(run.families, api) ?? "";
    getOrAdd(report.entryPoints, api, () => ({ api, family, places: new Map() }));
    report.totals.push(factOf({ api, family, dtype }, laneOf(run, backend), gists[gist], count, null, timed, group));
  }
}

async function openCells(run, block) {
  const { cells, variants } = await unpack(`${run.number}-${block}`);
  for (const [number, fields] of Object.entries(variants)) run.variants[number] ??= named(VARIANT, fields);
  for (const [api, rows] of Object.entries(cells)) {
    const { family, places } = report.entryPoints.get(api);
    for (const [number, product, dtype, backend, departures, chunks, shares] of rows) {
      const place = getOrAdd(places, `${product} ${dtype}`, () => ({ api, family, product, dtype, cells: [] }));
      const lane = laneOf(run, backend);
      const facts = shares.map(([pick, ...figures]) => factOf(place, lane, run.variants[pick], ...figures));
      place.cells.push({ number, departures, chunks, facts });
    }
  }
}

export async function placesOf(api) {
  for (const run of report.runs) {
    const block = own(run.blocks, api);
    if (block) await getOrAdd(run.opened, block, () => openCells(run, block));
  }
  return [...(report.entryPoints.get(api)?.places.values() ?? [])];
}

export function openIndex({ runs, dtypes, products, depths }) {
  Object.assign(report, { runs, dtypes, depths, productNames: Object.fromEntries(products) });
  for (const [number, run] of runs.entries()) {
    Object.assign(run, { number, plan: run.manifest.plan, membership: bytesOf(run.membership) });
    run.deviations = new Map(run.manifest.deviations.map((each) => [each.id, each]));
    Object.assign(run, { variants: {}, opened: new Map() });
    const backends = unique([...run.plan.backends, ...run.totals.map(([, , backend]) => backend)]);
    for (const backend of backends) addLane(run, backend);
    addTotals(run);
  }
  const planned = runs.flatMap((run) => run.plan.products);
  report.products = unique([...products.map(([key]) => key).filter((key) => planned.includes(key)), ...planned]);
}

const parts = new Map();

// The claims, pairs, curves or arguments of each run, which wait until a view needs them.
export const part = (name) =>
  getOrAdd(parts, name, () => Promise.all(report.runs.map((run) => unpack(`${run.number}-${name}`))));
