// The order in which memory is touched: a corner of each array, with a cell for each element. The
// cells of this moment are solid, and earlier ones fade. Bars divide the cache lines.

import { button, h, note, plural, put, s } from "../dom.js";

const CELL = 6; // in the picture's own units
const LEAST_WIDTH = 16; // cells, so that a narrow array is not blown up
const OPENING = 48; // the moment that is shown first: far enough to see a pattern
const FADING = 48; // moments
const FRAME_MS = 110;

/** The elements of one moment, as an index: `0:4, 17`. */
function indexOf(elements, shape) {
  let step = 1;
  const axes = shape.toReversed().map((extent) => {
    const seen = [...new Set(elements.map((x) => Math.floor(x / step) % extent))].sort((a, b) => a - b);
    step *= extent;
    if (seen.length === 1) return seen[0];
    return seen.at(-1) - seen[0] === seen.length - 1 ? `${seen[0]}:${seen.at(-1) + 1}` : "…";
  });
  return axes.reverse().join(", ");
}

function corner(array, widest) {
  const { name, shape, width, origin, extent, moments, elements, per_line, used, wasteful } = array;
  const [rows, columns] = extent;
  const placeOf = (element) => ({
    x: CELL * ((element % width) - origin[1]),
    y: CELL * (Math.floor(element / width) - origin[0]),
  });
  const isInside = ({ x, y }) => x >= 0 && x < CELL * columns && y >= 0 && y < CELL * rows;
  let [grid, bars] = ["", ""];
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const [x, y] = [CELL * column, CELL * row];
      grid += `M${x + 0.5} ${y + 0.5}h${CELL - 1}v${CELL - 1}h${1 - CELL}z`;
      if (((origin[0] + row) * width + origin[1] + column) % per_line === 0) bars += `M${x} ${y}v${CELL}`;
    }
  }
  const cells = s("g");
  const index = h("span");
  const picture = s(
    "svg",
    { viewBox: `-1 0 ${CELL * widest + 1} ${CELL * rows}`, preserveAspectRatio: "xMinYMin meet", "aria-hidden": true },
    s("path.ae-untouched", { d: grid }),
    cells,
    s("path.ae-line-ends", { d: bars }),
  );
  const ways = [array.written ? "written" : "read", array.at_once > 1 && `${array.at_once} at once`];
  const el = h(
    "figure.ae-patch",
    {},
    h("figcaption", {}, h("code", { title: name }, h("b", {}, name), index)),
    picture,
    h("small", {}, ways.filter(Boolean).join(", ")),
    used !== null && h(wasteful ? "small.ae-wasteful" : "small", {}, `${wasteful ? "! " : ""}uses ${used} of ${per_line} in a line`),
  );

  function show(now) {
    const last = new Map();
    for (let k = 0; k < moments.length && moments[k] <= now; k++) last.set(elements[k], moments[k]);
    const cell = ([element, moment]) => {
      const opacity = moment === now ? 1 : 0.22 + 0.5 * Math.max(1 - (now - moment) / FADING, 0);
      const box = { ...placeOf(element), width: CELL, height: CELL, opacity };
      return s(moment === now ? "rect.ae-now" : "rect", box);
    };
    const current = [...last].filter(([, moment]) => moment === now).map(([element]) => element);
    index.textContent = current.length ? `[${indexOf(current, shape)}]` : "";
    put(cells, [...last].filter(([element]) => isInside(placeOf(element))).map(cell));
  }

  return { el, show };
}

export function touchesPicture() {
  const el = h("div.ae-touches");
  const slider = h("input", { type: "range", min: 0, "aria-label": "Moment", oninput: () => (stop(), draw()) });
  const player = button("Play", () => (timer ? stop() : play()));
  let [corners, shown, timer] = [[], null, null];

  function draw() {
    for (const each of corners) each.show(slider.valueAsNumber);
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    player.textContent = "Play";
  }

  function play() {
    slider.value = -1;
    draw();
    player.textContent = "Pause";
    timer = setInterval(() => {
      if (slider.value === slider.max || !el.isConnected) return stop();
      slider.stepUp();
      draw();
    }, FRAME_MS);
  }

  function show(found) {
    if (found === shown) return;
    shown = found;
    stop();
    const arrays = found.arrays ?? [];
    const widest = Math.max(LEAST_WIDTH, ...arrays.map(({ extent }) => extent[1]));
    corners = arrays.map((array) => corner(array, widest));
    slider.disabled = player.disabled = !corners.length;
    if (!corners.length) return put(el, note(found.remark));
    slider.max = found.moments - 1;
    slider.value = Math.min(OPENING, Math.ceil(found.moments / 4));
    const words = [
      `A corner of each array${found.loop ? `, in the loop ${found.loop}` : ""}. Solid is now, and bars divide the cache lines.`,
      found.unknown.length > 0 && `Data choose elements of ${found.unknown.join(", ")}, which are not shown.`,
      found.more > 0 && `${plural(found.more, "smaller array is", "smaller arrays are")} left out.`,
    ];
    put(el, h("div.ae-patches", {}, corners.map((each) => each.el)), h("small", {}, words.filter(Boolean).join(" ")));
    draw();
  }

  return { el, controls: h("span.ae-tools", {}, player, slider), show, stop };
}
