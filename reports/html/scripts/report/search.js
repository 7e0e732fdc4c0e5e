// How each word of a search is read: as a name, as a part of an entry point's or a family's name, or else as text.

import { STATES } from "../shared/states.js";
import { report } from "./data.js";

let vocabulary;

function gather() {
  const names = new Map([
    ...report.dtypes.map((dtype) => [dtype.toLowerCase(), ["dtype", dtype]]),
    ...report.products.map((product) => [product.toLowerCase(), ["product", product]]),
    ...Object.entries(STATES).flatMap(([state, [, , zh]]) => [state, zh].map((word) => [word, ["outcome", state]])),
    ...report.lanes.map(({ backend }) => [backend.toLowerCase(), ["backend", backend]]),
  ]);
  return { names, entryPoints: [...report.entryPoints.values()].map(nameOf).join("\n") };
}

export const nameOf = ({ api, family }) => `${api} ${family}`.toLowerCase();

// Each has the word as it was typed, and the name and value of what it asks for. Quotes make it text.
export function readSearch(query = "") {
  vocabulary ??= gather();
  return [...query.matchAll(/["“”]([^"“”]+)["“”]?|[^\s"“”]+/g)].map(([word, quoted]) => {
    const text = (quoted ?? word).toLowerCase();
    const asName = vocabulary.names.get(text) ?? (vocabulary.entryPoints.includes(text) && ["name", text]);
    const [name, value] = (!quoted && asName) || ["text", text];
    return { word, name, value };
  });
}

export function textOf({ variant, lane }) {
  const { status, expectedStatus, why, kind, reading, known, unmet } = variant;
  const deviations = [...known, ...unmet].flatMap((id) => [id, lane.run.deviations.get(id)?.reason]);
  return (variant.text ??= [status, expectedStatus, why, kind, reading, ...deviations].join("\n").toLowerCase());
}

export const ownTextOf = ({ id }, { detail }) =>
  (detail ? [id, detail.message, detail.error_text, detail.signal].join("\n") : id).toLowerCase();
