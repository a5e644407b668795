// A value as a picture: a scalar is a number, a vector is bars, anything larger is a heat map.
// A glyph is the small one on a row of the ladder, and a tile the larger one on a card.

import { formatNumber, h, plural } from "../dom.js";
import { marked } from "./equations.js";
import { bars, colourBar, heatMap } from "./heat.js";

const DRAW = { bars, map: heatMap };

/** A lone number beside a name would pass for a value, so a vector's shape is as NumPy prints it. */
export const shapeOf = ({ shape = [] } = {}) => (shape.length === 1 ? `(${shape},)` : shape.join("×"));
export const isPooled = ({ full, grid }) => String(full) !== String(grid);
const isUniform = ({ low, high, broken }) => low === high && !broken;

function figure({ kind, value, broken }, digits) {
  const text = kind === "empty" ? "empty" : formatNumber(value, digits);
  return h(`span.ae-figure.${broken ? "ae-not-finite" : ""}`, {}, text);
}

/** Beside the picture stand its largest entry and its smallest. */
export function glyph(summary, width, height) {
  if (!(summary.kind in DRAW)) return figure(summary, 4);
  if (isUniform(summary)) {
    return h("span.ae-figure", {}, h("small", {}, "all "), formatNumber(summary.low, 3));
  }
  const end = (x) => h("span", {}, formatNumber(x, 2));
  const ends = summary.broken
    ? h("span.ae-not-finite", {}, summary.broken.includes("NaN") ? "NaN" : "∞")
    : [end(summary.high), end(summary.low)];
  return [DRAW[summary.kind](summary, width, height), h("span.ae-ends", { title: "The largest entry and the smallest" }, ends)];
}

function scale(summary, room) {
  const { low, high } = summary;
  if (low === null) return null;
  const [from, to] = [low, high].map((x) => formatNumber(x, 3));
  if (low === high) return h("div.ae-scale", {}, `${summary.broken ? "the rest" : "all"} ${from}`);
  const between = summary.kind === "map" ? colourBar(summary, room > 200 ? 144 : 36) : "to";
  return h("div.ae-scale", {}, h("span", {}, from), between, h("span", {}, to));
}

/** The picture with its scale, and a word on whatever it leaves out. */
export function picture(summary, width, height) {
  if (!(summary.kind in DRAW)) return figure(summary, 6);
  const drawn = DRAW[summary.kind](summary, width, height, true);
  const speaksForItself = summary.kind === "bars" && drawn.querySelector("text");
  const notes = [
    summary.full[0] > 1 && plural(summary.full[0], "slice"),
    isPooled(summary) && "peaks of blocks",
  ].filter(Boolean);
  const hint = "A block of several entries shows the one of greatest size.";
  return [
    drawn,
    !speaksForItself && scale(summary, width),
    summary.broken && h("div.ae-scale.ae-not-finite", {}, summary.broken),
    notes.length > 0 && h("div.ae-scale", { title: isPooled(summary) && hint }, notes.join(", ")),
  ];
}

/** A named value. `role` is "value" or "derivative"; a click on an array calls `onopen`. */
export function tile(name, summary, role, size, onopen) {
  const drawn = summary ? picture(summary, ...size) : h("span.ae-scale", {}, "never built");
  const opens = { type: "button", title: "Look closer", onclick: onopen };
  return h(
    `figure.ae-exhibit.ae-${role}`,
    { "data-kind": summary?.kind ?? "absent" },
    h("figcaption", {}, h("span", {}, marked(name)), h("span.ae-shape", {}, shapeOf(summary))),
    summary?.kind in DRAW ? h("button.ae-bare", opens, drawn) : drawn,
  );
}
