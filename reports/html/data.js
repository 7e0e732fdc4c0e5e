// The report's data: an index that is always open, and chunks of single results that open on demand.

// A lane is one backend of one run: what stands side by side.
const report = { runs: [], lanes: [], cells: new Map(), apis: [], products: [], productNames: {} };
const SYMBOLS = "symbols";
const VARIANT = "outcome expect expected_status status why claims compute kind reading known unmet".split(" ");
const ARGUMENT = "name dtype value layout format size claims".split(" ");
const OPEN_CHUNKS = 48;

const named = (fields) => (values) => Object.fromEntries(fields.map((name, at) => [name, values[at]]));
const laneOf = (run, backend) => report.lanes.find((lane) => lane.run === run && lane.backend === backend);
const judgingLanes = () => report.lanes.filter((lane) => lane.backend !== "numpy" || report.onlyReference);
const byDtype = (a, b) => (report.dtypes.indexOf(a) + 1 || 99) - (report.dtypes.indexOf(b) + 1 || 99);

function addCounts(cells) {
  const total = {};
  for (const { counts } of cells)
    for (const outcome in counts) total[outcome] = (total[outcome] ?? 0) + counts[outcome];
  return total;
}

const ran = (outcome) => !["unsupported", "reference", "not-run"].includes(outcome);
const departs = (outcome) => ran(outcome) && (isFailing(outcome) || outcome === "known");

function addCells(run, index) {
  for (const [api, rows] of Object.entries(run.cells)) {
    const cells = report.cells.get(api) ?? report.cells.set(api, []).get(api);
    for (const [product, dtype, backend, list, untriaged, departures, ulp] of rows) {
      const counts = {};
      list.forEach((count, at) => count && (counts[index.outcomes[at]] = count));
      cells.push({ api, product, dtype, lane: laneOf(run, backend), counts, untriaged, departures, ulp });
    }
  }
}

function openIndex(index) {
  Object.assign(report, { runs: index.runs, dtypes: index.dtypes });
  index.runs.forEach((run, at) => {
    Object.assign(run, { number: at, plan: run.manifest.plan, membership: bytesOf(run.membership) });
    for (const backend of unique([...run.plan.backends, ...Object.keys(run.outcomes)])) {
      const name = index.runs.length > 1 ? `${backend} (${at + 1}: ${run.name})` : backend;
      report.lanes.push({ run, backend, name, number: report.lanes.length });
    }
    addCells(run, index);
  });
  for (const cells of report.cells.values()) {
    for (const together of groupBy(cells, (each) => each.product + each.dtype).values()) {
      const compared = together.filter((each) => Object.keys(each.counts).some(ran));
      for (const each of compared) each.disagree = compared.some((other) => other.departures !== each.departures);
    }
  }
  report.onlyReference = report.lanes.every((lane) => lane.backend === "numpy");
  report.apis = [...report.cells.keys()].filter((api) => report.cells.get(api)[0].dtype !== SYMBOLS).sort();
  report.productNames = Object.fromEntries(index.products);
  const planned = index.runs.flatMap((run) => run.plan.products);
  report.products = unique([...index.products.map(([key]) => key).filter((key) => planned.includes(key)), ...planned]);
}

const CELL_FILTERS = {
  failing: (each) => failures(each.counts) > 0,
  disagree: (each) => each.disagree,
  untriaged: (each) => each.untriaged > 0,
};
const searchWords = () => (route.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
const found = (text, words = searchWords()) => words.every((word) => text.toLowerCase().includes(word));

function shownCells(api) {
  const passes = CELL_FILTERS[route.only] ?? (() => true);
  const words = searchWords();
  return (report.cells.get(api) ?? []).filter(
    (each) => passes(each) && found(`${api} ${each.product} ${each.dtype}`, words),
  );
}

const shownApis = () => report.apis.filter((api) => shownCells(api).length);

const chunkCache = new Map();

function chunk(run, at) {
  const name = `${run.number}-${at}`;
  const opened = chunkCache.get(name) ?? unpack(name);
  chunkCache.delete(name);
  chunkCache.set(name, opened);
  if (chunkCache.size > OPEN_CHUNKS) chunkCache.delete(chunkCache.keys().next().value);
  return opened;
}

async function chunkResults(run, at, api, wanted) {
  const opened = await chunk(run, at);
  const variants = opened.variants.map(named(VARIANT));
  const results = [];
  for (const rows of opened.rows) {
    const [rowApi, product, dtype, backend, [home, place], numbers, picks, ulps, details, first, timings] = rows;
    if (rowApi !== api || !wanted({ product, dtype })) continue;
    const { ids, calls } = await chunk(run, home);
    const lane = laneOf(run, backend);
    let failure = first;
    ids[place].split("\0").forEach((id, row) => {
      const variant = variants[numbers[picks[row]]];
      const group = isFailing(variant.outcome) && ran(variant.outcome) ? run.membership[failure++] : null;
      const call = Object.hasOwn(calls, id) ? calls[id] : null;
      const measured = { ulp: ulps?.[row], detail: details[row], timing: timings[row] };
      results.push({ id, api, product, dtype, lane, variant, group, call, ...measured });
    });
  }
  return results;
}

// The cases of one entry point, each on one product, with a result for every lane that has one.
async function casesOf(api, wanted = () => true) {
  const cases = new Map();
  for (const run of report.runs) {
    for (const at of Object.hasOwn(run.chunks, api) ? run.chunks[api] : []) {
      for (const result of await chunkResults(run, at, api, wanted)) {
        const { id, product, dtype, call } = result;
        const key = `${product} ${id}`;
        const entry = cases.get(key) ?? cases.set(key, { id, api, product, dtype, call, results: [] }).get(key);
        entry.results.push(result);
      }
    }
  }
  return [...cases.values()];
}

// A case's arguments and data. Each part of an enumerated id is looked up; a case from a file brings its own.
function callOf(entry) {
  if (entry.shown) return entry.shown;
  const parts = entry.id.split("/");
  const known = (part) => report.runs.find((run) => Object.hasOwn(run.arguments, part))?.arguments[part];
  const [rows, data] = entry.call ?? [parts.map(known).filter(Boolean), parts.at(-1)];
  const args = rows.map(named(ARGUMENT));
  return (entry.shown = { args, tensors: args.filter((arg) => arg.layout), data });
}
