// Which results an address selects. Every view asks here, so a count and the list behind it cannot differ.

import { href, route } from "../shared/address.js";
import { getOrAdd, groupBy, unique } from "../shared/lists.js";
import { isFailing } from "../shared/states.js";
import { openClaims, testedClaims } from "./claims.js";
import { departs, depthOf, placesOf, ran, report } from "./data.js";
import { casesAt, layoutOf, openArguments, shapeOf } from "./results.js";
import { nameOf, ownTextOf, readSearch, textOf } from "./search.js";

export const answerOf = ({ status, reading }) => String(status ?? (reading || "none"));

export function standingOf({ variant, outcome }, deviation) {
  if (variant.known.includes(deviation)) return "matched";
  return variant.unmet.includes(deviation) && (isFailing(outcome) ? "different" : "fixed");
}

const mayDisagree = ({ cells }) => cells.some((cell) => cell.departures !== cells[0].departures);

function disagree({ results }) {
  const outcomes = results.map(({ fact }) => fact.outcome).filter(ran);
  return outcomes.some(departs) && !outcomes.every(departs);
}

const ONLY = {
  failing: (fact) => isFailing(fact.outcome),
  untriaged: (fact) => isFailing(fact.outcome) && ran(fact.outcome) && !fact.variant.unmet.length,
  disagree: (fact) => ran(fact.outcome) && mayDisagree(fact.place) && undefined,
};
const equal = (field) => [(fact, value) => String(field(fact)) === value];

// For each name, a test of a fact. Where that gives undefined, the second decides for each of the fact's results.
const TESTS = {
  api: equal((fact) => fact.api),
  name: [(fact, value) => (fact.place.name ??= nameOf(fact)).includes(value)],
  family: equal((fact) => fact.family || "none"),
  depth: equal((fact) => depthOf(fact.lane, fact.api)),
  product: equal((fact) => fact.product),
  dtype: equal((fact) => fact.dtype),
  backend: equal((fact) => fact.lane.backend),
  lane: equal((fact) => fact.lane.number),
  run: equal((fact) => fact.lane.run.number),
  group: equal((fact) => fact.group),
  outcome: [(fact, value) => fact.outcome === value || fact.state === value],
  kind: equal((fact) => fact.variant.kind),
  why: equal((fact) => fact.variant.why),
  expected: equal((fact) => fact.variant.expectedStatus),
  answer: equal((fact) => answerOf(fact.variant)),
  deviation: [(fact, value, params) => standingOf(fact, value) === (params.standing ?? "matched")],
  only: [(fact, value) => Object.hasOwn(ONLY, value) && ONLY[value](fact), disagree],
  text: [
    (fact, value) => textOf(fact).includes(value) || undefined,
    (entry, result, value) => ownTextOf(entry, result).includes(value),
  ],
  timed: [(fact) => fact.timed > 0 && (fact.timed === fact.count || undefined), (_, result) => result.timing],
  claim: [() => undefined, (entry, result, value) => testedClaims(entry, result.fact).includes(value)],
  shape: [() => undefined, (entry, _, value) => shapeOf(entry) === value],
  layout: [() => undefined, (entry, _, value) => layoutOf(entry) === value],
};
export const FILTERS = Object.keys(TESTS);

// The part of the address that selects, for a link that narrows it further.
export const selection = () => Object.fromEntries([...FILTERS, "standing", "q"].map((name) => [name, route[name]]));
export const narrowed = (view, more) => href(view, { ...selection(), ...more });

// A result must meet every term, by one of its values: "a2 950" asks for either product.
export function termsOf(params) {
  const terms = FILTERS.filter((name) => params[name] !== undefined).map((name) => [name, [String(params[name])]]);
  for (const [name, words] of groupBy(readSearch(params.q), (word) => word.name)) {
    const values = words.map((word) => word.value);
    terms.push(...(["name", "text"].includes(name) ? values.map((value) => [name, [value]]) : [[name, values]]));
  }
  return terms;
}

