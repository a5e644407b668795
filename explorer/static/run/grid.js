// A launch on a GPU: a grid of blocks, each with the same threads. A row of a block is a warp.

import { h, s } from "../dom.js";

const WARP = 32;
const MOST_BLOCKS = 6;
const CELL = 2; // px, for each thread

const product = (counts) => counts.reduce((total, count) => total * count, 1);

function counted(counts, noun) {
  const each = (count) => (counts.length > 1 && /\W/.test(count) ? `(${count})` : count);
  const text = counts.map(each).join("×");
  return `${text} ${noun}${text === "1" ? "" : "s"}`;
}

const onExample = ({ blocks, counts }) => (counts.includes(null) ? blocks : counts);

export function gridWords(grid) {
  return `${counted(onExample(grid), "block")} of ${counted(grid.threads, "thread")}`;
}

function block(threads) {
  const warps = Math.ceil(threads / WARP);
  const pitch = warps > 8 ? 1 : 2; // A block of 1,024 threads must still be small.
  const warp = (_, row) => {
    const width = CELL * Math.min(threads - WARP * row, WARP);
    return s("path", { d: `M0 ${(row + 0.5) * pitch * CELL}h${width}` });
  };
  const size = { width: CELL * Math.min(threads, WARP), height: warps * pitch * CELL };
  const rows = Array.from({ length: warps }, warp);
  return h("span.ae-block", {}, s("svg", { ...size, "stroke-width": pitch * CELL - 1 }, rows));
}

export function gridPicture(grid) {
  const count = grid.counts.includes(null) ? Infinity : product(grid.counts);
  const drawn = count > MOST_BLOCKS ? MOST_BLOCKS - 2 : count;
  const isSymbolic = String(grid.blocks) !== String(onExample(grid));
  return h(
    "div.ae-grid",
    {},
    h(
      "span",
      {},
      h("b", {}, gridWords(grid)),
      isSymbolic && h("small", {}, ` In general, ${counted(grid.blocks, "block")}.`),
    ),
    h(
      "span.ae-grid-blocks",
      { "aria-hidden": true },
      Array.from({ length: drawn }, () => block(product(grid.threads))),
      drawn < count && "…",
    ),
  );
}
