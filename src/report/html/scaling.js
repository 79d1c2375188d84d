// Plots of runs at different sizes. The ranks are on a logarithmic axis.

import { chart, colour, duration, element, note, section, ticks } from "./elements.js";

const LOSS_COLOURS = ["waiting", "messages", "files", "collectives", "locks"];

/** Each curve has a name, a colour, and a value for each run. */
function curves(label, runs, all, format) {
  const [least, most] = [runs[0].ranks, runs.at(-1).ranks];
  const top = Math.max(...all.flatMap(({ values }) => values));
  const [left, right, height] = [64, 24, 240];
  let across = () => 0;
  const up = (value) => height - 28 - ((height - 40) * value) / top;
  const paint = (pen, width) => {
    across = (ranks) =>
      left + ((width - left - right) * Math.log(ranks / least)) / Math.log(most / least);
    Object.assign(pen, { fillStyle: colour("faint"), strokeStyle: colour("rule") });
    pen.textAlign = "right";
    for (const value of ticks(0, top, 5)) {
      pen.fillText(format(value), left - 8, up(value));
      pen.strokeRect(left, Math.round(up(value)), width - left - right, 0);
    }
    pen.textAlign = "center";
    for (const ranks of new Set(runs.map((run) => run.ranks)))
      pen.fillText(ranks, across(ranks), height - 12);
    for (const { shade, values } of all) {
      Object.assign(pen, { fillStyle: colour(shade), strokeStyle: colour(shade), lineWidth: 2 });
      const points = values.map((value, place) => [across(runs[place].ranks), up(value)]);
      pen.beginPath();
      for (const point of points) pen.lineTo(...point);
      pen.stroke();
      for (const [x, y] of points) pen.fillRect(x - 3, y - 3, 6, 6);
    }
  };
  const describe = (x) => {
    const place = runs.findIndex((run) => Math.abs(across(run.ranks) - x) < 12);
    if (place < 0) return null;
    const lines = all.map(({ name, values }) => `${name}: ${format(values[place])}`);
    return [`Ranks: ${runs[place].ranks}`, ...lines].join("\n");
  };
  const key = ({ name, shade }) =>
    element(
      "span",
      {},
      element("span", { className: "swatch", style: `background: var(--${shade})` }),
      name,
    );
  return [
    element("div", { className: "controls" }, all.map(key)),
    chart({ label, className: "scaling", height: () => height, paint, describe }).canvas,
  ];
}

export function speedup({ runs }) {
  const all = [
    { name: "perfect", shade: "other", values: runs.map((run) => run.ranks / runs[0].ranks) },
    { name: "measured", shade: "accent", values: runs.map((run) => run.speedup) },
  ];
  const plot = curves(
    "Speed-up by ranks",
    runs,
    all,
    (value) => `${Number(value.toPrecision(3))}×`,
  );
  return section("Speed-up", null, note("Against the smallest run, by the number of ranks."), plot);
}

export function scalingLosses({ runs, losses }) {
  if (losses.length === 0) return null;
  const shown = losses.slice(0, LOSS_COLOURS.length);
  const all = shown.map(({ name, seconds }, place) => ({
    name,
    shade: LOSS_COLOURS[place],
    values: seconds,
  }));
  const meaning = note("A rank's time in each. With twice the ranks it should take half as long.");
  return section(
    "What stops scaling",
    null,
    meaning,
    curves("A rank's time by ranks", runs, all, duration),
  );
}
