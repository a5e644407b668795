// Both sides in figures: a row for each, and one that says how the second differs.

import { formatNumber, h, note } from "../dom.js";
import { bar } from "../run/results.js";

const TITLES = ["Results", "Time", "Memory", "Operations", "Bytes moved", "Kernels"];
const ABOUT = {
  Results: "The first result. All of them are compared",
  Time: "The best of many calls, taken in turns",
  Memory: "The workspace and the tape: all but the arguments and the results",
  Operations: "Floating-point operations",
  "Bytes moved": "What the kernels read from memory and write to it",
};

export const sideName = (side, label) => [h(`span.ae-side-name.ae-side-${side}`, {}, "AB"[side]), label];

const unmeasured = (title) => ({ title, cells: ["…", "…"], values: null, change: "", kind: "" });

/** Without `columns`, it is the same table while the figures are being measured. */
export function figuresTable(labels, columns = TITLES.map(unmeasured)) {
  const cell = ({ cells, values }, side) => {
    const most = Math.max(...(values ?? [0]));
    const meter = most > 0 && values[side] !== null && bar(values[side] / most);
    return h("td", { title: cells[side] }, h("span.ae-figure", {}, cells[side]), meter);
  };
  const row = (label, side) =>
    h(`tr.ae-side-${side}`, {}, h("th", { title: label }, sideName(side, label)), columns.map((x) => cell(x, side)));
  const change = ({ change, kind }) =>
    h(`td.${/the same$/.test(change) ? "ae-alike" : ""}`, {}, kind ? note(change, kind) : change || "\u00a0");
  return h(
    "table.ae-both",
    {},
    h("tr", {}, h("td"), columns.map(({ title }) => h("th", { title: ABOUT[title] }, title))),
    labels.map(row),
    h("tr.ae-changes", {}, h("th", {}, "B against A"), columns.map(change)),
  );
}

export function resultsTable(results) {
  const value = (cell) => h("td", {}, cell && [h("code", {}, cell[0]), " ", h("small", {}, cell[1])]);
  const row = ({ name, cells, gap }) =>
    h("tr", {}, h("th", {}, h("code", {}, name)), cells.map(value), h("td", {}, gap !== null && formatNumber(gap, 2)));
  const titles = ["", sideName(0), sideName(1), "Largest gap"].map((title) => h("th", {}, title));
  return h(
    "div.ae-results",
    { tabindex: 0, role: "group", "aria-label": "Results" },
    h("table.ae-values", {}, h("tr", {}, titles), results.map(row)),
  );
}
