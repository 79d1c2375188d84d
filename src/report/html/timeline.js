// One step on all ranks: a row for each, its calls as bars, and messages as arrows.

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

const LANES_LEFT = 78;
const LANES_TOP = 22;
/** More arrows than this hide the bars, so they wait for a closer look. */
const MOST_ARROWS = 1500;
const FEWEST_NANOSECONDS = 20;
const FEWEST_ROWS = 8;

const FAMILIES = {
  messages: ["p2p", "put", "get", "atomic", "am"],
  waiting: ["sync", "progress"],
  collectives: ["collective", "barrier"],
  locks: ["lock"],
  files: ["io"],
  regions: ["user"],
};

function familyOf(category) {
  return Object.keys(FAMILIES).find((family) => FAMILIES[family].includes(category)) ?? "other";
}

/** A part of the range from 0 to `whole`, which can be zoomed and moved but not beyond it. */
class Window {
  constructor(whole, least) {
    Object.assign(this, { whole, least: Math.min(least, whole), start: 0, length: whole });
  }

  /** What is at `anchor`, from 0 to 1, stays there. */
  zoom(factor, anchor) {
    const length = Math.min(Math.max(this.length / factor, this.least), this.whole);
    this.start += anchor * (this.length - length);
    this.length = length;
    this.move(0);
  }

  move(share) {
    this.start = Math.min(Math.max(this.start + share * this.length, 0), this.whole - this.length);
  }

  share(value) {
    return (value - this.start) / this.length;
  }
}

class StepView {
  constructor(step, lateRank) {
    const rowOf = new Map(step.lanes.map(([rank], row) => [rank, row]));
    this.step = step;
    this.lateRow = rowOf.get(lateRank) ?? -1;
    this.calls = step.calls.map(([rank, start, end, site, peer, bytes]) => {
      const [name, category] = step.sites[site];
      return {
        rank,
        row: rowOf.get(rank),
        start,
        end,
        name,
        family: familyOf(category),
        peer,
        bytes,
      };
    });
    this.time = new Window(Math.max(step.length, 1), FEWEST_NANOSECONDS);
    this.rows = new Window(step.lanes.length, FEWEST_ROWS);
  }

  x(time) {
    return LANES_LEFT + Math.min(Math.max(this.time.share(time), -1e3), 1e3) * this.plot.width;
  }

  y(row) {
    return LANES_TOP + this.rows.share(row) * this.plot.height;
  }

  isVisible(row, start, end) {
    const inTime = this.time.share(end) >= 0 && this.time.share(start) <= 1;
    return inTime && this.rows.share(row + 1) > 0 && this.rows.share(row) < 1;
  }

  paint(pen, width, height) {
    this.plot = { width: width - LANES_LEFT - 24, height: height - LANES_TOP };
    this.paintAxes(pen);
    pen.beginPath();
    pen.rect(LANES_LEFT, LANES_TOP, this.plot.width, this.plot.height);
    pen.clip();
    this.paintBars(pen);
    return this.paintArrows(pen);
  }

  paintAxes(pen) {
    const { start, length } = this.time;
    const [unit, name] = length >= 2e9 ? [1e9, "s"] : length >= 2e6 ? [1e6, "ms"] : [1e3, "µs"];
    Object.assign(pen, { textAlign: "center", fillStyle: colour("faint") });
    for (const time of ticks(start, start + length, this.plot.width / 110)) {
      pen.fillText(`${Number((time / unit).toFixed(3))} ${name}`, this.x(time), 10);
    }
    const rowHeight = this.plot.height / this.rows.length;
    const labels = this.step.lanes.map(([rank], row) =>
      this.y(row + 0.5) > LANES_TOP ? `rank ${rank}` : "",
    );
    labelRows(pen, { right: LANES_LEFT, top: this.y(0), rowHeight }, labels, this.lateRow);
  }

  paintBars(pen) {
    const rowHeight = this.plot.height / this.rows.length;
    const gap = rowHeight > 6 ? rowHeight / 6 : 0;
    const colours = Object.fromEntries(
      ["computing", "other", ...Object.keys(FAMILIES)].map((it) => [it, colour(it)]),
    );
    const bar = ({ row, start, end, family }, least = 0) => {
      if (!this.isVisible(row, start, end)) return;
      pen.fillStyle = colours[family];
      const [width, height] = [
        Math.max(this.x(end) - this.x(start), 1),
        Math.max(rowHeight - 2 * gap, least),
      ];
      pen.fillRect(this.x(start), this.y(row) + gap, width, height);
    };
    const lanes = this.step.lanes.map(([, start, end], row) => ({
      row,
      start,
      end,
      family: "computing",
    }));
    for (const item of [...lanes, ...this.calls]) bar(item, Math.min(1, rowHeight * 2));
    // Among rows that are thinner than a pixel, the late rank is drawn last and wider.
    if (rowHeight < 2) {
      for (const item of [...lanes, ...this.calls]) if (item.row === this.lateRow) bar(item, 3);
    }
  }

