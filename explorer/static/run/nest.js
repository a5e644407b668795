// A loop nest: each loop is a box around its body, with a strip of its iterations. The filled cells
// are those that run at the same moment.

import { closestTo, highlight } from "../code.js";
import { h, scrollWithin } from "../dom.js";
import { tilesPicture } from "./tiles.js";

const MOST_CELLS = 32;
const SHOWN_THREADS = 2;

const isLoop = (node) => node.marks !== undefined;
const has = (loop, kind) => loop.marks.some(([other]) => other === kind);
const everyNode = (nodes) => nodes.flatMap((node) => [node, ...everyNode(node.body ?? [])]);

function strip(loop) {
  const count = loop.count ?? Infinity;
  const parts = has(loop, "threads") && count > 1 ? SHOWN_THREADS : 1;
  const stretch = Math.ceil(count / parts);
  const shown = Math.min(stretch, MOST_CELLS / parts);
  const cell = (_, i) =>
    h("i", {
      class: `${i < loop.lanes ? "ae-now" : ""} ${(i + 1) % loop.lanes ? "ae-joined" : ""}`,
    });
  const part = () => h("span", {}, Array.from({ length: shown }, cell), shown < stretch && "…");
  return h("span.ae-iterations", { "aria-hidden": true }, Array.from({ length: parts }, part));
}

/** With `since`, an earlier nest, the marks that are new are shown as added. */
export function nestPicture(nodes, { since = null } = {}) {
  const keys = (loop) => loop.marks.map(([, label]) => `${loop.text} ${label}`);
  const old = since && new Set(everyNode(since).filter(isLoop).flatMap(keys));

  function marks(loop) {
    return loop.marks.map(([kind, label, about], i) => {
      const added = old && !old.has(keys(loop)[i]);
      const attrs = { title: about, class: added && "ae-new" };
      return h(`span.ae-mark.ae-${kind}`, attrs, added && "+ ", label);
    });
  }

  function draw(node) {
    if (node.tiles) return tilesPicture(node, (inner) => inner.map(draw));
    const subjects = node.subjects?.length ? node.subjects : null;
    const line = h("div.ae-line", { subjects }, h("code", {}, highlight(node.text)));
    if (!node.body) return line;
    if (isLoop(node)) line.append(...marks(node), strip(node));
    const body = h("div.ae-loop-body", {}, node.body.map(draw));
    return h(isLoop(node) ? "div.ae-loop" : "div", {}, line, body);
  }

  const loops = everyNode(nodes).filter(isLoop);
  const legend = new Map(loops.flatMap((loop) => loop.marks.map((mark) => [mark[1], mark])));
  return h(
    "div.ae-nest",
    { tabindex: 0 },
    nodes.map(draw),
    loops.length > 0 &&
      h(
        "div.ae-nest-key",
        {},
        h(
          "small",
          {},
          "A strip has a cell for each iteration. The filled ones run at the same moment.",
        ),
        [...legend.values()].map(([, label, about]) =>
          h("small", {}, h("b", {}, label), `: ${about}`),
        ),
      ),
  );
}

/** The same nest in one line: only its loops, by their extents. */
export function nestSketch(nodes) {
  function draw(node) {
    if (node.tiles)
      return h("span.ae-sketch.ae-tiled", {}, "tiles ", node.tiles.tile.slice(0, 2).join("×"));
    const inner = (node.body ?? []).map(draw);
    if (!isLoop(node)) return inner;
    const kinds = ["threads", "vectors"].filter((kind) => has(node, kind));
    const attrs = { class: kinds.map((kind) => `ae-${kind}`).join(" ") };
    return h("span.ae-sketch", attrs, [node.extent, ...kinds].join(" "), inner);
  }
  return h("span.ae-sketches", {}, nodes.map(draw));
}

export function revealSelection(app, nest) {
  if (nest) scrollWithin(nest, closestTo(app.selection, nest.querySelectorAll(".ae-line")));
}
