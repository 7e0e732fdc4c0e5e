// A small line chart. Series differ in dash and marker as well as in colour.

import { h } from "./dom.js";
import { unique } from "./lists.js";
import { shortNumber } from "./words.js";

const DASHES = ["", "6 3", "2 3", "8 3 2 3"];
const MARKERS = ["●", "▲", "■", "◆"];

// An axis is {place: value => 0..1, ticks: [[value, label]]}; a series is {name, points: [[x, y]]}.
export function chart(title, series, xAxis, yAxis, width = 360) {
  const [height, left, right, top, bottom] = [170, 44, 24, 8, 20];
  const x = (value) => (left + xAxis.place(value) * (width - left - right)).toFixed(1);
  const y = (value) => (height - bottom - yAxis.place(value) * (height - top - bottom)).toFixed(1);
  const colour = (at) => `var(--series-${at % 4})`;
  const grid = [
    yAxis.ticks.map(([value, label]) => [
      h("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      h("text", { x: left - 5, y: y(value), dy: 3, "text-anchor": "end" }, label),
    ]),
    xAxis.ticks.map(([value, label]) => h("text", { x: x(value), y: height - 5, "text-anchor": "middle" }, label)),
  ];
  const lines = series.map(({ points }, at) => {
    const path = points.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");
    const style = `fill:${colour(at)};font-size:${points.length > 40 ? 5 : 9}px`;
    const place = { "text-anchor": "middle", "dominant-baseline": "central", style };
    return [
      h("polyline", { points: path, fill: "none", stroke: colour(at), "stroke-dasharray": DASHES[at % 4] }),
      points.map(([across, up]) =>
        h("text", { x: x(across), y: y(up), ...place }, MARKERS[at % 4], h("title", `${across}: ${up}`)),
      ),
    ];
  });
  const key = series.map(({ name }, at) =>
    h("span.key", { style: `color:${colour(at)}` }, `${MARKERS[at % 4]} ${name}`),
  );
  const drawing = h("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, grid, lines);
  return h("figure", h("figcaption", h("div", h("b", title)), key), drawing);
}

// From zero to at least 1: logarithmic once the values are large, unless `linear`.
export function heightAxis(values, linear = false) {
  const highest = Math.max(1, ...values);
  const [squeeze, stretch] = highest > 100 && !linear ? [Math.log1p, Math.expm1] : [(value) => value, (value) => value];
  const ticks = [0, 0.5, 1].map((part) => +stretch(part * squeeze(highest)).toPrecision(2));
  const top = Math.max(highest, ticks[2]);
  return { place: (value) => squeeze(value) / squeeze(top), ticks: ticks.map((value) => [value, shortNumber(value)]) };
}

// The sampled inputs, evenly spaced: a sweep spans hundreds of decades, but is densest where the function bends.
export function inputAxis(values) {
  const inputs = unique(values).sort((a, b) => a - b);
  const last = inputs.length - 1;
  const ticks = unique([0, 1, 2, 3, 4, 5].map((step) => inputs[Math.round((step * last) / 5)]));
  return {
    place: (value) => inputs.indexOf(value) / (last || 1),
    ticks: ticks.map((value) => [value, shortNumber(value)]),
  };
}
