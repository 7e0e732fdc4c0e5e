// Two languages, and numbers as text.

import { route } from "./address.js";

export const t = (en, zh) => ((route.lang ?? navigator.language).startsWith("zh") ? zh : en);
export const say = (words) => t(...words);

const GROUPED = new Intl.NumberFormat("en");
export const number = (value) => GROUPED.format(value);
const counter = (en, zh) => (count) => t(`${number(count)} ${en}${count === 1 ? "" : "s"}`, `${number(count)} ${zh}`);
export const casesText = counter("case", "个用例");
export const resultsText = counter("result", "条结果");
export const entryPointsText = counter("entry point", "个接口");

export function shortNumber(value) {
  const extreme = value && (Math.abs(value) >= 1e5 || Math.abs(value) < 0.01);
  return extreme ? value.toExponential(0) : String(+value.toPrecision(3));
}

export const passOrFail = (passed) => (passed ? t("PASS", "通过") : t("FAIL", "未通过"));
