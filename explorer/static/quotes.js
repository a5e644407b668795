// The user's code and the rules' code, quoted in a card or a verdict.

import { highlight } from "./code.js";
import { h } from "./dom.js";

/** Highlighted, and never broken inside a subscript such as `a[i, k]`. */
function pieces(code) {
  const parts = code.startsWith("#") ? [code] : code.split(/(\w+\[[^\]'"]{1,14}\])/);
  return parts.map((part, i) => (i % 2 ? h("span.ae-unbroken", {}, part) : highlight(part)));
}

/** Code whose long lines wrap under their own indent: a factor cut off at the edge would mislead. */
export function wrappedCode(text, attrs = {}) {
  const line = (code) => {
    const indent = (code.length - code.trimStart().length) / 2;
    return h("div", { style: `margin-left: ${indent}ch` }, pieces(code.trimStart() || " "));
  };
  return h("div.ae-wrapped", attrs, text.split("\n").map(line));
}

/** A line of the user's source with its carets. A click selects it everywhere. */
export function quotation({ place, quote, subjects }) {
  if (!quote) return null;
  const attrs = { subjects, tabindex: 0 };
  return h("div.ae-item.ae-quote", attrs, h("div.ae-place", {}, place), h("pre", {}, quote));
}
