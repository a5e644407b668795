// How large the gradient is at each layer, and at each iteration of a loop, on a logarithmic scale.

import { chart, linear, lineKey, logarithmic } from "../chart.js";
import { formatNumber, h, isNumber, note, pane, put, s } from "../dom.js";

const MOST_BARS = 18; // More are drawn as a line.
const LINES = 3; // to a plot

const positive = (x) => isNumber(x) && x > 0;

function scaleOf(sizes) {
  const known = sizes.filter(positive);
  if (!known.length) return logarithmic(0.1, 10);
  // At least three decades, so that a gradient which holds steady also looks it.
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const pad = Math.max(Math.sqrt(100 / (high / low)), 1.5);
  return logarithmic(Math.max(low / pad, 1e-300), Math.min(high * pad, 1e300));
}

function bars({ title, rows }, scale) {
  const percent = (x) => `${(100 * scale.at(x)).toFixed(1)}%`;
  const grid = () => scale.ticks.map(([x]) => h("i", { style: `left: ${percent(x)}` }));
  const row = ({ name, size, subjects }) => {
    const broken = isNumber(size) ? "" : "ae-not-finite";
    const length = positive(size) ? percent(size) : broken ? "100%" : "0";
    return h(
      `div.ae-item.ae-size.${broken}`,
      { subjects, tabindex: 0 },
      h("code", { title: name }, name),
      h("span.ae-track", {}, grid(), h("span.ae-length", { style: `width: ${length}` })),
      h("span.ae-amount", {}, formatNumber(size, 3)),
    );
  };
  const ticks = scale.ticks.map(([x, label]) => h("span", { style: `left: ${percent(x)}` }, label));
  const box = pane(title);
  put(box.body, h("div.ae-size.ae-ruler", {}, h("span"), h("span.ae-track", {}, ticks)), rows.map(row));
  return box.el;
}

function series({ title, unit, lines }, width) {
  const points = lines.flatMap((line) => line.points);
  const x = linear(1, Math.max(2, ...points.map(([number]) => number)), true);
  const y = scaleOf(points.map(([, size]) => size));
  const labels = { xLabel: unit, yLabel: "gradient size", label: title };
  const plot = chart({ x, y, width, height: 200, ...labels });
  lines.forEach(({ points: own }, i) => {
    const drawn = own.map(([number, size]) => [number, positive(size) ? size : null]);
    const dot = ([a, b]) => b && s("circle.ae-size-dot", { cx: plot.px(a), cy: plot.py(b), r: 3 });
    plot.add(plot.line(drawn, `ae-series-${i}`), own.length < 30 && drawn.map(dot));
  });
  const keys = lines.map(({ name }, i) => [`ae-series-${i}`, h("code", {}, name)]);
  const gaps = points.some(([, size]) => !positive(size));
  const box = pane(title);
  const legend = lineKey(...keys);
  if (gaps) legend.append(h("span", {}, "A gap is a size of 0, or one that is not finite."));
  put(box.body, plot.el, legend);
  return box.el;
}

export function sizesPane() {
  const el = h("div.ae-sizes");

  function load({ groups, loops, findings }) {
    const scale = scaleOf(groups.flatMap((group) => group.rows.map((row) => row.size)));
    const width = Math.min(Math.max(el.clientWidth - 20, 300), 720);
    const [{ title, rows }] = groups;
    const line = { name: `${rows[0].name} to ${rows.at(-1).name}`, points: rows.map(({ size }, i) => [i + 1, size]) };
    const whole = rows.length > MOST_BARS ? [{ title, unit: "position", lines: [line] }] : [];
    const plots = [...whole, ...loops].flatMap((plot) =>
      Array.from({ length: Math.ceil(plot.lines.length / LINES) }, (_, k) =>
        series({ ...plot, lines: plot.lines.slice(k * LINES, (k + 1) * LINES) }, width),
      ),
    );
    put(
      el,
      findings.map((text) => note(text, "warn")),
      h("p.ae-caption", {}, "A size is the root mean square of a gradient's entries. The scale is logarithmic."),
      plots,
      h("div.ae-size-groups", {}, groups.map((group) => bars(group, scale))),
    );
  }

  return { el, load };
}
