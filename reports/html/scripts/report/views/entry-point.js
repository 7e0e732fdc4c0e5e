// All about one entry point.

import { route } from "../../shared/address.js";
import { h, link } from "../../shared/dom.js";
import { own, unique } from "../../shared/lists.js";
import { nothing, section } from "../../shared/parts.js";
import { countMarks, legend } from "../../shared/states.js";
import { say, t } from "../../shared/words.js";
import { countsBy, depthOf, judgingLanes, part, report } from "../data.js";
import { narrowed } from "../selection.js";
import { accuracy, isMeasured } from "./accuracy.js";
import { coverageSections } from "./coverage.js";
import { largestGroups } from "./failures.js";
import { answersError, errorMatrix, matrix } from "./matrix.js";

export async function entryPointView(selected) {
  const [{ api }, { facts }] = [route, selected];
  if (!api || !facts.length) return [h("h1", api), h("section", nothing())];
  const { family } = facts[0];
  const libraries = unique(report.runs.flatMap((run) => own(run.libraries, api) ?? []));
  const about = [
    family && h("span", h("span.soft", t("family ", "算子族 ")), link("", { family }, family)),
    judgingLanes().map((lane) => h("span", h("span.soft", lane.name), " ", say(report.depths[depthOf(lane, api)]))),
    libraries.map((library) => h("code.soft", library)),
  ];
  const counts = countMarks(countsBy("outcome", facts), (outcome) => narrowed("cases", { outcome }));
  const [measured, refusals] = [facts.filter(isMeasured), facts.filter(answersError)];
  return [
    h("div", h("h1", api), h("p.facts", about), h("p.roving", counts)),
    largestGroups(facts),
    section(t("Dtype × product", "类型 × 产品"), "", matrix(facts), legend()),
    measured.length > 0 && section(t("Accuracy", "精度"), "", accuracy(measured, await part("curves"))),
    refusals.length > 0 &&
      section(
        t("Error conditions", "错误条件"),
        t("Expected and returned codes", "期望与实际返回码"),
        errorMatrix(refusals),
      ),
    await coverageSections(t("Coverage", "覆盖"), selected),
  ];
}
