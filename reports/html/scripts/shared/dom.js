// Views describe their elements, and Preact changes only what differs, so focus, typing and scrolling survive.

import { createElement } from "../preact/preact.js";
import { href } from "./address.js";

const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const spelledOut = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

// Strings become text and nothing else, whoever wrote them.
function printable(child) {
  if (Array.isArray(child)) return child.map(printable);
  return typeof child === "string" ? child.replace(UNPRINTABLE, spelledOut) : child;
}

// h("p.note", {title: "optional attributes"}, ...children)
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const given = { class: classes.join(" "), ...(children[0]?.constructor === Object && children.shift()) };
  const attributes = Object.entries(given).filter(([, value]) => value || value === 0);
  return createElement(tag, Object.fromEntries(attributes), ...printable(children));
}

export const link = (view, params, ...children) => h("a", { href: href(view, params) }, ...children);
