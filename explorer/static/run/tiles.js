// A tiled matrix product: C is cut into tiles, and each needs a band of A and a band of B.
//
//             ┌─┬█┬─┐ B
//     A ┌───┐ ├─┼─┼─┤
//       █████ ├─┼█┼─┤ C        Pointing at a tile moves the bands.

import { highlight } from "../code.js";
import { h, plural, s } from "../dom.js";

const SIDE = 120; // px, of the longest of m, n and k
const MOST_TILES = 12; // drawn along one side
const GAP = 8;
const LEFT = 4;

/** The edges of the tiles along one side, as shares of it. Too many are drawn as a few and a rest. */
function cuts(size, tile) {
  const count = Math.max(Math.ceil(size / tile), 1);
  const step = count > MOST_TILES ? 1 / MOST_TILES : tile / Math.max(size, tile);
  const drawn = count > MOST_TILES ? MOST_TILES - 3 : count;
  const edges = Array.from({ length: drawn + 1 }, (_, i) => Math.min(i * step, 1));
  return { edges, count, more: drawn < count };
}

function diagram({ arrays, extents, sizes, tile }) {
  const [height, width, depth] = sizes.map((n) =>
    Math.max(SIDE * Math.sqrt(n / Math.max(...sizes, 1)), 30),
  );
  const [x, y] = [LEFT + depth + GAP, depth + GAP];
  const [rows, columns] = [0, 1].map((i) => cuts(sizes[i], tile[i]));
  const box = (kind, x, y, width, height, attrs) =>
    s(`rect.${kind}`, { x, y, width, height, ...attrs });
  const bands = s("g", { "pointer-events": "none" });
  const place = (i, j) => [
    x + width * columns.edges[j],
    y + height * rows.edges[i],
    width * (columns.edges[j + 1] - columns.edges[j]),
    height * (rows.edges[i + 1] - rows.edges[i]),
  ];
  function point(i, j) {
    const [left, top, wide, high] = place(i, j);
    bands.replaceChildren(
      box("ae-band", LEFT, top, depth, high),
      box("ae-band", left, 0, wide, depth),
      box("ae-tile-now", left, top, wide, high),
    );
  }
  const tiles = rows.edges
    .slice(1)
    .map((_, i) =>
      columns.edges
        .slice(1)
        .map((_, j) => box("ae-tile", ...place(i, j), { onpointerenter: () => point(i, j) })),
    );
  point(Math.min(1, rows.edges.length - 2), Math.min(1, columns.edges.length - 2));
  const text = (x, y, words, anchor = "middle") =>
    s("text", { x, y, "text-anchor": anchor }, words);
  const svg = s(
    "svg.ae-tiles",
    {
      width: x + width + 20,
      height: y + height + 4,
      viewBox: `0 -2 ${x + width + 20} ${y + height + 4}`,
    },
    box("ae-matrix", LEFT, y, depth, height),
    box("ae-matrix", x, 0, width, depth),
    box("ae-matrix", x, y, width, height),
    tiles,
    bands,
    rows.more && text(x + width / 2, y + height - 6, "⋮"),
    columns.more && text(x + width - 12, y + height / 2, "⋯"),
    text(LEFT, y - 4, "A", "start"),
    text(x + width + 4, 12, "B", "start"),
    text(x + width + 4, y + height - 2, "C", "start"),
  );
  const [m, n, k] = extents;
  const shapes = [
    [m, k],
    [k, n],
    [m, n],
  ];
  const key = arrays.map((name, i) =>
    h(
      "div",
      {},
      h("code", {}, h("b", {}, "ABC"[i]), ` = ${name}`),
      h("small", {}, ` ${shapes[i].join(" × ")}`),
    ),
  );
  const count = plural(rows.count * columns.count, "tile");
  const about = `C has ${count} of ${tile[0]} × ${tile[1]}. A tile stays in registers while it takes in a band of A and a band of B, so each number that is loaded is used many times.`;
  return h("div.ae-tiling", {}, svg, h("div", {}, key, h("small", {}, about)));
}

export function tilesPicture({ tiles, subjects }, drawNodes) {
  const [m, n, k] = tiles.extents;
  const [rows, columns, depth] = tiles.tile;
  const line = (text) => h("div.ae-line", { subjects }, h("code", {}, highlight(text)));
  const loop = (text, label, ...body) => {
    const head = line(text);
    if (label) head.append(h("span.ae-mark.ae-tiled", {}, label));
    return h("div.ae-loop", {}, head, h("div.ae-loop-body", {}, body));
  };
  const [down, across] = [`i:i+${rows}`, `j:j+${columns}`];
  const isDeep = tiles.sizes[2] > depth;
  let nest = loop(
    `for i in range(0, ${m}, ${rows}):`,
    "tiles",
    loop(
      `for j in range(0, ${n}, ${columns}):`,
      "tiles",
      loop(
        `for k in ${isDeep ? "slab" : `range(${k})`}:`,
        "",
        line(`C[${down}, ${across}] += np.outer(A[${down}, k], B[k, ${across}])`),
      ),
    ),
  );
  if (isDeep) {
    const slabs = `np.array_split(range(${k}), ${Math.ceil(tiles.sizes[2] / depth)})`;
    nest = loop(`for slab in ${slabs}:`, "fits the cache", nest);
  }
  return h(
    "div",
    {},
    diagram(tiles),
    tiles.repeats && h("small", {}, `All this runs ${tiles.repeats} times, for the further axes.`),
    tiles.guessed &&
      h(
        "small",
        {},
        "Only the running program knows these sizes. The tiles are for a typical case.",
      ),
    nest,
    tiles.epilogues.map((nodes) => [
      h("small", {}, "On each finished block, while it is in the cache:"),
      drawNodes(nodes),
    ]),
  );
}
