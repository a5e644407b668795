// The arrows between the boxes of one column of a ladder. A value that skips a row goes round it,
// in a lane of its own beside the column; all its readers branch off that lane.

import { s } from "../dom.js";

const LANE = 5;
const LANES = 4;

function tip(x, y, dx, dy) {
  const corner = (turn) => `${x - 6 * dx + 3.2 * turn * dy} ${y - 6 * dy + 3.2 * turn * dx}`;
  return s("path.ae-tip", { d: `M${x} ${y}L${corner(1)}L${corner(-1)}Z` });
}

/**
 * `boxes` are rectangles from top to bottom, and `pairs` their positions, `[from, to]`.
 * `outward` is -1 if the lanes are on the left, and 1 if on the right; `forward` is 1 if the column
 * runs down, and -1 if up. A wire against that direction leads to a loop's next iteration.
 */
export function wires(boxes, pairs, { edge, outward, forward }) {
  const drawn = [];
  const trunks = new Map();
  const wire = (from, to, look, ...parts) => {
    const el = s(`g.ae-edge.ae-${boxes[from].side}.${look}`, {}, parts);
    drawn.push(Object.assign(el, { ends: [boxes[from].el, boxes[to].el] }));
  };
  for (const [from, to] of pairs) {
    if (to - from === forward) {
      const [a, b] = [boxes[from], boxes[to]];
      const x = Math.max(a.left, b.left) + 24;
      const [y0, y1] = forward > 0 ? [a.bottom, b.top] : [a.top, b.bottom];
      wire(from, to, "", s("path.ae-wire", { d: `M${x} ${y0}V${y1}` }), tip(x, y1, 0, forward));
    } else {
      const key = `${from} ${(to - from) * forward <= 0}`;
      trunks.set(key, [...(trunks.get(key) ?? [from]), to]);
    }
  }
  const span = (ends) => [Math.min(...ends), Math.max(...ends)];
  const length = (ends) => span(ends)[1] - span(ends)[0];
  const lanes = [];
  for (const [from, ...targets] of [...trunks.values()].sort((a, b) => length(a) - length(b))) {
    const [low, high] = span([from, ...targets]);
    const isFree = (lane) => lane.every(([start, end]) => end <= low || high <= start);
    const found = lanes.findIndex(isFree);
    const lane = found < 0 ? lanes.push([]) - 1 : found;
    lanes[lane].push([low, high]);
    const x = edge + outward * (9 + LANE * (lane % LANES));
    const wall = (box) => (outward < 0 ? box.left : box.right);
    const level = (box, shift) => (box.top + box.bottom) / 2 + shift * forward;
    for (const to of targets) {
      const [y0, y1] = [level(boxes[from], 4), level(boxes[to], -4)];
      const bend = 4 * Math.sign(y1 - y0);
      const near = x - 4 * outward;
      const d =
        `M${wall(boxes[from])} ${y0}H${near}Q${x} ${y0} ${x} ${y0 + bend}` +
        `V${y1 - bend}Q${x} ${y1} ${near} ${y1}H${wall(boxes[to])}`;
      const look = (to - from) * forward <= 0 ? "ae-round.ae-again" : "ae-round";
      wire(from, to, look, s("path.ae-wire", { d }), tip(wall(boxes[to]), y1, -outward, 0));
    }
  }
  return drawn;
}
