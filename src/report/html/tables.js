// Tables that sort by a click on a column's head. A cell is its text and its number, or null.

import { element, note, section } from "./elements.js";

const FIRST_ROWS = 12;

function compareCells([textA, numberA], [textB, numberB]) {
  if (numberA === null && numberB === null)
    return textA.localeCompare(textB, "en", { numeric: true });
  return (numberA ?? -Infinity) - (numberB ?? -Infinity);
}

export function table({ title, basis, columns, rows, left_out: leftOut }) {
  const kinds = columns.map((_, column) =>
    rows.some((row) => row[column][1] !== null) ? "number" : "",
  );
  const body = element("tbody");
  let shown = FIRST_ROWS;
  const fill = () => {
    const cells = (row) =>
      row.map(([text], column) => element("td", { className: kinds[column] }, text));
    body.replaceChildren(...rows.slice(0, shown).map((row) => element("tr", {}, cells(row))));
    more.hidden = shown >= rows.length;
  };
  const showAll = () => {
    shown = rows.length;
    fill();
  };
  const more = element(
    "button",
    { type: "button", onclick: showAll },
    `Show all ${rows.length} rows`,
  );

  const sortBy = (column) => {
    const first = kinds[column] === "number" ? "descending" : "ascending";
    const turned = { ascending: "descending", descending: "ascending" };
    const order = turned[heads[column].ariaSort] ?? first;
    heads.forEach((head, place) => {
      head.ariaSort = place === column ? order : null;
    });
    rows.sort((a, b) => compareCells(a[column], b[column]) * (order === "ascending" ? 1 : -1));
    fill();
  };
  const heads = columns.map((name, column) => {
    const button = element("button", { type: "button", onclick: () => sortBy(column) }, name);
    return element("th", { className: kinds[column], scope: "col" }, button);
  });
  fill();
  const whole = element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
  const cut =
    leftOut > 0
      ? note(`${leftOut} smaller rows are left out. \`rankspan report --json\` has all.`)
      : null;
  return section(title, basis, element("div", { className: "scroll" }, whole), more, cut);
}
