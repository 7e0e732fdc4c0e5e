// The report of one run, or of several side by side.

import { route } from "../shared/address.js";
import { unpack } from "../shared/blocks.js";
import { start } from "../shared/frame.js";
import { openIndex, report } from "../report/data.js";
import { reportHeader, selectionLine } from "../report/header.js";
import { select, selection } from "../report/selection.js";
import { accuracyView } from "../report/views/accuracy.js";
import { caseView } from "../report/views/case.js";
import { casesView, timingView } from "../report/views/cases.js";
import { coverageView } from "../report/views/coverage.js";
import { deviationsView } from "../report/views/deviations.js";
import { entryPointView } from "../report/views/entry-point.js";
import { failuresView } from "../report/views/failures.js";
import { errorsView, matrixView } from "../report/views/matrix.js";
import { overviewView } from "../report/views/overview.js";

openIndex(await unpack("index"));

const TABS = [
  ["", ["Overview", "总览"], overviewView],
  ["failures", ["Failures", "失败"], failuresView],
  ["matrix", ["Matrix", "矩阵"], matrixView],
  ["errors", ["Error codes", "错误码"], errorsView],
  ["accuracy", ["Accuracy", "精度"], accuracyView],
  ...(report.totals.some((fact) => fact.timed) ? [["timing", ["Timing", "计时"], timingView]] : []),
  ["deviations", ["Deviations", "已知偏差"], deviationsView],
  ["coverage", ["Coverage", "覆盖"], coverageView],
  ["cases", ["Cases", "用例"], casesView],
];
const BY_TOTALS = [overviewView, failuresView, deviationsView, timingView];

async function body() {
  if (route.view === "case") return caseView();
  const view = route.view === "api" ? entryPointView : (TABS.find(([name]) => name === route.view) ?? TABS[0])[2];
  const [asked, selected] = [route, await select(selection(), BY_TOTALS.includes(view))];
  return route === asked && [selectionLine(), await view(selected)];
}

start(() => reportHeader(TABS), body);
