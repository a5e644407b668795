// The names and formulas of a sweep, as on a blackboard: `h_adjoint` and `⟦x @ w⟧_adjoint` stand
// under a bar, and a tangent under a dotted one.

import { h, put } from "../dom.js";

const DERIVED = /(⟦[^⟦⟧]*⟧|[\p{L}\p{N}_]+?)_(adjoint|tangent)(?![\p{L}\p{N}_])/gu;

/** Derivatives are coloured wherever they stand, so that the eye can follow one from row to row. */
export function marked(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(DERIVED)) {
    const [name, kind] = [found[1].replace(/^⟦|⟧$/g, ""), found[2]];
    const attrs = { class: `ae-of-${kind}`, title: `The ${kind} of ${name}` };
    const spoken = h("span.ae-spoken", {}, `_${kind}`);
    parts.push(text.slice(end, found.index), h("span.ae-derived-name", attrs, name, spoken));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

/** A sentence with code between backticks. */
export function sentence(text) {
  return text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", {}, marked(part)) : part));
}

export function equation({ text, mathml }, typeset, mark) {
  const el = h("div.ae-equation", { class: mark });
  const left = text.split(/ [-+]?= /, 1)[0];
  el.showAsCode = () => put(el, h("b", {}, marked(left)), marked(text.slice(left.length)));
  if (!typeset) return el.showAsCode();
  el.innerHTML = mathml; // The compiler's printer has escaped every name in it.
  return el;
}

/** Typeset formulas cannot wrap, so those that are too wide become code, which can. */
export function wrapEquations(root) {
  const isWide = (el) => el.parentElement.clientWidth < el.scrollWidth;
  for (const el of [...root.querySelectorAll(".ae-equation:has(math)")].filter(isWide)) el.showAsCode();
}
