// A loop nest: each loop is a box around its body, with a strip of its iterations. The filled cells
// are those that run at the same moment.

import { closestTo, highlight } from "../code.js";
import { h, prose, scrollWithin } from "../dom.js";
import { gridPicture, gridWords } from "./grid.js";
import { tilesPicture } from "./tiles.js";

const MOST_CELLS = 32;
const SHOWN_THREADS = 2;
const WAYS = { threads: "on threads", vectors: "in vectors" };

const isLoop = (node) => node.extent !== undefined;
const has = (loop, kind) => loop.marks.some(([other]) => other === kind);
const everyNode = (nodes) => nodes.flatMap((node) => [node, ...everyNode(node.body ?? [])]);

function strip(loop) {
  const count = loop.count ?? Infinity;
  const parts = has(loop, "threads") && count > 1 ? SHOWN_THREADS : 1;
  const stretch = Math.ceil(count / parts);
  const shown = Math.min(stretch, MOST_CELLS / parts);
  const cell = (_, i) => {
    const isNow = loop.bound || i < loop.lanes;
    return h("i", { class: `${isNow ? "ae-now" : ""} ${(i + 1) % loop.lanes ? "ae-joined" : ""}` });
  };
  const part = () => h("span", {}, Array.from({ length: shown }, cell), shown < stretch && "…");
  return h("span.ae-iterations", { "aria-hidden": true }, Array.from({ length: parts }, part));
}

/**
 * With `since`, an earlier nest, the loops and marks that are new are shown as added. A `finding` of the
 * emulator's is written under its line.
 */
export function nestPicture(nodes, { since = null, finding = null } = {}) {
  const keys = (node) => (node.marks ?? []).map(([, label]) => `${node.text} ${label}`);
  const old = since && new Set(everyNode(since).flatMap(keys));
  const oldLines = since && new Set(everyNode(since).map(({ text }) => text));
  const threadsAt = ({ ids }) => finding?.places.filter(([id]) => ids?.includes(id)) ?? [];
  const lastAtFault = everyNode(nodes).findLast((node) => threadsAt(node).length);

  function marks(loop) {
    return (loop.marks ?? []).map(([kind, label, about], i) => {
      const added = old && !old.has(keys(loop)[i]);
      const attrs = { title: about, class: added && "ae-new" };
      return h(`span.ae-mark.ae-${kind}`, attrs, added && "+ ", label);
    });
  }

  function draw(node) {
    if (node.tiles) return tilesPicture(node, (inner) => inner.map(draw));
    const subjects = node.subjects?.length ? node.subjects : null;
    const line = h("div.ae-line", { subjects }, h("code", {}, node.isProse ? node.text : highlight(node.text)));
    line.append(...marks(node));
    for (const [, thread] of threadsAt(node)) {
      line.classList.add("ae-at-fault");
      line.append(h("span.ae-mark.ae-culprit", {}, `✗ ${thread}`));
    }
    if (node === lastAtFault) {
      return [line, h("p.ae-finding", {}, prose(`${finding.problem} ${finding.advice}`))];
    }
    if (!node.body) return line;
    if (node.grid) return [gridPicture(node.grid), node.body.map(draw)];
    if (isLoop(node)) line.append(strip(node));
    const body = h("div.ae-loop-body", {}, node.body.map(draw));
    const isNew = oldLines?.has(node.text) === false;
    return h(isLoop(node) ? `div.ae-loop.${isNew ? "ae-new-loop" : ""}` : "div", {}, line, body);
  }

  const loops = everyNode(nodes).filter(isLoop);
  const legend = Map.groupBy(
    everyNode(nodes).flatMap((node) => node.marks ?? []),
    ([, , about]) => about,
  );
  const labels = (marks) => [...new Set(marks.map(([, label]) => label))].join(", ");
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
        [...legend].map(([about, marks]) => h("small", {}, h("b", {}, labels(marks)), `: ${about}`)),
      ),
  );
}

/** Of sketches that follow each other and look alike, the first, with their number. */
function distinct(sketches) {
  const runs = [];
  for (const el of sketches) {
    if (runs.at(-1)?.[0].isEqualNode(el)) runs.at(-1).push(el);
    else runs.push([el]);
  }
  for (const run of runs) if (run.length > 1) run[0].prepend(`${run.length} loops of `);
  return runs.map(([first]) => first);
}

/** The same nest in one line: only its loops, by their extents. */
export function nestSketch(nodes) {
  function draw(node) {
    if (node.tiles)
      return h("span.ae-sketch.ae-tiled", {}, "tiles ", node.tiles.tile.slice(0, 2).join("×"));
    if (node.grid) return h("span.ae-sketch.ae-tiled", {}, gridWords(node.grid));
    const inner = distinct((node.body ?? []).flatMap(draw));
    if (!isLoop(node)) return inner;
    const kinds = Object.keys(WAYS).filter((kind) => has(node, kind));
    const attrs = { class: kinds.map((kind) => `ae-${kind}`).join(" ") };
    return h("span.ae-sketch", attrs, [node.extent, ...kinds.map((kind) => WAYS[kind])].join(" "), inner);
  }
  return h("span.ae-sketches", {}, nodes.map(draw));
}

export function revealSelection(app, nest) {
  if (!nest) return;
  const selected = closestTo(app.selection, nest.querySelectorAll(".ae-line"));
  scrollWithin(nest, nest.querySelector(".ae-finding") ?? selected);
}
