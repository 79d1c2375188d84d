// What every part of the page is built with.

/** Strings among the children become text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

export function note(text) {
  return element("p", { className: "note" }, text);
}

export function basisLabel(basis) {
  return element("span", { className: "basis" }, basis === "sampled" ? "from kept steps" : basis);
}

export function section(title, basis, ...content) {
  const heading = element("h2", {}, title, basis && basisLabel(basis));
  return element("section", {}, heading, ...content);
}

export function duration(seconds) {
  const units = [
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
  ];
  const [size, unit] = units.find(([least]) => seconds >= least) ?? [1e-9, "ns"];
  return seconds === 0 ? "0" : `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${unit}`;
}

export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** About `count` round numbers from `low` to `high`. */
export function ticks(low, high, count) {
  const rough = (high - low) / Math.max(count, 1);
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

/**
 * A canvas that is painted again when its size or the colour scheme changes.
 * `describe(x, y)` gives the text that is shown at the pointer, if any.
 */
export function chart({ label, className, height, paint, describe }) {
  const canvas = element("canvas", { className, role: "img", ariaLabel: label });
  const repaint = () => {
    const width = canvas.clientWidth;
    canvas.style.height = `${height(width)}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height(width) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    paint(pen, width, height(width));
  };
  addEventListener("resize", repaint);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  // By then it is in the document, and has a width.
  queueMicrotask(repaint);

  const tip = document.getElementById("tip");
  canvas.addEventListener("pointermove", (event) => {
    const box = canvas.getBoundingClientRect();
    tip.textContent = describe(event.clientX - box.left, event.clientY - box.top) ?? "";
    tip.hidden = tip.textContent === "";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  canvas.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
  return { canvas, repaint };
}

/** Writes labels down the left edge of a plot, as many as have room. `marked` is always among them. */
export function labelRows(pen, { right, top, rowHeight }, labels, marked = -1) {
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(14 / rowHeight)));
  pen.textAlign = "right";
  labels.forEach((label, row) => {
    const isClear = marked < 0 || Math.abs(row - marked) * rowHeight >= 12;
    if (row === marked || (row % stride === 0 && isClear)) {
      pen.fillStyle = colour(row === marked ? "accent" : "faint");
      pen.fillText(label, right - 6, Math.max(top + (row + 0.5) * rowHeight, 6));
    }
  });
}
