// What stands in one cell of a ladder: a statement, with its formulas, its changes or its kernels.
//
// `detail` is how many lines a box writes out. It says how many it leaves out.

import { h } from "./dom.js";

const SIGNS = { added: "+", removed: "−" };

/** Text in which `w_adjoint` and `⟦x @ w⟧_adjoint` are written as on a blackboard: under a bar. */
export function barred(text, make = h, tag = "span") {
  const parts = text.split(/(⟦[^⟧]*⟧?|[\p{L}\p{N}_]+?(?=_adjoint\b|_adjoint_\d))(?:_adjoint(?:_\d+)*)?/u);
  const bar = (part) => make(`${tag}.ae-bar`, {}, part.replace(/^⟦|⟧$/g, ""));
  return parts.map((part, i) => (i % 2 ? bar(part) : part));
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

/** One kernel after `Fuse`, or the kernels that it was made of. */
function kernel({ parts, more, times, bytes, stored, subjects }, detail) {
  const isRich = detail > 4;
  const part = ({ side, name, text, ops }) =>
    h(
      `span.ae-part.ae-${side}`,
      { title: text },
      side === "adjoint" && h("i.ae-lead", {}, isRich ? "backward through" : "backward"),
      h("span.ae-text", {}, isRich ? equation(text) : h("b", {}, `${name}:`)),
      ops.map((op) => h("span.ae-op", {}, op)),
    );
  const what = detail > 0 && h("span.ae-text", {}, isRich && "to ", barred(stored));
  return h(
    `div.ae-fused.${isRich ? "ae-rich" : ""}`,
    { subjects },
    times > 1 && h("span.ae-tag", { title: `${times} kernels like this one` }, `×${times}`),
    h("div.ae-swallowed", {}, parts.map(part), more > 0 && h("small", {}, `and ${more} more`)),
    h(
      "span.ae-traffic",
      { title: `Written to memory: ${unbarred(stored)}` },
      h("b", {}, `${isRich ? "writes" : "→"} ${bytes}`),
      what,
    ),
  );
}

export function box(cell, detail = Infinity) {
  if (!cell) return null;
  const { side, lead, head, type, tag, lines = [], more = 0, kernels = [], count, error } = cell;
  const shown = lines.slice(0, head ? detail : Math.max(detail, 1));
  const rest = more + lines.length - shown.length;
  const heading =
    (lead || head) &&
    h(
      "div.ae-heading",
      {},
      tag && h("span.ae-tag", {}, tag),
      lead && h("i.ae-lead", {}, lead),
      h("span.ae-text", { title: head }, equation(head ?? "")),
      count ? h("span.ae-count", {}, count) : type && h("span.ae-type", {}, type),
    );
  return h(
    `div.ae-node.ae-${side}.${(cell.looks ?? []).map((look) => `ae-${look}-box`).join(".")}`,
    { subjects: cell.subjects?.length ? cell.subjects : null, tabindex: -1 },
    heading,
    shown.map((item, i) => line(item, i === shown.length - 1 && rest)),
    kernels.map((one) => kernel(one, detail)),
    error && h("div.ae-fault-text", { role: "alert" }, error),
  );
}
