// Axes and scales for the small plots of the views and of a training run.
//
//     const plot = chart({ x: linear(0, 10), y: logarithmic(1e-9, 1), xLabel: "iteration" });
//     plot.add(plot.line(points, "ae-curve"));

import { formatNumber, h, isNumber, s } from "./dom.js";

const MARGINS = { left: 66, right: 16, top: 10, bottom: 42 };
const RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹";

function powerOfTen(exponent) {
  if (exponent === 0) return "1";
  const digits = [...String(Math.abs(exponent))].map((digit) => RAISED[digit]).join("");
  return exponent === 1 ? "10" : `10${exponent < 0 ? "⁻" : ""}${digits}`;
}

/** A scale maps a number to 0..1, and has ticks: [number, label]. */
export function linear(low, high, whole = false) {
  if (!(high > low)) [low, high] = [low - (Math.abs(low) || 1), high + (Math.abs(high) || 1)];
  const rough = (high - low) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(unit * [1, 2, 5, 10].find((k) => k * unit >= rough), whole ? 1 : 0);
  const ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high && ticks.length < 8; k++) {
    ticks.push([k * step, formatNumber(k * step + 0, 3)]);
  }
  return { at: (x) => (x - low) / (high - low), ticks, low, high };
}

export function logarithmic(low, high, count = 5) {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(Math.ceil(Math.log10(high)), first + 1);
  const every = Math.ceil((last - first) / count);
  const ticks = [];
  for (let k = Math.ceil(first / every) * every; k <= last; k += every) {
    ticks.push([10 ** k, powerOfTen(k)]);
  }
  const at = (x) => Math.max((Math.log10(x) - first) / (last - first), 0);
  return { at, ticks, low: 10 ** first, high: 10 ** last };
}

/** Logarithmic on both sides of zero, for numbers of either sign and very different sizes. */
export function signedLogarithmic(least, most, negative) {
  const first = Math.floor(Math.log10(least)) - 1;
  const last = Math.ceil(Math.log10(most) + 0.1);
  const squeeze = (x) => Math.sign(x) * Math.max(Math.log10(Math.abs(x)) - first, 0);
  const span = last - first;
  const start = negative ? -span : -0.05 * span;
  const ticks = [[0, "0"]];
  for (const k of new Set([last, Math.round((first + last) / 2)])) {
    ticks.push([10 ** k, powerOfTen(k)]);
    if (negative) ticks.push([-(10 ** k), `−${powerOfTen(k)}`]);
  }
  const at = (x) => ((x ? squeeze(x) : 0) - start) / (span - start);
  return { at, ticks, low: negative ? -(10 ** last) : 0, high: 10 ** last };
}

export function chart({ x, y, xLabel = "", yLabel = "", label, width, height = 230, margins = MARGINS }) {
  const box = { ...margins, right: width - margins.right, bottom: height - margins.bottom };
  const px = (value) => box.left + x.at(value) * (box.right - box.left);
  const py = (value) => box.bottom - y.at(value) * (box.bottom - box.top);
  const text = (content, tx, ty, attrs = {}) => s("text", { x: tx, y: ty, ...attrs }, content);
  const middle = (box.top + box.bottom) / 2;
  const behind = s("g");
  const el = s(
    "svg.ae-chart",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": label },
    behind,
    x.ticks.map(([value, name]) => [
      s("path.ae-gridline", { d: `M${px(value)} ${box.top}V${box.bottom}` }),
      text(name, px(value), box.bottom + 17, { class: "ae-tick", "text-anchor": "middle" }),
    ]),
    y.ticks.map(([value, name]) => [
      s("path.ae-gridline", { d: `M${box.left} ${py(value)}H${box.right}` }),
      text(name, box.left - 6, py(value) + 4, { class: "ae-tick", "text-anchor": "end" }),
    ]),
    s("path.ae-axis", { d: `M${box.left} ${box.top}V${box.bottom}H${box.right}` }),
    text(xLabel, (box.left + box.right) / 2, height - 6, { "text-anchor": "middle" }),
    text(yLabel, 0, 0, {
      transform: `translate(16 ${middle}) rotate(-90)`,
      "text-anchor": "middle",
    }),
  );

  /** A path through [x, y] pairs, broken wherever one of them is not a number. */
  function line(points, name) {
    let pen = "M";
    let d = "";
    for (const [a, b] of points) {
      const drawn = isNumber(a) && isNumber(b);
      if (drawn) d += `${pen}${px(a).toFixed(1)} ${py(b).toFixed(1)}`;
      pen = drawn ? "L" : "M";
    }
    return s(`path.ae-trace.${name}`, { d });
  }

  const add = (...children) => el.append(...children.flat(Infinity).filter(Boolean));
  return { el, box, px, py, text, line, add, behind };
}

/** The legend of a chart: each entry is the class of a line, and its name. */
export function lineKey(...entries) {
  const sample = (name) =>
    s("svg.ae-sample", { viewBox: "0 0 24 8" }, s(`path.ae-trace.${name}`, { d: "M1 4H23" }));
  return h(
    "div.ae-legend",
    {},
    entries.map(([name, text]) => h("span", {}, sample(name), text)),
  );
}
