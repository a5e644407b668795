// Which thread touches which element. For each load or store, a line joins each thread of a warp to
// its place in memory: lines that come together are coalesced, and lines that stay apart are not.

import { h, note, plural, put, s } from "../dom.js";

const [WARP, SECTOR, BANKS, BANK_BYTES] = [32, 32, 32, 4];
const [WIDTH, CELL, FLOOR] = [448, 11, 38]; // px: of the fan, of a row of cells, of memory's row
const GAP = 0.3; // of a sector
const MAP = [84, 50]; // px, at most, for the whole array
const HOW_TO_READ =
  "A line joins each of 32 threads (above) to the memory that it touches (below). Point at one to " +
  "follow it. Memory moves in sectors of 32 bytes, so the fewer of them, the faster.";
const VERBS = { read: "reads", write: "writes", atomic: "atomically updates" };

const box = (kind, x, y, width, height, attrs) => s(`rect.${kind}`, { x, y, width, height, ...attrs });

function element({ array, shape }, offset) {
  const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  const position = shape.map((size, axis) => Math.floor(offset / strides[axis]) % size);
  return `${/^\w+$/.test(array) ? array : `(${array})`}[${position.join(", ")}]`;
}

/** The sectors that move, on one scale for all accesses, with a gap where some are skipped. */
function sectors(access, touched) {
  const per = Math.max(SECTOR / access.bytes, 1);
  const numbers = [...new Set(touched.map((offset) => Math.floor(offset / per)))];
  const starts = new Map();
  let end = 0; // in sectors
  numbers.forEach((number, i) => {
    if (i && number !== numbers[i - 1] + 1) end += GAP;
    starts.set(number, end++);
  });
  const unit = WIDTH / (WARP * (1 + GAP) - GAP);
  const left = (number) => (WIDTH - end * unit) / 2 + starts.get(number) * unit;
  return {
    frames: numbers.map((number) => box("ae-sector", left(number), FLOOR, unit, CELL)),
    place: (offset) => [left(Math.floor(offset / per)) + ((offset % per) * unit) / per, unit / per],
  };
}

function banks(access) {
  const unit = WIDTH / BANKS;
  const wide = Math.max(access.bytes / BANK_BYTES, 1);
  const bank = (offset) => Math.floor((offset * access.bytes) / BANK_BYTES) % BANKS;
  return {
    frames: Array.from({ length: BANKS }, (_, i) => box("ae-sector", i * unit, FLOOR, unit, CELL)),
    place: (offset) => [bank(offset) * unit, wide * unit],
  };
}

function fan(access, elements, firstThread, say) {
  const touched = [...new Set(elements)].filter((offset) => offset >= 0).sort((a, b) => a - b);
  const memory = access.space === "shared" ? banks(access) : sectors(access, touched);
  const unit = WIDTH / WARP;
  const thread = (offset, lane) => {
    const idle = offset < 0;
    const does = idle ? "was not seen here" : `${VERBS[access.kind]} ${element(access, offset)}`;
    const [x, width] = idle ? [] : memory.place(offset);
    return s(
      `g.ae-lane${idle ? ".ae-idle" : ""}`,
      { onpointerenter: () => say(`Thread ${firstThread + lane} ${does}`) },
      box("ae-thread", lane * unit + 1, 0, unit - 2, CELL, { rx: 3 }),
      !idle && s("path", { d: `M${(lane + 0.5) * unit} ${CELL}L${x + width / 2} ${FLOOR}` }),
      !idle && box("ae-element", x, FLOOR + 1, Math.max(0.8 * width, 1), CELL - 2),
    );
  };
  const height = FLOOR + CELL + 2;
  const attrs = { viewBox: `-1 -1 ${WIDTH + 2} ${height}`, height, preserveAspectRatio: "none" };
  return s("svg.ae-fan", { ...attrs, onpointerleave: () => say() }, memory.frames, elements.map(thread));
}

/** The whole array, with its last axis across: what the block touches, and what this warp does. */
function map({ shape }, all, own) {
  const columns = shape.at(-1);
  const rows = shape.slice(0, -1).reduce((a, b) => a * b, 1);
  const [width, height] = [Math.min(MAP[0], 12 * columns), Math.min(MAP[1], 12 * rows)];
  const [wide, high] = [Math.max(width / columns, 2), Math.max(height / rows, 2)];
  const cell = (offset) => {
    const x = ((offset % columns) / columns) * width;
    const y = (Math.floor(offset / columns) / rows) * height;
    return `M${Math.min(x, width - wide)} ${Math.min(y, height - high)}h${wide}v${high}h${-wide}z`;
  };
  const cells = (kind, offsets) =>
    s(`path.${kind}`, { d: offsets.filter((offset) => offset >= 0).map(cell).join("") });
  const size = { width: width + 2, height: height + 2, viewBox: `-1 -1 ${width + 2} ${height + 2}` };
  const parts = [box("ae-sector", 0, 0, width, height), cells("ae-others", all), cells("ae-element", own)];
  return h("div.ae-map", {}, s("svg", size, parts), h("small", {}, shape.join(" × ")));
}

