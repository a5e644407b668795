// The charts over the steps. All share one cursor, and a click on any opens that step.

import { chart, linear, logarithmic } from "../chart.js";
import { h, put, s } from "../dom.js";

const MARGINS = { left: 48, right: 12, top: 8, bottom: 24 };
const LABELS = 78; // pixels beside the lines, for their names
const LABEL_HEIGHT = 14;
const LABEL_LETTERS = 10;
const POINTS_PER_REACH = 40;

export const SIGNS = { vanishing: "▼", exploding: "▲", dead: "∅", "not finite": "✗" };

const positive = (x) => x > 0 && x < Infinity;

function range(numbers) {
  let [low, high] = [Infinity, -Infinity];
  for (const x of numbers) [low, high] = [Math.min(low, x), Math.max(high, x)];
  return [low, high];
}

/** At least a decade, so that a size which holds steady also looks it. */
export function sizeScale(sizes, ticks = 4) {
  const [low, high] = range(sizes.filter(positive));
  if (low > high) return logarithmic(0.1, 10);
  const pad = Math.max(Math.sqrt(10 / (high / low)), 1);
  return logarithmic(Math.max(low / pad, 1e-300), Math.min(high * pad, 1e300), ticks);
}

function lossScale(losses) {
  const [low, high] = range(losses.filter(Number.isFinite));
  if (low > high) return linear(0, 1);
  if (low > 0 && high > 30 * low) return sizeScale(losses);
  return linear(Math.max(Math.min(low, 0), -1e300), Math.min(high, 1e300) + 0.05 * Math.abs(high));
}

/** A running median. Batches make a size jitter, and one line would then hide the others. */
function smoothed(sizes) {
  const reach = Math.floor(sizes.length / POINTS_PER_REACH);
  return sizes.map((size, k) => {
    const near = sizes.slice(Math.max(k - reach, 0), k + Math.min(reach, k) + 1);
    return near.every(positive) ? near.toSorted((a, b) => a - b)[near.length >> 1] : size;
  });
}

