// The speed of two runs: old against new, and every timed case.

import { h } from "../shared/dom.js";
import { groupBy } from "../shared/lists.js";
import { numeric, numericHead, paged, section, table } from "../shared/parts.js";
import { casesText, number, say, t } from "../shared/words.js";
import { caseLink, isFound } from "./pieces.js";

// The sign, the series' colour and the words of each kind of point, in the order of drawing.
const SPEEDS = {
  "": ["●", "soft", ["alike", "无变化"]],
  "not-comparable": ["○", "soft", ["too noisy", "噪声过大"]],
  "slower-card": ["■", "series-1", ["slower only as the card is", "仅随卡变慢"]],
  faster: ["▼", "good", ["faster", "变快"]],
  slower: ["▲", "bad", ["slower", "变慢"]],
};

function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
  return `${+(seconds / scale).toPrecision(3)} ${unit}`;
}

const signedPercent = (share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}%`;

// Both axes are the same, in whole decades, so that equal times lie on the diagonal.
function speedPlot({ cases, threshold }) {
  const [size, left, edge, bottom] = [300, 46, 16, 34];
  const decades = cases.flatMap((each) => each.seconds.map(Math.log10)).sort((a, b) => a - b);
  const low = Math.floor(decades[0]);
  const span = Math.max(Math.ceil(decades.at(-1)) - low, 1);
  const along = (seconds) => ((Math.log10(seconds) - low) / span) * size;
  const x = (seconds) => (left + along(seconds)).toFixed(1);
  const y = (seconds) => (edge + size - along(seconds)).toFixed(1);
  const ticks = Array.from({ length: span + 1 }, (_, step) => Number(`1e${low + step}`));
  const [least, most] = [ticks[0], ticks.at(-1)];
  const line = (x1, y1, x2, y2, more) => h("line", { x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2), ...more });
  const middle = { "text-anchor": "middle" };
  const grid = ticks.map((tick) => [
    line(least, tick, most, tick),
    line(tick, least, tick, most),
    h("text", { x: left - 5, y: y(tick), dy: 3, "text-anchor": "end" }, duration(tick)),
    h("text", { x: x(tick), y: edge + size + 14, ...middle }, duration(tick)),
  ]);
  const guides = [
    line(least, least, most, most, { style: "stroke:var(--soft)" }),
    line(least, least * (1 + threshold), most / (1 + threshold), most, {
      style: "stroke:var(--bad)",
      "stroke-dasharray": "3 3",
    }),
    h("text", { x: left + size / 2, y: edge + size + 30, ...middle }, t("old", "旧")),
    h("text", { x: left - 5, y: 7, "text-anchor": "end" }, t("new", "新")),
  ];
  const kinds = groupBy(cases, (each) => each.category);
  const present = Object.entries(SPEEDS).filter(([name]) => kinds.has(name));
  const points = present.map(([name, [sign, colour]]) =>
    kinds.get(name).map(({ id, seconds: [old, now] }) => {
      const style = `fill:var(--${colour});font-size:${name ? 10 : 7}px`;
      const place = { x: x(old), y: y(now), "dominant-baseline": "central", "data-speed": name || "alike" };
      return h("text", { ...place, ...middle, style }, sign, h("title", `${id}\n${duration(old)} → ${duration(now)}`));
    }),
  );
  const key = present.map(([name, [sign, colour, words]]) =>
    h("span.key", { style: `color:var(--${colour})` }, `${sign} ${number(kinds.get(name).length)} ${say(words)}`),
  );
  const title = t("Device time, old against new", "设备耗时，新旧对比");
  const viewBox = `0 0 ${left + size + 20} ${edge + size + bottom}`;
  const drawing = h("svg", { viewBox, role: "img", "aria-label": title }, grid, guides, points);
  return h("figure", h("figcaption", h("div", h("b", title)), key), drawing);
}

export function speedTable(cases) {
  const weighed = cases.some((each) => each.share !== null);
  const rows = cases.map(({ id, api, product, backend, category, change, seconds, rates, share }) => {
    const [sign, colour, words] = SPEEDS[category];
    return [
      h(
        "td.wide",
        h("b", api),
        " ",
        h("span.soft", `${backend} ${product}`),
        h("div", caseLink(backend, product, id, id.slice(id.indexOf("/") + 1))),
      ),
      ...seconds.map((each, at) => numeric([duration(each), h("div.soft", rates[at])])),
      numeric(h("span", { style: `color:var(--${colour})`, title: say(words) }, signedPercent(change), " ", sign)),
      ...(weighed ? [numeric(share === null ? "" : `${(share * 100).toFixed(1)}%`)] : []),
    ];
  });
  const heads = [t("Old", "旧"), t("New", "新"), t("Change", "变化"), weighed && t("Of the model", "占模型")];
  return table([t("Case", "用例"), ...heads.filter(Boolean).map(numericHead)], rows);
}

export function speedSection(timing) {
  const cost = (each) => each.change * (each.share ?? 1);
  const cases = timing.cases.filter((each) => isFound(each.id, each.api, each.backend, each.product, each.category));
  if (!cases.length) return false;
  cases.sort((a, b) => cost(b) - cost(a));
  const about = t("Change leaves out the card's part.", "“变化”已扣除卡的因素。");
  return section(
    t("Speed", "速度"),
    [casesText(cases.length), t(". ", "。"), about],
    h("div.speed", speedPlot({ ...timing, cases }), h("div", paged("speed", cases, 8, speedTable))),
  );
}
