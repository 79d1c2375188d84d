// Puts the page together from the report's data.

import { basisLabel, element, note, section } from "./elements.js";
import { heatMap, matrix } from "./grids.js";
import { table } from "./tables.js";
import { timeline } from "./timeline.js";

function tiles({ efficiency, lateRank }) {
  if (!efficiency) return null;
  const percent = (share) => `${Math.round(100 * share)}%`;
  const values = {
    "late rank": String(lateRank ?? "none"),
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

function findings(all) {
  const cards = all.map(({ text, basis, evidence }) => card(text, basis, evidence));
  return section("Findings", null, cards.length > 0 ? cards : note("Nothing stands out."));
}

function changes({ headline, changes: [first, ...others] }) {
  return section("Changes", null, note(`Against ${headline}`), card(first, null, others));
}

const report = JSON.parse(document.getElementById("report").textContent);
document.title = report.headline;
const parts = [
  element("h1", {}, report.headline),
  note(
    `Run ${report.run}, by rankspan ${report.version}. Exact figures count every call; the others are estimates.`,
  ),
  note(report.coverage.join(" ")),
  tiles(report),
  report.against && changes(report.against),
  findings(report.findings),
  heatMap(report.heat, report.lateRank),
  timeline(report.timelines, report.lateRank),
  matrix(report.traffic),
  ...report.tables.map(table),
];
document.querySelector("main").append(...parts.filter((part) => part !== null));
