// Single results, from the chunks of `chunks.py`. A case is one id on one product, with a result for each lane.

import { unpack } from "../shared/blocks.js";
import { groupBy, named, own } from "../shared/lists.js";
import { isFailing } from "../shared/states.js";
import { part, ran } from "./data.js";

const ARGUMENT = "dtype value layout format size claims".split(" ");
const TIMING = "seconds device rate firstPhase secondPhase workspace".split(" ");
const OPEN_CHUNKS = 300;
const chunks = new Map();

async function openChunk(name) {
  const opened = await unpack(name);
  return { ...opened, rows: groupBy(opened.rows, ([cell]) => cell) };
}

function chunk(run, at) {
  const name = `${run.number}-${at}`;
  const opened = chunks.get(name) ?? openChunk(name);
  chunks.delete(name);
  chunks.set(name, opened);
  if (chunks.size > OPEN_CHUNKS) chunks.delete(chunks.keys().next().value);
  return opened;
}

async function addResults(cases, place, cell, row) {
  const [, [home, list], numbers, picks, ulps, details, firstFailure, timings, values] = row;
  const { run } = cell.facts[0].lane;
  const { ids, calls } = await chunk(run, home);
  const factsOf = numbers.map((number) => cell.facts.filter((fact) => fact.variant === run.variants[number]));
  let failure = firstFailure;
  ids[list].split("\0").forEach((id, at) => {
    const alike = factsOf[picks[at]];
    const group = isFailing(alike[0].outcome) && ran(alike[0].outcome) ? run.membership[failure++] : -1;
    const fact = alike.find((each) => each.group === group);
    const timing = timings[at] && named(TIMING, timings[at]);
    if (!cases.has(id)) cases.set(id, { id, place, call: own(calls, id), results: [] });
    cases.get(id).results.push({ fact, ulp: ulps?.[at] ?? null, detail: details[at], timing, values: values[at] });
  });
}

export async function casesAt(place) {
  const cases = new Map();
  for (const cell of place.cells) {
    for (const at of cell.chunks) {
      const { rows } = await chunk(cell.facts[0].lane.run, at);
      for (const row of rows.get(cell.number)) await addResults(cases, place, cell, row);
    }
  }
  return [...cases.values()];
}

let tables = [];

export async function openArguments() {
  tables = await part("arguments");
}

function lookUp(segment) {
  const [, name, text] = segment.match(/^([^:]*):(.*)$/s) ?? [];
  const table = tables.find((each) => Object.hasOwn(each, text));
  return table ? [[name, table[text]]] : [];
}

function argument([name, row]) {
  const arg = named(ARGUMENT, row);
  return { ...arg, name, claims: arg.claims.map(([topic, value]) => `${topic} ${name} ${value}`.trimEnd()) };
}

// After `openArguments`. Each part of an enumerated id is looked up; a case from a file brings its own arguments.
export function callOf(entry) {
  if (entry.shown) return entry.shown;
  const parts = entry.id.split("/");
  const [rows, data] = entry.call ?? [parts.flatMap(lookUp), parts.at(-1)];
  const args = rows.map(argument);
  return (entry.shown = { args, tensors: args.filter((arg) => arg.layout), data });
}

export const shapeOf = (entry) => [...new Set(callOf(entry).tensors.map((arg) => arg.value))].join(", ") || "–";
export const layoutOf = (entry) => callOf(entry).tensors.find((arg) => arg.layout !== "dense")?.layout ?? "dense";
