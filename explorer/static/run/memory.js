// The memory plan as a timeline: a row for each buffer, and a bar for each array that lives in it.

import { h, note } from "../dom.js";
import { showBytes } from "./units.js";

function summary({ workspace, tape, shared, unshared }) {
  const taped = tape ? `, of which the tape takes ${showBytes(tape)}` : "";
  const reuse = `Arrays of ${showBytes(unshared)} in all share buffers of ${showBytes(shared)}.`;
  return `The workspace is ${showBytes(workspace)}${taped}. ${unshared > shared ? reuse : ""}`;
}

export function memoryTimeline(plan) {
  if (!plan.buffers.length) return note(`No array needs a buffer. ${summary(plan)}`);
  const share = (steps) => `${(100 * steps) / Math.max(plan.steps, 1)}%`;
  const turn = plan.backward_from;
  // An array that is overwritten in place gives way to the next as soon as that is placed.
  const bar = ({ name, bytes, first, last, subjects }, i, all) =>
    h(
      `div.ae-item.ae-tenant.${turn !== null && first >= turn - 1 ? "ae-adjoint" : "ae-forward"}`,
      {
        subjects: subjects.length ? subjects : null,
        tabindex: 0,
        title: `${name}: ${showBytes(bytes)}`,
        style: `left: ${share(first)}; width: ${share(Math.max(Math.min(last + 1, all[i + 1]?.first ?? Infinity) - first, 1))}`,
      },
      name,
    );
  const rows = plan.buffers.map(({ name, kind, bytes, tenants }) => [
    h("code", { title: kind }, name),
    h("small", {}, showBytes(bytes)),
    h("div.ae-lane", {}, tenants.map(bar)),
  ]);
  const axis = [
    h("span"),
    h("span"),
    h("small.ae-time-axis", {}, "the program, first step to last →"),
  ];
  return [
    h("p", {}, summary(plan)),
    h("div.ae-lanes", { style: `--ae-steps: ${plan.steps}` }, axis, rows),
    plan.more > 0 && h("small", {}, `${plan.more} more buffers are not shown.`),
  ];
}
