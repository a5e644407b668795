// What stands in one cell of a ladder: a statement, with its formulas, its changes or its kernels.
//
// `detail` is how many lines a box writes out. It says how many it leaves out.

import { h } from "../dom.js";

const SIGNS = { added: "+", removed: "−" };
const MOST_OPS = 16; // of one statement, that a kernel names one by one

/** An expression under a bar is one value, which may be indexed or multiplied. */
function bracketed(text) {
  const outside = (rest) => {
    const shorter = rest.replace(/\([^()]*\)|\[[^[\]]*\]/g, "");
    return shorter === rest ? rest : outside(shorter);
  };
  return /[ *]/.test(outside(text)) ? `(${text})` : text;
}

/** Text in which `w_adjoint` and `⟦x @ w⟧_adjoint` are written as on a blackboard: under a bar. */
export function barred(text, make = h, tag = "span") {
  const parts = text.split(/(⟦[^⟧]*⟧?|[\p{L}\p{N}_]+?(?=_adjoint\b|_adjoint_\d))(?:_adjoint(?:_\d+)*)?/u);
  const bar = (part) => make(`${tag}.ae-bar`, {}, bracketed(part.replace(/^⟦|⟧$/g, "")));
  // With a word joiner, a line does not break inside 1e-06.
  return parts.map((part, i) => (i % 2 ? bar(part) : part.replace(/(?<=\de-)(?=\d)/g, "\u2060")));
}

/** The same text where no bar can be drawn, as in a tooltip. */
const unbarred = (text) => text.replace(/⟦([^⟧]*)⟧_adjoint/g, "adjoint($1)");

function equation(text) {
  const [, name, rest] = text.match(/^([^=(]+?)( [-+*/@]?= .*)$/s) ?? [];
  return name ? [h("b.ae-target", {}, barred(name)), h("span", {}, barred(rest))] : barred(text);
}

function line({ text, pieces, mark, note }, more) {
  const piece = (words, i) => (i === 1 ? h("mark", {}, barred(words)) : barred(words));
  const remark = more ? `and ${more} more` : note;
  return h(
    `div.ae-row-line.${mark ? `ae-${mark}` : ""}`,
    { title: unbarred(text) },
    SIGNS[mark] && h("b.ae-change-sign", {}, SIGNS[mark]),
    h("span.ae-text", {}, pieces?.map(piece) ?? equation(text)),
    remark && h("small", {}, remark),
  );
}

const traffic = (words, stored) =>
  h("span.ae-traffic", { title: stored && `Written to memory: ${unbarred(stored)}` }, words);

const label = ({ side, name }) =>
  h(`span.ae-owner.ae-${side}`, {}, side === "adjoint" && "backward ", h("b", {}, name));

/** Each operation; or, if there are more than `most`, their number. */
function chips(ops, most, noun) {
  if (ops.length <= most) return ops.map((op) => h("span.ae-op", {}, op));
  return h("span.ae-op.ae-many", { title: ops.join("  ") }, `${ops.length} ${noun}`);
}

function outline({ more, times, subjects }, parts, written) {
  return h(
    "div.ae-fused",
    { subjects },
    times > 1 && h("span.ae-tag", { title: `${times} kernels like this one` }, `×${times}`),
    h("div.ae-swallowed", {}, parts, more > 0 && h("small", {}, `and ${more} more`)),
    written,
  );
}

/** One kernel after `Fuse`, or the kernels that it was made of, with a line for each statement. */
function kernel(one, noun) {
  const part = ({ side, text, ops }) =>
    h(
      `span.ae-part.ae-${side}`,
      { title: unbarred(text) },
      side === "adjoint" && h("i.ae-lead", {}, "backward through"),
      h("span.ae-text", {}, equation(text)),
      chips(ops, MOST_OPS, noun),
    );
  const words = [h("b", {}, `${one.times > 1 ? "each " : ""}writes ${one.bytes}`), h("span.ae-text", {}, "to ", barred(one.stored))];
  const made = outline(one, one.parts.map(part), traffic(words, one.stored));
  made.classList.add("ae-rich");
  return made;
}

/** The same in little room: the statement is named once, and the kernels follow like words. */
function briefKernels(cell, noun, detail) {
  const { kernels, bytes } = cell;
  const most = Math.min(detail + 3, MOST_OPS);
  const part = (one, _, all) =>
    h(`span.ae-part.ae-${one.side}`, {}, all.length > 1 && label(one), chips(one.ops, most, noun));
  const whole = ({ parts }) =>
    h(`span.ae-part.ae-${cell.side}`, {}, chips(parts.flatMap((x) => x.ops), most, noun));
  const written = (one) => traffic(`→ ${one.bytes}${one.times > 1 ? " each" : ""}`, one.stored);
  const outlines = kernels.map((one) =>
    outline(one, detail ? one.parts.map(part) : whole(one), !bytes && written(one)),
  );
  return [label(cell), h("div.ae-kernel-run", {}, outlines, bytes && written({ bytes }))];
}

function kernelsOf(cell, detail) {
  const noun = cell.looks.includes("apart") ? "kernels" : "operations";
  if (detail < Infinity) return briefKernels(cell, noun, detail);
  return cell.kernels.map((one) => kernel(one, noun));
}

export function box(cell, detail = Infinity) {
  if (!cell) return null;
  const { side, lead, head, type, tag, lines = [], more = 0, kernels, count, error } = cell;
  const ranked = lines.toSorted((a, b) => (a.rank ?? 0) - (b.rank ?? 0));
  const kept = new Set(ranked.slice(0, head ? detail : Math.max(detail, 1)));
  const shown = lines.filter((x) => kept.has(x));
  const rest = more + lines.length - shown.length;
  const heading =
    (lead || head) &&
    h(
      "div.ae-heading",
      {},
      tag && h("span.ae-tag", {}, tag),
      lead && h("i.ae-lead", {}, barred(lead)),
      h("span.ae-text", { title: head }, equation(head ?? "")),
      cell.widens && h("span.ae-widens", { title: "Here float32 becomes float64" }, "f32 → f64"),
      count ? h("span.ae-count", {}, count) : type && h("span.ae-type", {}, type),
    );
  return h(
    `div.ae-node.ae-${side}.${(cell.looks ?? []).map((look) => `ae-${look}-box`).join(".")}`,
    { subjects: cell.subjects?.length ? cell.subjects : null, tabindex: -1 },
    heading,
    h("div.ae-lines", { hidden: !shown.length }, shown.map((x, i) => line(x, i === shown.length - 1 && rest))),
    kernels && kernelsOf(cell, detail),
    error && h("div.ae-fault-text", { role: "alert" }, error),
  );
}
