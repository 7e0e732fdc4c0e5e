// What the documents claim, and which cases test it. The keys are those of `coverage.py`.

import { getOrAdd, own } from "../shared/lists.js";
import { part, ran, report } from "./data.js";
import { callOf, openArguments } from "./results.js";

let tables = [];

export async function openClaims() {
  [tables] = await Promise.all([part("claims"), openArguments()]);
}

// After `openClaims`. `cases` has a count for each of the `columns`, or null where the claim does not hold.
export function claimsOf(api, columns) {
  const claims = new Map();
  for (const run of report.runs) {
    for (const [[key, topic, words, source], counts] of own(tables[run.number], api) ?? []) {
      const claim = getOrAdd(claims, key, () => ({ key, topic, words, source, cases: columns.map(() => null) }));
      columns.forEach((column, at) => {
        if (column.run === run) claim.cases[at] = counts[run.plan.products.indexOf(column.product)];
      });
    }
  }
  return [...claims.values()].filter((claim) => claim.cases.some((count) => count !== null));
}

export function testedClaims(entry, { variant, outcome, lane, api, dtype }) {
  if (!ran(outcome) || outcome === "observed") return [];
  if (variant.expect === "error") return variant.claims.map((key) => `rule ${key}`);
  if (variant.expect !== "success") return [];
  const { args, data } = callOf(entry);
  const limits = (own(tables[lane.run.number], api) ?? []).filter(([, , examples]) => examples.includes(entry.id));
  return [
    ...args.flatMap((arg) => arg.claims),
    ...limits.map(([[key]]) => key),
    ...(variant.compute === dtype ? [] : ["promotion"]),
    ...(data.startsWith("repeated+") ? ["repeated"] : []),
  ];
}
