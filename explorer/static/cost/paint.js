// Colours a picture by what its statements cost, and writes the figures in each box.

import { h } from "../dom.js";
import { bar } from "../run/results.js";
import { subjectsOf } from "../selection.js";
import { ESTIMATE, MEASURES, figure, figures } from "./figures.js";

const NAMES = Object.keys(MEASURES);

function sum(costs) {
  return Object.fromEntries(NAMES.map((x) => [x, costs.reduce((total, cost) => total + cost[x], 0)]));
}

function ofSubjects(costs, el) {
  const found = [...new Set(subjectsOf(el))].map((id) => costs.subjects[id]).filter(Boolean);
  return sum(found.map(([flops, bytes, seconds]) => ({ flops, bytes, seconds })));
}

/** Each kernel that runs goes to the smallest box that holds most of its subjects. */
function ofKernels(costs, kernels, boxes) {
  const sets = boxes.map((el) => new Set(subjectsOf(el)));
  const boxOf = (kernel) => {
    const scores = sets.map((set) => kernel.subjects.filter((id) => set.has(id)).length + 1 / (set.size + 2));
    return scores.indexOf(Math.max(...scores));
  };
  const byBox = Map.groupBy(kernels, boxOf);
  return boxes.map((_, i) => sum((byBox.get(i) ?? []).map(({ id }) => costs.kernels[id])));
}

const isOpenGroup = (el) => el.matches(".ae-group > .ae-rung:first-child > .ae-cell > *");

export function painter(costs, kernels, measure) {
  const heat = (el, cost, most) => {
    el.classList.add("ae-costed");
    el.style.setProperty("--ae-heat", most ? cost[measure] / most : 0);
  };

  function graphs(root) {
    for (const graph of root.querySelectorAll(".ae-dataflow")) {
      const nodes = [...graph.querySelectorAll(".ae-node:not(.ae-value)")];
      const own = nodes.map((el) => ofSubjects(costs, el));
      const most = Math.max(...own.map((cost) => cost[measure]));
      nodes.forEach((el, i) => {
        heat(el, own[i], most);
        el.dataset.title ??= el.firstChild.textContent;
        el.firstChild.textContent = `${el.dataset.title}\n${NAMES.map((x) => figure(own[i], x)).join(", ")}`;
      });
    }
  }

  /** Costs are those of the code that runs, so of "before" and "after" only the latter has them. */
  function ladder(root, { noun, titles, upward }) {
    const side = upward || titles.length < 2 ? "" : '[data-side="after"]';
    const all = [...root.querySelectorAll(`.ae-cell${side} > .ae-node[data-subjects]`)];
    const boxes = all.filter((el) => !isOpenGroup(el));
    const own = noun === "kernel" ? ofKernels(costs, kernels, boxes) : boxes.map((el) => ofSubjects(costs, el));
    const most = Math.max(...own.map((cost) => cost[measure]));
    boxes.forEach((el, i) => {
      heat(el, own[i], most);
      if (!own[i].flops && !own[i].bytes) return;
      const cost = { ...own[i], exact: costs.whole.exact };
      const line = h("div.ae-figures", {}, bar(cost[measure] / (most || 1)), figures(cost, NAMES, measure));
      el.insertBefore(line, el.querySelector(":scope > .ae-inside"));
    });
    graphs(root);
  }

  const legend = [
    `More violet: more ${MEASURES[measure].name}.`,
    `In all ${NAMES.map((x) => figure(costs.whole, x)).join(", ")}.`,
    "Statements share their kernel's time by their work.",
    !costs.whole.exact && ESTIMATE,
  ];
  return { ladder, graphs, legend: legend.filter(Boolean) };
}