function judged({ space }, { elements, cost, least }) {
  const active = elements.filter((offset) => offset >= 0);
  const isOne = new Set(active).size === 1;
  if (!active.length) return note("No thread of this warp gets here");
  if (active.length === 1) return note("One thread");
  if (space === "own") return note("Threads have copies of their own");
  if (isOne) return note("One element for all", "good");
  if (space === "shared") {
    if (cost === 1) return note("No bank conflict", "good");
    return note(`Bank conflict: ${cost} turns`, "warn");
  }
  if (cost === least) return note(`Coalesced: ${plural(cost, "sector")}, the fewest possible`, "good");
  // A stretch that starts in the middle of a sector takes one more.
  if (cost <= least + 1 && cost < 2 * least) return note(`Coalesced: ${plural(cost, "sector")}`, "good");
  return note(`Not coalesced: ${cost} sectors, where ${least} would do`, "warn");
}

function row(access, warp, time, isPartial) {
  const moment = Math.min(time, access.warps[warp].length - 1);
  const look = access.warps[warp][moment];
  const active = look.elements.filter((offset) => offset >= 0);
  const ends = [...new Set([active[0], active.at(-1)])].filter((offset) => offset !== undefined);
  const span = ends.map((offset) => element(access, offset)).join(" … ") || access.array;
  const said = h("code");
  const say = (text) => put(said, text ?? [h("b", {}, `${VERBS[access.kind]} `), span]);
  say();
  const all = access.warps.flatMap((times) => times[moment].elements);
  const where = access.space === "shared" ? "shared memory" : "";
  const times = access.times > 1 ? `iteration ${moment + 1} of ${access.times}` : "";
  return h(
    "div.ae-access",
    {},
    h(
      "div.ae-line",
      { subjects: access.subjects.length ? access.subjects : null },
      said,
      h("small", {}, [where, times].filter(Boolean).join(", ")),
      !isPartial && judged(access, look),
    ),
    fan(access, look.elements, WARP * warp, say),
    map(access, all, look.elements),
  );
}

export function threadsPicture({ accesses, threads, warps, stopped }) {
  const at = { warp: 0, iteration: 0 };
  const rows = h("div");
  const draw = () => put(rows, accesses.map((access) => row(access, at.warp, at.iteration, stopped)));

  function slider(name, count, label) {
    const text = h("span", {}, label(0));
    const oninput = ({ target }) => {
      put(text, label((at[name] = Number(target.value))));
      draw();
    };
    const attrs = { type: "range", min: 0, max: count - 1, value: 0, "aria-label": name, oninput };
    return h("label.ae-row", {}, count > 1 && h("input", attrs), text);
  }

  const span = (warp) => `${WARP * warp}–${Math.min(WARP * (warp + 1), threads) - 1}`;
  const times = Math.max(0, ...accesses.map((access) => access.warps[0].length));
  const isCut = accesses.some((access) => access.times > times);
  const key = [
    "Shared memory is a block's own, and has 32 banks. Threads that want different words of one " +
      "bank take turns; with 8-byte numbers, half a warp goes at a time. Right: the whole array, " +
      "with this warp's elements dark and the rest of its block's pale.",
    WARP * warps < threads && ` Only the first ${warps} warps are shown.`,
    isCut && ` The slider reaches only the first ${plural(times, "iteration")} of an access.`,
  ];
  draw();
  return h(
    "div.ae-nest.ae-accesses",
    { tabindex: 0 },
    stopped && note("The emulator stopped at a fault, before all the threads had run.", "warn"),
    h(
      "div.ae-row",
      {},
      slider("warp", warps, (warp) => `Threads ${span(warp)} of ${threads}, in block 0`),
      times > 1 && slider("iteration", times, (time) => `Iteration ${time + 1}`),
    ),
    h("small.ae-reading", {}, HOW_TO_READ),
    accesses.length ? rows : note("This kernel touches no array."),
    h("small.ae-nest-key", {}, key.filter(Boolean).join("")),
  );
}
