// The memory plan. Time runs down, kernel by kernel; each column is a buffer, and each bar an array
// that lives in it, from the kernel that writes it to the last that reads it.

import { h, note, plural, put, scrollWithin } from "../dom.js";
import { showBytes } from "./units.js";

const total = (things) => things.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0);

const breakable = (name) => name.split(/(?<=_)/).map((part) => [part, h("wbr")]);

function summary({ charts, sizes }) {
  const buffers = charts
    .flatMap(({ buffers }) => buffers)
    .filter(({ kind }) => kind === "workspace");
  const arrays = buffers.flatMap(({ arrays }) => arrays);
  const at = Object.entries(sizes).map(([name, size]) => `${name} = ${size}`);
  const amount = (things) =>
    `${things.some(({ bytes }) => bytes === null) ? "over " : ""}${showBytes(total(things))}`;
  const words = arrays.length
    ? [
        "Before: ",
        h("b", {}, `${plural(arrays.length, "temporary array")}, ${amount(arrays)}`),
        ". After: ",
        h("b", {}, `${plural(buffers.length, "buffer")}, ${amount(buffers)}`),
        at.length ? `, at ${at.join(", ")}.` : ".",
      ]
    : "There are no temporary arrays.";
  const key = "A bar is an array, from its write to its last read (○). Then its buffer is free.";
  return h("p.ae-plan-summary", {}, h("span", {}, words), h("small", {}, key));
}

function chart({ rows, buffers }, step) {
  const place = (column, first, last = first) =>
    `grid-area: ${first + 2} / ${column + 2} / ${last + 3}`;
  const side = (adjoint) => (adjoint ? "ae-adjoint" : "ae-forward");
  const heads = buffers.map(({ name, bytes }, column) =>
    h(
      "div.ae-buffer",
      { style: place(column, -1) },
      h("b", {}, name),
      h("small", {}, showBytes(bytes)),
    ),
  );
  const events = rows.map(({ name, formula, adjoint, subjects }, row) => [
    h("div.ae-moment", { style: `grid-area: ${row + 2} / 1 / auto / -1` }),
    h(
      `div.ae-item.ae-event.${side(adjoint)}`,
      { style: place(-1, row), title: formula, subjects: subjects.length ? subjects : null },
      name,
    ),
  ]);
  const columns = buffers.map(({ arrays }, column) =>
    arrays.map((array, i) => {
      const { first, last, bytes, reads, subjects } = array;
      // Several arrays may come to one buffer between two kernels. The last bar names them all.
      if (last < first) return null;
      const name = arrays
        .filter((other, j) => j <= i && other.first === first)
        .map(({ name }) => name);
      const steps = arrays.filter((other) => other.first === first).map((other) => other.step);
      const state = !step
        ? ""
        : steps.includes(step)
          ? "ae-new"
          : Math.min(...steps) > step
            ? "ae-later"
            : "";
      const attrs = {
        style: place(column, first, last),
        class: state,
        subjects: subjects.length ? subjects : null,
        title: `${name.join(", ")}: ${showBytes(bytes)}`,
        tabindex: 0,
      };
      const isOverwritten = (row) => row > last && state !== "ae-later";
      return [
        h(
          `div.ae-item.ae-tenant.${side(array.adjoint)}`,
          attrs,
          h("span", {}, state === "ae-new" && "+ ", breakable(name.join(", "))),
        ),
        reads
          .filter((row) => row > first && !isOverwritten(row) && state !== "ae-later")
          .map((row) => h("span.ae-read", { style: place(column, row) }, "○")),
      ];
    }),
  );
  const corner = h(
    "div.ae-buffer.ae-corner",
    { style: place(-1, -1) },
    h("small", {}, "kernels, in order ↓"),
  );
  const style = `--ae-buffers: ${buffers.length}; --ae-rows: ${rows.length}`;
  return h("div.ae-plan", { style }, events, columns, heads, corner);
}

export function buffersPicture(app) {
  const box = h("div.ae-plans", { tabindex: 0, role: "group", "aria-label": "Buffers over time" });
  const top = h("div");
  app.onSelect(
    (origin) => box.contains(origin) || scrollWithin(box, box.querySelector(".ae-tenant.ae-lit")),
  );
  return {
    el: h("div.ae-memory", {}, top, box),
    show(plan, step = 0) {
      put(top, summary(plan));
      const titled = (each) => [
        plan.charts.length > 1 && h("code", {}, `${each.function}()`),
        chart(each, step),
      ];
      put(
        box,
        plan.charts.length
          ? plan.charts.map(titled)
          : note("No array needs a buffer: every value fits in a register."),
      );
      scrollWithin(box, box.querySelector(".ae-new"));
    },
  };
}
