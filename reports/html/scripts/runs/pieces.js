// Pieces that the pages about several runs share: the diff, the history and a night's front page.

import { href, hrefIn, route } from "../shared/address.js";
import { reproCommand, rerunCommand } from "../shared/commands.js";
import { h } from "../shared/dom.js";
import { languageSwitch, searchBox } from "../shared/frame.js";
import { hint, section } from "../shared/parts.js";
import { number, say, t } from "../shared/words.js";

// A `published` page leads back to its night.
export function runsHeader(title, { published, searchable = true }) {
  const tabs = [
    published && h("a", { href: hrefIn("index.html") }, t("Night", "本夜")),
    h("a", { href: href("", { q: route.q }), "aria-current": "page" }, say(title)),
  ];
  const addressFor = (q) => href(route.view === "case" ? "" : route.view, { q });
  const search = searchable && searchBox(t("Search: operator, backend, case", "搜索：算子、后端、用例"), addressFor);
  return [h("b.home", "aclnn-cts"), h("nav", tabs), h("div.tools", search, languageSwitch())];
}

// Whether these texts hold every word of the search.
export function isFound(...texts) {
  const text = texts.flat(2).join("\n").toLowerCase();
  return (route.q ?? "")
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export const caseLink = (backend, product, id, text = `${product} ${id}`) =>
  h("a.id", { href: href("case", { backend, product, id, q: route.q }) }, text);

// `cases` are pairs of a product and an id: the first of `count`.
export function caseLinks(backend, cases, count, rest) {
  const left = number(count - cases.length);
  return [
    cases.map(([product, id]) => h("div", caseLink(backend, product, id))),
    count > cases.length && h("p.soft", t(`and ${left} more`, `另有 ${left} 个`), rest),
  ];
}

export const reportLink = (run, text, view, params) =>
  run.report && h("a", { href: hrefIn(run.report, view, params) }, text);

export const caseHeading = (api) =>
  h("div", h("h1", api, " · ", route.product, " · ", route.backend), h("p.id", route.id));

// For the case in the address: where each of `runs` shows it, and how `ranIn` ran it.
export function nextSteps(api, runs, ranIn, failed) {
  const { backend, product, id } = route;
  const links = runs.map((run) =>
    h(
      "p",
      reportLink(run, t(`The case in the report of ${run.name}`, `在 ${run.name} 的报告中查看该用例`), "case", {
        api,
        product,
        id,
      }),
    ),
  );
  const repro = failed && reproCommand(ranIn, backend, product, id);
  return section(t("Next steps", "后续操作"), "", links, rerunCommand(ranIn, backend, product, id), repro);
}

export const unknownCase = () => h("section", hint("This page does not list that case.", "本页未列出该用例。"));
export const isCase = (backend, product, id) =>
  backend === route.backend && product === route.product && id === route.id;
export const changeLines = (changes) =>
  changes.map(([name, old, now]) => h("div.id", `${name}: ${old || "–"} → ${now || "–"}`));
