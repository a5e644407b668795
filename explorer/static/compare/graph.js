// Both graphs as one ladder (see views/compare/graph.py).

import { figures } from "../cost/figures.js";
import { against } from "../diff.js";
import { h } from "../dom.js";
import { box } from "../graph/boxes.js";

const MARKS = ["ae-removed", "ae-added"];
const MOST_OPS = 14; // of one kernel, that a box in little room names one by one

function group({ ops, kernel, number, times }, side, isBrief) {
  const op = ([name, isOwn]) => h(`span.ae-op.${isOwn ? MARKS[side] : ""}`, {}, name);
  const shown = isBrief && ops.length > MOST_OPS ? ops.slice(0, MOST_OPS - 2) : ops;
  const title = number > 0 && `Kernel ${number}, which other statements have a part in`;
  return [
    h(
      `span.ae-ops.${kernel ? "ae-in-kernel" : ""}`,
      { title },
      number > 0 && h("span.ae-kernel-number", {}, `#${number}`),
      shown.map(op),
      shown !== ops && h("small", {}, `and ${ops.length - shown.length} more`),
    ),
    times > 1 && h("small", {}, `×${times}`),
  ];
}

/** `costs`, once they are measured, has each row's figures. */
export function bothGraphs({ rows }, titles, costs) {
  function cell(row, side, detail) {
    const [own, other] = [row.cells[side], row.cells[1 - side]];
    if (!own) return null;
    const looks = [row.quiet && "quiet", !other && ["removed", "added"][side]].filter(Boolean);
    const isTerse = detail === 0 && own.head === other?.head; // It gives way to its operations.
    const isBrief = detail < Infinity;
    const type = isBrief && own.type === other?.type ? "" : own.type;
    const el = box({ ...own, type, more: 0, looks });
    el.classList.toggle("ae-one-line", Boolean(own.lead) || isTerse);
    el.classList.toggle("ae-terse", isTerse && !own.lead);
    el.classList.add(`ae-side-${side}`);
    if (other && !own.lead && other.head !== own.head) {
      el.querySelector(".ae-text").replaceChildren(...against(own.head, other.head, "python").flat().filter(Boolean));
    }
    if (other && other.type !== own.type) el.querySelector(".ae-type")?.classList.add("ae-other");
    const cost = detail > 0 && costs?.[row.index][side];
    const isShown = (own.groups.length > 0 || cost) && !(row.quiet && isBrief);
    const ops = own.groups.map((x) => group(x, side, isBrief));
    const more = own.more > 0 && h("small", {}, `and ${own.more} more`);
    if (isShown) el.append(h("div.ae-work", {}, ops, more, cost && h("span.ae-figures", {}, figures(cost))));
    return el;
  }

  const first = rows.find((row) => !row.quiet);
  return {
    rows,
    titles,
    whole: !first,
    cells: (row, detail) => [0, 1].map((side) => cell(row, side, detail)),
    legend: [
      first ? "Pale statements are the same. An operation in colour is on one side only." : "The graphs are the same.",
      "An outline is a kernel; # numbers one that spans statements.",
    ],
  };
}
