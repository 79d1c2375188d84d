// Puts the page together from the report's data.

import { basisLabel, element, note, section } from "./elements.js";
import { allFunctions, lateFunctions } from "./flame.js";
import { heatMap, matrix } from "./grids.js";
import { scalingLosses, speedup } from "./scaling.js";
import { table } from "./tables.js";
import { timeline } from "./timeline.js";

function tiles({ efficiency, lateRank }) {
  if (!efficiency) return null;
  const percent = (share) => `${Math.round(100 * share)}%`;
  const values = {
    "is late": lateRank === null ? "No rank" : `Rank ${lateRank}`,
    ...("core_use" in efficiency && { "core use": percent(efficiency.core_use) }),
    "parallel efficiency": percent(efficiency.parallel),
    "load balance": percent(efficiency.load_balance),
    "communication efficiency": percent(efficiency.communication),
  };
  const tile = ([name, value]) =>
    element("div", { className: "tile" }, element("strong", {}, value), name);
  return element("div", { className: "tiles" }, Object.entries(values).map(tile));
}

function card(text, basis, details) {
  const lines = details.map((line) => element("p", {}, line));
  return element(
    "div",
    { className: "finding" },
    element("strong", {}, text),
    basis && basisLabel(basis),
    lines,
  );
}

function cards(all) {
  return all.map(({ text, basis, evidence, remedy }) =>
    card(text, basis, remedy ? [...evidence, remedy] : evidence),
  );
}

function changes({ headline, changes: [first, ...others] }) {
  return section("Changes", null, note(`Against ${headline}`), card(first, null, others));
}

function ofRun(report) {
  return [
    note(
      `Run ${report.run}, by rankspan ${report.version}. Exact figures count every call; the others are estimates.`,
    ),
    note(report.coverage.join(" ")),
    tiles(report),
    report.against && changes(report.against),
    section("Findings", null, report.verdict ? note(report.verdict) : cards(report.findings)),
    report.gaps.length > 0 ? section("Gaps in the data", null, cards(report.gaps)) : null,
    lateFunctions(report.flames.late),
    allFunctions(report.flames.all),
    heatMap(report.heat, report.lateRank),
    timeline(report.timelines, report.lateRank),
    matrix(report.traffic),
  ];
}

function ofScaling({ scaling }) {
  const [first, ...others] = scaling.sentences;
  return [card(first, null, others), speedup(scaling), scalingLosses(scaling)];
}

const report = JSON.parse(document.getElementById("report").textContent);
document.title = report.headline;
const parts = [
  element("h1", {}, report.headline),
  ...(report.scaling ? ofScaling(report) : ofRun(report)),
  ...report.tables.map(table),
];
document.querySelector("main").append(...parts.filter((part) => part !== null));
