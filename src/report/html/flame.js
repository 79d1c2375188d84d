// Flame graphs of the stack samples. A function lies beneath its caller, and is as wide as its time.

import { chart, colour, duration, element, note, section } from "./elements.js";

const FLAME_ROW = 19;
const ORIGIN_COLOURS = { program: "own-code", library: "library", runtime: "runtime" };
/** A function differs if one side has this much more time in it than the other. */
const DIFFERENT = 1.25;

/** Each function beneath `root`, with its row, and its left edge and width as shares of the root's. */
function layOut(root) {
  const boxes = [];
  const add = (node, row, left) => {
    boxes.push({ node, row, left, width: node.seconds / root.seconds });
    let next = left;
    for (const callee of node.callees) {
      add(callee, row + 1, next);
      next += callee.seconds / root.seconds;
    }
  };
  add(root, 0, 0);
  return boxes;
}

function flameGraph(whole, { label, fill, details, legend }) {
  let boxes = layOut(whole);
  const boxAt = (x, y) =>
    boxes.find(({ row, left, width }) => {
      const across = x / canvas.clientWidth;
      return row === Math.floor(y / FLAME_ROW) && across >= left && across < left + width;
    });
  const paint = (pen, canvasWidth) => {
    for (const { node, row, left, width } of boxes) {
      const [x, y, span] = [left * canvasWidth, row * FLAME_ROW, width * canvasWidth];
      pen.fillStyle = colour(fill(node));
      pen.fillRect(x, y, Math.max(span - 1, 0.5), FLAME_ROW - 1);
      if (span < 24) continue;
      pen.save();
      pen.beginPath();
      pen.rect(x, y, span - 4, FLAME_ROW);
      pen.clip();
      pen.fillStyle = colour("text");
      pen.fillText(node.name, x + 4, y + FLAME_ROW / 2);
      pen.restore();
    }
  };
  const describe = (x, y) => {
    const node = boxAt(x, y)?.node;
    return node && `${node.name}${node.place ? ` (${node.place})` : ""}\n${details(node)}`;
  };
  const height = () => FLAME_ROW * (1 + Math.max(...boxes.map(({ row }) => row)));
  const { canvas, repaint } = chart({ label, className: "flame", height, paint, describe });
  const zoomTo = (node) => {
    boxes = layOut(node);
    repaint();
  };
  canvas.addEventListener("click", (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    zoomTo(boxAt(event.clientX - left, event.clientY - top)?.node ?? whole);
  });
  const swatch = ([name, text]) =>
    element(
      "span",
      {},
      element("span", { className: "swatch", style: `background: var(--${name})` }),
      text,
    );
  const back = element("button", { type: "button", onclick: () => zoomTo(whole) }, "Whole graph");
  return [
    element("div", { className: "controls" }, back, Object.entries(legend).map(swatch)),
    canvas,
  ];
}

export function allFunctions(whole) {
  if (!whole) return null;
  const graph = flameGraph(whole, {
    label: "A flame graph of all ranks",
    fill: ({ origin }) => ORIGIN_COLOURS[origin] ?? "system",
    details: ({ seconds }) =>
      `${duration(seconds)}, ${Math.round((100 * seconds) / whole.seconds)}% of all`,
    legend: {
      "own-code": "the program",
      library: "libraries",
      runtime: "MPI",
      system: "the system",
    },
  });
  const help = note(
    "Each function lies beneath its caller, and is as wide as its time. A click zooms in.",
  );
  return section("Flame graph", "from stack samples", help, graph);
}

export function lateFunctions(late) {
  if (!late) return null;
  const graph = flameGraph(late.graph, {
    label: `A flame graph of ${late.ranks} against the other ranks`,
    fill: ({ seconds, other }) => {
      if (seconds > DIFFERENT * other) return "more";
      return other > DIFFERENT * seconds ? "runtime" : "system";
    },
    details: ({ seconds, other }) =>
      `${duration(seconds)}, and ${duration(other)} on the other ranks`,
    legend: { more: "more than the others", system: "about the same", runtime: "less" },
  });
  const help = note(
    `This is the time of ${late.ranks}. The colours compare it with the mean of the other ranks.`,
  );
  return section("Late against the rest", "from stack samples", help, graph);
}
