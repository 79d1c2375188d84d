// Added to a report's page by the tests. It uses the page as a reader would, and says what it saw.

const titled = (title) =>
  [...document.querySelectorAll("section")].find(
    (it) => it.querySelector("h2").firstChild.data === title,
  );
const press = (within, text) =>
  [...within.querySelectorAll("button")].find((it) => it.textContent.startsWith(text)).click();

/** The text that appears when the pointer is at these shares of a canvas's width and height. */
function pointAt(canvas, across, down) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const place = { clientX: left + across * width, clientY: top + down * height };
  canvas.dispatchEvent(new PointerEvent("pointermove", place));
  return document.getElementById("tip").textContent;
}

function colourCount(canvas) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Set(new Uint32Array(data.buffer)).size;
}

/** As WCAG defines it, against the page. */
function contrast(selector) {
  const light = (colour) => {
    const linear = colour.match(/\d+/g).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const ink = light(getComputedStyle(document.querySelector(selector)).color);
  const paper = light(getComputedStyle(document.body).backgroundColor);
  return Math.max(ink / paper, paper / ink);
}

function useTimeline() {
  const step = titled("A step");
  const [canvas, status] = [step.querySelector("canvas"), step.querySelector("[role=status]")];
  const look = () => ({ status: status.textContent, picture: canvas.toDataURL() });
  const [tip, whole] = [pointAt(canvas, 0.8, 0.95), look()];
  press(step, "Zoom in");
  const zoomed = look();
  press(step, "Whole step");
  const isRedrawn = zoomed.picture !== whole.picture && look().picture === whole.picture;
  return { tip, whole: whole.status, zoomed: zoomed.status, isRedrawn };
}

/** Points at every row of a flame graph, and zooms in and out again. */
function useFlame(canvas) {
  const places = Array.from({ length: 200 }, (_, n) => [
    (n % 10) / 10 + 0.05,
    Math.floor(n / 10) / 20,
  ]);
  const tips = [...new Set(places.map(([across, down]) => pointAt(canvas, across, down)))];
  const [whole, { left, top }] = [canvas.toDataURL(), canvas.getBoundingClientRect()];
  canvas.dispatchEvent(new MouseEvent("click", { clientX: left + 400, clientY: top + 50 }));
  const zoomed = canvas.toDataURL();
  press(canvas.parentElement, "Whole graph");
  return { tips, zooms: zoomed !== whole && canvas.toDataURL() === whole };
}

function useTable() {
  const ranks = titled("Ranks");
  const first = () => ranks.querySelector("td").textContent;
  const firsts = [first()];
  for (let presses = 0; presses < 2; presses++) {
    press(ranks, "rank");
    firsts.push(first());
  }
  press(ranks, "Show all");
  return { firsts, rows: ranks.querySelectorAll("tbody tr").length };
}

function useRun() {
  return {
    heatTip: pointAt(document.querySelector(".heat"), 0.5, 0.5),
    timeline: useTimeline(),
    flames: [...document.querySelectorAll(".flame")].map(useFlame),
    table: useTable(),
  };
}

const seen = {
  text: document.querySelector("main").textContent,
  tags: [...new Set([...document.querySelectorAll("main *")].map((it) => it.localName))],
  fetched: performance.getEntriesByType("resource").length,
  isDark: matchMedia("(prefers-color-scheme: dark)").matches,
  contrast: Math.min(contrast("h1"), contrast(".note"), contrast(".finding p")),
  colours: [...document.querySelectorAll("canvas")].map(colourCount),
  ...(document.querySelector(".scaling") ? {} : useRun()),
};
document.documentElement.replaceChildren(`seen:${encodeURIComponent(JSON.stringify(seen))}:seen`);