const SETTLED = [];

// Null for a fact that is not selected; otherwise the tests that are left to its single results.
function testsLeft(fact, terms, params) {
  let left = SETTLED;
  for (const [name, values] of terms) {
    const [ofFact, ofResult] = TESTS[name];
    const answer =
      values.length > 1 ? values.some((value) => ofFact(fact, value, params)) : ofFact(fact, values[0], params);
    if (answer === undefined) left = [...left, [ofResult, values[0]]];
    else if (!answer) return null;
  }
  return left;
}

const OF_TOTALS = ["api", "name", "family", "depth", "backend", "lane", "run", "group", "outcome", "kind", "deviation"];
const suitsTotals = ([name, [value]]) => OF_TOTALS.includes(name) || (name === "only" && value !== "disagree");

// The totals that may be selected. The start of an id rules out the other entry points.
function candidates(terms, params) {
  const start = terms.find(([name, [value]]) => name === "text" && /^aclnn\w+\//.test(value))?.[1][0].split("/")[0];
  const [suited, timed] = [terms.filter(suitsTotals), params.timed !== undefined];
  const mayHold = (fact) => (!start || fact.api.toLowerCase() === start) && (!timed || fact.timed > 0);
  return report.totals.filter((fact) => mayHold(fact) && testsLeft(fact, suited, params));
}

async function casesAmong(place, testsOf) {
  const tests = new Map(place.cells.flatMap((cell) => cell.facts).map((fact) => [fact, testsOf(fact)]));
  const meets = (entry) => (result) => tests.get(result.fact)?.every(([test, value]) => test(entry, result, value));
  const cases = await casesAt(place);
  return cases.filter((entry) => (entry.chosen = entry.results.filter(meets(entry))).length);
}

function addTo(facts, { fact, ulp, timing }) {
  const part = getOrAdd(facts, fact, () => ({ ...fact, count: 0, ulp: null, timed: 0 }));
  part.count += 1;
  part.timed += Boolean(timing);
  if (ulp !== null) part.ulp = Math.max(part.ulp, ulp);
}

async function gather(params, byTotals, isWanted) {
  if (params.claim) await openClaims();
  if (params.shape || params.layout) await openArguments();
  const terms = termsOf(params);
  const testsOf = (fact) => testsLeft(fact, terms, params);
  const totals = candidates(terms, params);
  if (byTotals && terms.every(suitsTotals)) return { facts: totals };
  const [settled, unsettled, counted] = [[], new Set(), new Map()];
  const places = await Promise.all(unique(totals.map((fact) => fact.api)).map(placesOf));
  for (const cell of places.flat().flatMap((place) => place.cells)) {
    for (const fact of cell.facts) {
      const tests = testsOf(fact);
      if (tests === SETTLED) settled.push(fact);
      else if (tests) unsettled.add(fact.place);
    }
  }
  for (const place of unsettled) {
    if (!isWanted()) break;
    const cases = await casesAmong(place, (fact) => (testsOf(fact) === SETTLED ? null : testsOf(fact)));
    for (const entry of cases) for (const result of entry.chosen) addTo(counted, result);
  }
  return { facts: settled.concat([...counted.values()]), casesAt: (place) => casesAmong(place, testsOf) };
}

const KEPT = 3;
const latest = new Map();

// The selected `facts`, and `casesAt(place)`, whose cases each have their `chosen` results. `byTotals` is for a view
// that needs no product, dtype or clause. A search that newer ones have pushed out stops early: nobody waits for it.
export function select(params, byTotals = false) {
  const key = JSON.stringify([params, byTotals]);
  let selected = latest.get(key);
  latest.delete(key);
  selected ??= Promise.resolve().then(() => gather(params, byTotals, () => latest.get(key) === selected));
  latest.set(key, selected);
  if (latest.size > KEPT) latest.delete(latest.keys().next().value);
  return selected;
}