/** A path loses its first parts: `self.layers[0].w` is `[0].w`. And `h (2) (last)` is `last h`. */
function shortened(key) {
  if (key.length <= LABEL_LETTERS) return key;
  const [, name, end] = key.match(/^(.*?)(?: \(\d+\))? \((first|last)\)$/) ?? [];
  if (end) return end.length + name.length < LABEL_LETTERS ? `${end} ${name}` : end;
  return key.slice(-LABEL_LETTERS).match(/[.[].*/)?.[0] ?? `…${key.slice(1 - LABEL_LETTERS)}`;
}

/** A pane with one chart. `events` hears `point(step)`, `leave()` and `open(step)`. */
export function plotPane(name, events) {
  const title = h("div.ae-plot-title");
  const area = h("div.ae-plot-area");
  let plot, last;
  const cursor = s("path.ae-cursor");

  function stepAt({ clientX }) {
    const across = (clientX - area.getBoundingClientRect().left - plot.box.left) / (plot.box.right - plot.box.left);
    return Math.min(Math.max(across, 0), 1) * last;
  }
  area.addEventListener("pointermove", (event) => plot && events.point(stepAt(event)));
  area.addEventListener("pointerleave", () => events.leave());
  area.addEventListener("click", (event) => plot && events.open(stepAt(event)));

  /** Empty axes, with the run's marks. */
  function axes(run, y, heading, margins = {}) {
    last = Math.max(run.steps.at(-1), 1);
    const x = linear(0, last, true);
    x.ticks = x.ticks.map(([step]) => [step, step >= 1e4 ? `${step / 1000}k` : String(step)]);
    put(title, heading);
    const [width, height] = [area.clientWidth, area.clientHeight];
    plot = chart({ x, y, width, height, label: title.textContent, margins: { ...MARGINS, ...margins } });
    const flags = run.marks.filter((mark) => mark.step <= last).map(({ step, kind }) => [plot.px(step), kind]);
    for (const [k, [at, kind]] of flags.entries()) {
      const crowd = flags.slice(0, k).filter(([other]) => Math.abs(other - at) < LABEL_HEIGHT).length;
      const height = plot.box.top + 4 + LABEL_HEIGHT * Math.min(crowd, 4);
      plot.behind.append(s("path.ae-flag", { d: `M${at} ${plot.box.top}V${plot.box.bottom}` }));
      if (name === "loss") plot.add(plot.text(SIGNS[kind], at, height, { class: "ae-alarm", "text-anchor": "middle" }));
    }
    put(area, plot.el);
    plot.add(cursor);
    return plot;
  }

  function line(steps, numbers, look, isDrawn) {
    const points = steps.map((step, k) => [step, isDrawn(numbers[k]) ? numbers[k] : null]);
    const path = plot.line(points, look);
    // A point with no neighbour is a dot.
    path.setAttribute("d", path.getAttribute("d").replace(/(M[^ML]+)(?=M|$)/g, "$1h0.1"));
    plot.add(path);
    return path;
  }

  return {
    el: h(`section.ae-plot.ae-plot-${name}`, {}, title, area),
    point: (step) => plot && cursor.setAttribute("d", `M${plot.px(step)} ${plot.box.top}V${plot.box.bottom}`),

    loss(run) {
      axes(run, lossScale(run.losses), ["Loss ", h("small", {}, "by step")]);
      line(run.steps, run.losses, "ae-central", Number.isFinite);
    },

    /** A smooth line for each layer, deeper ones darker, and faintly the chosen one's every step. */
    sizes(run, layers, chosen, side, heading) {
      const y = sizeScale(layers.flatMap((one) => one.sizes[side]));
      axes(run, y, heading, { right: LABELS });
      const ends = new Map();
      line(run.steps, chosen.sizes[side], "ae-layer.ae-jitter", positive);
      layers.forEach((one, k) => {
        const sizes = smoothed(one.sizes[side]);
        const path = line(run.steps, sizes, one === chosen ? "ae-layer.ae-picked" : "ae-layer", positive);
        path.style.setProperty("--ae-depth", `${Math.round(40 + (60 * (k + 1)) / layers.length)}%`);
        const end = sizes.slice((sizes.length - 1) >> 1).findLast(positive); // One that ends early has no name.
        if (end) ends.set(one, plot.py(end));
      });
      const taken = [];
      for (const one of new Set([chosen, layers[0], layers.at(-1), ...layers])) {
        const tries = [0, 1, -1, 2, -2].slice(0, taken.length < 4 ? 5 : 1).map((k) => ends.get(one) + (k * LABEL_HEIGHT) / 2);
        const at = tries.find((y) => y > 0 && taken.every((other) => Math.abs(other - y) >= LABEL_HEIGHT));
        if (at === undefined) continue;
        taken.push(at);
        plot.add(plot.text(shortened(one.key), plot.box.right + 5, at + 4, { class: `ae-line-name ${one === chosen ? "ae-picked" : ""}` }));
      }
    },

    /** Bands that hold 90% and 50% of the entries, around their median. */
    spread(run, one, side, heading) {
      const bands = one.bands[side];
      const [low, high] = range(bands.flat().filter(Number.isFinite));
      const room = 0.05 * (high - low);
      axes(run, low > high ? linear(-1, 1) : linear(Math.max(low - room, -1e300), Math.min(high + room, 1e300)), heading, { left: 60 });
      for (const [lower, upper] of [[0, 4], [1, 3]]) {
        const known = [...run.sampled.keys()].filter((k) => Number.isFinite(bands[lower][k] + bands[upper][k]));
        const edge = (q) => known.map((k) => `${plot.px(run.sampled[k]).toFixed(1)} ${plot.py(bands[q][k]).toFixed(1)}`);
        if (known.length) plot.add(s("path.ae-band", { d: `M${[...edge(lower), ...edge(upper).reverse()].join("L")}Z` }));
      }
      line(run.sampled, bands[2], "ae-layer", Number.isFinite);
    },
  };
}
