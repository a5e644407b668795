// How large the gradient is at each layer, and at each trip of a loop, on a logarithmic scale.

import { chart, linear, lineKey, logarithmic } from "../chart.js";
import { formatNumber, h, isNumber, note, pane, put, s } from "../dom.js";

const positive = (x) => isNumber(x) && x > 0;

function scaleOf(sizes) {
  const known = sizes.filter(positive);
  if (!known.length) return logarithmic(0.1, 10);
  // At least three decades, so that a gradient which holds steady also looks it.
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const pad = Math.max(Math.sqrt(100 / (high / low)), 1.5);
  return logarithmic(Math.max(low / pad, 1e-300), Math.min(high * pad, 1e300));
}

function bars(rows, scale) {
  const percent = (x) => `${(100 * scale.at(x)).toFixed(1)}%`;
  const grid = () => scale.ticks.map(([x]) => h("i", { style: `left: ${percent(x)}` }));
  const row = ({ name, size, subjects }) => {
    const broken = isNumber(size) ? "" : "ae-not-finite";
    const length = positive(size) ? percent(size) : broken ? "100%" : "0";
    return h(
      `div.ae-item.ae-size.${broken}`,
      { subjects, tabindex: 0 },
      h("code", { title: name }, name),
      h("span.ae-track", {}, grid(), h("span.ae-bar", { style: `width: ${length}` })),
      h("span.ae-amount", {}, formatNumber(size, 3)),
    );
  };
  const ticks = scale.ticks.map(([x, label]) => h("span", { style: `left: ${percent(x)}` }, label));
  return [h("div.ae-size.ae-ruler", {}, h("span"), h("span.ae-track", {}, ticks)), rows.map(row)];
}

function series({ title, unit, lines }, width) {
  const points = lines.flatMap((line) => line.points);
  const x = linear(1, Math.max(2, ...points.map(([trip]) => trip)), true);
  const y = scaleOf(points.map(([, size]) => size));
  const plot = chart({
    x,
    y,
    width,
    height: 200,
    xLabel: unit,
    yLabel: "gradient size",
    label: title,
  });
  lines.forEach(({ points: own }, i) => {
    const drawn = own.map(([trip, size]) => [trip, positive(size) ? size : null]);
    const dot = ([a, b]) => b && s("circle.ae-trip-dot", { cx: plot.px(a), cy: plot.py(b), r: 3 });
    plot.add(plot.line(drawn, `ae-series-${i}`), own.length < 30 && drawn.map(dot));
  });
  const keys = lines.map(({ name }, i) => [`ae-series-${i}`, h("code", {}, name)]);
  const box = pane(title);
  put(box.body, plot.el, lineKey(...keys));
  return box.el;
}

export function sizesPane() {
  const el = h("div.ae-sizes");

  function load({ groups, loops, findings }) {
    const scale = scaleOf(groups.flatMap((group) => group.rows.map((row) => row.size)));
    const group = ({ title, rows }) => {
      const box = pane(title);
      put(box.body, bars(rows, scale));
      return box.el;
    };
    const width = Math.min(Math.max(el.clientWidth - 20, 300), 720);
    put(
      el,
      findings.map(({ text, kind }) => note(text, kind)),
      loops.map((loop) => series(loop, width)),
      h("div.ae-size-groups", {}, groups.map(group)),
      h(
        "p.ae-hint",
        {},
        "A size is the root mean square of a gradient's entries. The scale is logarithmic.",
      ),
    );
  }

  return { el, load };
}
