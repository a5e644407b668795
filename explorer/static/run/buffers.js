// The memory plan. Time runs to the right, kernel by kernel; each row is a buffer, and each bar an
// array that lives in it, from the kernel that writes it to the last that reads it.

import { h, note, plural, put, scrollWithin } from "../dom.js";
import { showBytes } from "./units.js";

const MOST_NAMED = 10; // With more kernels than this, each has only its number.
const MOST_NUMBERS = 36;

const total = (things) => things.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0);
const side = ({ adjoint }) => (adjoint ? "ae-adjoint" : "ae-forward");
const place = (row, first, last = first) =>
  `grid-area: ${row + 2} / ${first + 2} / auto / ${last + 3}`;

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
  const key = "A bar is an array, from its write to its last read (▴). Then its buffer is free.";
  const hasBars = charts.length > 0;
  return h("p.ae-plan-summary", {}, h("span", {}, words), hasBars && h("small", {}, key));
}

function heads(events, say) {
  const every = Math.ceil(events.length / MOST_NUMBERS);
  return events.map((event, i) => {
    const { name, subjects } = event;
    const attrs = {
      style: place(-1, i),
      class: every > 1 && "ae-crowded",
      title: name,
      subjects: subjects.length ? subjects : null,
      onpointerenter: () => say(`${i + 1}. ${name}`),
    };
    const label = events.length <= MOST_NAMED ? name : i % every === 0 && i + 1;
    return [
      every === 1 && h("div.ae-moment", { style: `grid-area: 2 / ${i + 2} / -1` }),
      h(`div.ae-item.ae-event.${side(event)}`, attrs, h("span", {}, label)),
    ];
  });
}

/** While the pass is stepped through: whether that step places these arrays, or a later one. */
function stateAt(step, arrays) {
  if (step && arrays.some((array) => array.step === step)) return "ae-new";
  return step && arrays.every((array) => array.step > step) ? "ae-later" : "";
}

function bars(arrays, row, step, say) {
  // Several arrays may come to one buffer between two kernels. The last one's bar names them all.
  return [...Map.groupBy(arrays, ({ first }) => first).values()].map((together) => {
    const array = together.at(-1);
    const { first, last, bytes, reads, subjects } = array;
    const [name, state] = [together.map(({ name }) => name).join(", "), stateAt(step, together)];
    const about = `${name}: ${showBytes(bytes)}`;
    const attrs = {
      style: place(row, first, last),
      class: state,
      subjects: subjects.length ? subjects : null,
      title: about,
      tabindex: 0,
      onpointerenter: () => say(about),
      onfocus: () => say(about),
    };
    const shown = state === "ae-later" ? [] : reads.filter((at) => first < at && at <= last);
    return [
      h(`div.ae-item.ae-tenant.${side(array)}`, attrs, state === "ae-new" && "+ ", name),
      shown.map((at) => h("span.ae-read", { style: place(row, at) })),
    ];
  });
}

function chart({ events, buffers }, step, say) {
  const rows = buffers.map(({ name, bytes, arrays }, row) => [
    h("div.ae-lane-line", { style: `grid-area: ${row + 2} / 1 / auto / -1` }),
    h("div.ae-buffer", { style: place(row, -1) }, h("b", {}, name), h("small", {}, showBytes(bytes))),
    bars(arrays, row, step, say),
  ]);
  const corner = h("small.ae-corner", { style: place(-1, -1) }, "in running order →");
  const style = `--ae-buffers: ${buffers.length}; --ae-events: ${events.length}`;
  return h("div.ae-plan", { style }, heads(events, say), rows, corner);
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
      // A short bar has no room for its name, so what is pointed at is named in place of the key.
      const key = top.querySelector("small");
      const usual = key?.textContent;
      const say = (text) => key && put(key, text ? h("code", {}, text) : usual);
      box.onpointerleave = () => say();
      const titled = (each) => [
        plan.charts.length > 1 && h("code", {}, `${each.function}()`),
        chart(each, step, say),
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
