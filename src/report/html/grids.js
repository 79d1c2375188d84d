// The two pictures that are grids of values: ranks by time, and senders by receivers.

import {
  chart,
  colour,
  duration,
  element,
  labelRows,
  note,
  section,
  size,
  ticks,
} from "./elements.js";

const GRID_LEFT = 78;
const GRID_BOTTOM = 22;
/** More ranks than this share rows, so that each row has a pixel. */
const MOST_ROWS = 256;

/** Gives the colour of a value from 0 to 1. */
function scale() {
  const channels = (name) =>
    [1, 3, 5].map((at) => Number.parseInt(colour(name).slice(at, at + 2), 16));
  const [low, high] = [channels("low"), channels("high")];
  return (value) => low.map((channel, n) => channel + (high[n] - channel) * value);
}

/** `values` has rows of numbers from 0 to 1. A negative one leaves its cell empty. */
function grid({ values, rowLabels, markedRow, columnTicks, describe, ...rest }) {
  const [rows, columns] = [values.length, values[0].length];
  let plot;
  const paint = (pen, width, height) => {
    plot = { width: width - GRID_LEFT - 24, height: height - GRID_BOTTOM };
    const [image, shade] = [new ImageData(columns, rows), scale()];
    values.flat().forEach((value, cell) => {
      if (value >= 0) image.data.set([...shade(value), 255], 4 * cell);
    });
    const pixels = new OffscreenCanvas(columns, rows);
    pixels.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(pixels, GRID_LEFT, 0, plot.width, plot.height);
    pen.strokeStyle = colour("rule");
    pen.strokeRect(GRID_LEFT - 0.5, 0.5, plot.width + 1, plot.height);
    labelRows(
      pen,
      { right: GRID_LEFT, top: 0, rowHeight: plot.height / rows },
      rowLabels,
      markedRow,
    );
    Object.assign(pen, { textAlign: "center", fillStyle: colour("faint") });
    for (const [place, text] of columnTicks(plot.width / 80)) {
      pen.fillText(text, GRID_LEFT + place * plot.width, plot.height + 12);
    }
  };
  const describeCell = (x, y) => {
    const row = Math.floor((y / plot.height) * rows);
    const column = Math.floor(((x - GRID_LEFT) / plot.width) * columns);
    return values[row]?.[column] >= 0 ? describe(row, column) : null;
  };
  return chart({ ...rest, paint, describe: describeCell }).canvas;
}

function ramp(low, high) {
  const swatch = element("span", { className: "swatch ramp" });
  return element("div", { className: "controls" }, element("span", {}, low, swatch, high));
}

/** Splits sorted ranks into at most MOST_ROWS blocks. */
function blocksOf(ranks) {
  const length = Math.ceil(ranks.length / MOST_ROWS);
  const blocks = Array.from({ length: Math.ceil(ranks.length / length) }, (_, block) =>
    ranks.slice(block * length, (block + 1) * length),
  );
  const name = (block) =>
    block.length > 1 ? `ranks ${block[0]}-${block.at(-1)}` : `rank ${block[0]}`;
  return { length, blocks, names: blocks.map(name) };
}

export function heatMap({ basis, seconds, ranks, cells }, lateRank) {
  if (ranks.length === 0) return null;
  const { length, blocks, names } = blocksOf(ranks);
  // A block shows its busiest rank, or one late rank among thousands would vanish.
  const percents = blocks.map((_, block) => {
    const rows = cells.slice(block * length, (block + 1) * length);
    return rows[0].map((_, column) => Math.max(...rows.map((row) => row[column])));
  });
  const markedRow = blocks.findIndex((block) => block.includes(lateRank));
  const canvas = grid({
    label: "Each rank's share of time spent computing, along the run",
    className: "heat",
    height: () =>
      GRID_BOTTOM + blocks.length * Math.max(2, Math.min(24, Math.floor(400 / blocks.length))),
    values: percents.map((row) => row.map((percent) => percent / 100)),
    rowLabels: blocks.map((block, row) => `rank ${row === markedRow ? lateRank : block[0]}`),
    markedRow,
    columnTicks: (count) =>
      ticks(0, seconds, count).map((time) => [time / seconds, duration(time)]),
    describe: (row, column) => {
      const time = duration(((column + 0.5) / percents[row].length) * seconds);
      return `${names[row]} at ${time}: ${percents[row][column]}% computing`;
    },
  });
  const reading = "A late rank computes all the time, while the others wait for it.";
  const sharing = length > 1 ? ` A row shows the busiest of ${length} ranks.` : "";
  const blank =
    basis === "sampled" ? " Blanks are steps that were not kept." : " Blanks have no data.";
  const gaps = percents.flat().includes(-1) ? blank : "";
  return section(
    "Ranks by time",
    basis,
    note(reading + sharing + gaps),
    canvas,
    ramp("0%", "100% computing"),
  );
}

export function matrix(traffic) {
  if (traffic.length === 0) return null;
  const ranks = [...new Set(traffic.flatMap((pair) => pair.slice(0, 2)))].sort((a, b) => a - b);
  const { length, blocks, names } = blocksOf(ranks);
  const blockOf = new Map(ranks.map((rank, place) => [rank, Math.floor(place / length)]));
  const bytes = blocks.map(() => blocks.map(() => 0));
  for (const [from, to, amount] of traffic) bytes[blockOf.get(from)][blockOf.get(to)] += amount;
  const most = Math.max(...bytes.map((row) => Math.max(...row)));
  const canvas = grid({
    label: "Bytes from each rank to each other",
    className: "matrix",
    height: (width) => Math.min(width - GRID_LEFT, 56 * blocks.length + GRID_BOTTOM),
    // The floor keeps the lightest traffic apart from none.
    values: bytes.map((row) =>
      row.map((amount) => (amount > 0 ? 0.12 + (0.88 * amount) / most : -1)),
    ),
    rowLabels: blocks.map((block) => `from ${block[0]}`),
    columnTicks: (count) =>
      ticks(0, blocks.length - 1, Math.min(count * 1.5, blocks.length - 1)).map((column) => [
        (column + 0.5) / blocks.length,
        `to ${blocks[Math.round(column)][0]}`,
      ]),
    describe: (row, column) => `${names[row]} to ${names[column]}: ${size(bytes[row][column])}`,
  });
  canvas.style.maxWidth = `${Math.min(56 * blocks.length, 512) + GRID_LEFT + 24}px`;
  const sharing = length > 1 ? ` A cell sums ${length} by ${length} ranks.` : "";
  const scope = `Messages, puts and gets. Collectives have no peer.${sharing}`;
  return section("Communication matrix", "exact", note(scope), canvas, ramp("0", size(most)));
}