  /** Says whether they were drawn. */
  paintArrows(pen) {
    const pairs = this.step.messages.map((ends) => ends.map((place) => this.calls[place]));
    const visible = pairs.filter((ends) =>
      ends.some(({ row }) => this.isVisible(row, ends[0].start, ends[1].end)),
    );
    if (visible.length > MOST_ARROWS) return false;
    const ink = colour("text");
    Object.assign(pen, {
      strokeStyle: ink,
      fillStyle: ink,
      globalAlpha: visible.length > 100 ? 0.3 : 0.65,
    });
    for (const [send, receive] of visible) {
      const [x, y] = [this.x(receive.end), this.y(receive.row + 0.5)];
      const [fromX, fromY] = [this.x(send.start), this.y(send.row + 0.5)];
      const angle = Math.atan2(y - fromY, x - fromX);
      pen.stroke(new Path2D(`M${fromX},${fromY}L${x},${y}`));
      const barbs = [-0.4, 0.4].map((turn) => [
        x - 7 * Math.cos(angle + turn),
        y - 7 * Math.sin(angle + turn),
      ]);
      pen.fill(new Path2D(`M${x},${y}L${barbs[0]}L${barbs[1]}Z`));
    }
    return true;
  }

  describe(x, y) {
    const row = Math.floor(
      this.rows.start + ((y - LANES_TOP) / this.plot.height) * this.rows.length,
    );
    const lane = this.step.lanes[row];
    if (!lane || x < LANES_LEFT || y < LANES_TOP) return null;
    const isHit = (start, end) => this.x(start) - 2 <= x && x <= this.x(end) + 2;
    const call = this.calls.findLast((it) => it.row === row && isHit(it.start, it.end));
    if (!call) return isHit(lane[1], lane[2]) ? `rank ${lane[0]}: computing` : null;
    const peer = call.peer === null ? [] : [`peer ${call.peer}`];
    const bytes = call.bytes === null ? [] : [size(call.bytes)];
    const facts = [duration((call.end - call.start) * 1e-9), ...peer, ...bytes];
    return `rank ${call.rank}: ${call.name}\n${facts.join(", ")}`;
  }
}

function legend(steps) {
  const used = new Set(
    steps.flatMap((step) => step.sites.map(([, category]) => familyOf(category))),
  );
  return ["computing", ...used].map((family) => {
    const swatch = element("span", { className: "swatch", style: `background: var(--${family})` });
    return element("span", {}, swatch, family);
  });
}

export function timeline(steps, lateRank) {
  if (steps.length === 0) return null;
  let view = new StepView(steps[0], lateRank);
  const status = element("p", { className: "note", role: "status" });
  const { canvas, repaint } = chart({
    label: "The calls and messages of one step, with a row for each rank",
    className: "timeline",
    height: () => LANES_TOP + Math.min(36 * view.step.lanes.length, 512),
    describe: (x, y) => view.describe(x, y),
    paint: (pen, width, height) => {
      const { messages, leftOut, length } = view.step;
      const arrows = view.paint(pen, width, height) ? "" : ", drawn when you zoom in";
      const cut = leftOut > 0 ? ` The ${leftOut} shortest calls are left out.` : "";
      const shown = `Showing ${duration(view.time.length * 1e-9)} of ${duration(length * 1e-9)}`;
      status.textContent = `${shown}, with ${messages.length} messages${arrows}.${cut}`;
    },
  });
  const zoom = (
    factor,
    x = 0.5,
    y = view.lateRow >= 0 ? view.rows.share(view.lateRow + 0.5) : 0.5,
  ) => {
    view.time.zoom(factor, x);
    view.rows.zoom(factor, Math.min(Math.max(y, 0), 1));
    repaint();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const [x, y] = [event.offsetX - LANES_LEFT, event.offsetY - LANES_TOP];
    zoom(event.deltaY < 0 ? 1.25 : 0.8, x / view.plot.width, y / view.plot.height);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1) return;
    view.time.move(-event.movementX / view.plot.width);
    view.rows.move(-event.movementY / view.plot.height);
    repaint();
  });

  const title = ({ role, number, name, length }) =>
    `${role} step ${number ?? ""}, ${duration(length * 1e-9)}: ${name}`;
  const choice = element(
    "select",
    { ariaLabel: "Step" },
    steps.map((step) => element("option", {}, title(step))),
  );
  choice.addEventListener("change", () => {
    view = new StepView(steps[choice.selectedIndex], lateRank);
    repaint();
  });
  const buttons = Object.entries({ "Zoom in": 2, "Zoom out": 0.5, "Whole step": 1e-18 }).map(
    ([text, factor]) => element("button", { type: "button", onclick: () => zoom(factor) }, text),
  );
  return section(
    "A step",
    "sampled",
    note("An arrow goes from a send to the end of its receive. Scroll to zoom, and drag to move."),
    element("div", { className: "controls" }, choice, buttons),
    canvas,
    element("div", { className: "controls" }, legend(steps)),
    status,
  );
}
