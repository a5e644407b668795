// The arrows beside the derivatives: from each row to those whose derivatives it feeds.
//
// All the arrows that concern one value share a lane, so a fan-out shows as several that merge.
// Inputs stand side by side and get no arrows: the formulas name them.

import { put, s } from "../dom.js";

const [LANE, MOST_LANES, INSET] = [5, 4, 11];

export function drawWires(svg, sheet, state) {
  const whole = sheet.getBoundingClientRect();
  const scale = whole.height / sheet.offsetHeight || 1;
  const middles = new Map(
    [...sheet.querySelectorAll(".ae-walk-row:not(.ae-is-inputs)")].map((el) => {
      const { y, height } = el.getBoundingClientRect();
      return [state.rows[el.dataset.row], (y + height / 2 - whole.top) / scale];
    }),
  );
  const readers = new Map(); // by the row whose value they read
  for (const row of middles.keys()) {
    for (const slot of state.isOpen(row) ? [] : row.reads.map((index) => state.slots[index])) {
      const source = state.standIn(state.rows[slot.row]);
      if (!slot.history.length || row.first === null || !middles.has(source)) continue;
      readers.set(source, (readers.get(source) ?? new Set()).add(row));
    }
  }
  const nets = [...readers].map(([source, rows]) => {
    const ends = [...rows].map((row) => [row, middles.get(row) - 5]);
    return { start: middles.get(source) + 5, ends, end: Math.max(...ends.map(([, y]) => y)) };
  });
  const lanes = Array.from({ length: MOST_LANES }, () => []);
  const wires = nets
    .toSorted((a, b) => a.end - a.start - (b.end - b.start))
    .flatMap((net) => {
      const isFree = (lane) => lane.every(({ start, end }) => end < net.start || net.end < start);
      const lane = lanes.find(isFree) ?? lanes.at(-1);
      lane.push(net);
      const x = INSET + LANE * lanes.indexOf(lane);
      return net.ends.map(([row, y]) => wire(x, net.start, y, state.mode, row === state.step?.row));
    });
  put(svg, ...[false, true].map((last) => wires.filter((el) => el.matches(".ae-flow") === last)));
}

function wire(x, start, end, mode, isCurrent) {
  const turn = Math.sign(end - start) * 3;
  const d = `M3 ${start}H${x - 3}q3 0 3 ${turn}V${end - turn}q0 ${turn} -3 ${turn}H3`;
  return s(
    `g.ae-strand.${isCurrent ? "ae-flow" : ""}`,
    {},
    s("path", { d }),
    s("path.ae-arrowhead", { d: `M1 ${mode === "forward" ? end : start}l6 -3v6z` }),
  );
}
