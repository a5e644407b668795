// The three pictures of a check: all comparisons at once, and two close looks at one of them.

import { chart, linear, logarithmic, signedLogarithmic } from "../chart.js";
import { formatNumber, h, isNumber, s } from "../dom.js";

// Each status has a shape of its own, so colour is never the only signal.
const STATUSES = {
  agrees: ["agrees", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"],
  wrong: ["wrong", "M-4.5-4.5L4.5 4.5M-4.5 4.5L4.5-4.5"],
  kink: ["kink", "M0-6.5L6.5 5H-6.5Z"],
  jump: ["jump", "M-5-5H5V5H-5Z"],
  cut: ["cut by stop_gradient", "M0-6L6 0L0 6L-6 0Z"],
  "round-off": ["lost in round-off", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"],
  undefined: ["not finite", "M-5 0H5M0-5V5"],
};

function symbol(status, attrs = {}) {
  return s(`path.ae-mark.ae-is-${status}`, { d: STATUSES[status][1], ...attrs });
}

export function badge(status) {
  return s("svg.ae-key-mark", { viewBox: "-8 -8 16 16", "aria-hidden": true }, symbol(status));
}

export function legend(points) {
  const counts = new Map();
  for (const { status } of points) counts.set(status, (counts.get(status) ?? 0) + 1);
  const item = ([status, count]) =>
    h("span", {}, badge(status), `${STATUSES[status][0]} (${count})`);
  return h("div.ae-legend", {}, [...counts].map(item));
}

function scaleFor(numbers) {
  const sizes = numbers.map(Math.abs).filter(Boolean);
  sizes.sort((a, b) => a - b);
  const most = sizes.at(-1) ?? 1;
  const negative = numbers.some((x) => x < 0);
  const lower = sizes[Math.floor((sizes.length - 1) / 2)];
  if (most > 1e3 * lower) return signedLogarithmic(Math.max(sizes[0], lower / 1e6), most, negative);
  const [low, high] = [Math.min(0, ...numbers), Math.max(0, ...numbers)];
  const margin = 0.1 * (high - low);
  return linear(low - margin, high + margin);
}

/** Autodiff against finite differences. What is not a number sits on the edge of the plot. */
export function scatter(points, size, onpick) {
  const scale = scaleFor(points.flatMap((p) => [p.numeric, p.autodiff]).filter(isNumber));
  const labels = { xLabel: "finite differences", yLabel: "autodiff" };
  const label = "Autodiff against finite differences";
  const plot = chart({ x: scale, y: scale, ...size, label, ...labels });
  const diagonal = [scale.low, scale.high].map((x) => [x, x]);
  plot.add(plot.line(diagonal, "ae-diagonal"));
  const place = ({ numeric, autodiff }) =>
    `translate(${isNumber(numeric) ? plot.px(numeric) : plot.box.right} ` +
    `${isNumber(autodiff) ? plot.py(autodiff) : plot.box.top})`;
  const onTop = (point) => Number(point.status !== "agrees");
  for (const point of points.toSorted((a, b) => onTop(a) - onTop(b))) {
    const mark = symbol(point.status, { transform: place(point), onclick: () => onpick(point) });
    const numbers = [point.autodiff, point.numeric].map((x) => formatNumber(x, 6));
    mark.append(s("title", {}, `${point.label}: ${numbers.join(" against ")}`));
    plot.add(mark);
  }
  if (points.some((point) => !isNumber(point.autodiff))) {
    const warning = "top edge: NaN or ∞";
    plot.add(
      plot.text(warning, plot.box.right - 4, plot.box.bottom - 8, {
        class: "ae-alarm",
        "text-anchor": "end",
      }),
    );
  }
  const ring = s("circle.ae-ring", { r: 10, visibility: "hidden" });
  plot.add(ring);
  const circle = (point) => {
    ring.setAttribute("transform", place(point));
    ring.removeAttribute("visibility");
  };
  return { el: plot.el, circle };
}

/** The error of a finite difference against its step: the V of truncation and round-off. */
export function errorCurve(look, point, size) {
  const { steps, central, oneSided, best } = look;
  const errors = [...central, ...oneSided].filter((e) => isNumber(e) && e > 0);
  const floor = Math.max(Math.min(1e-10, ...errors), 1e-17);
  const y = logarithmic(floor, Math.min(Math.max(1, ...errors), 1e4) * 30, 4);
  const x = logarithmic(steps.at(-1), steps[0], size.width < 340 ? 3 : 5);
  const yLabel = look.relative ? "relative error" : "error";
  const label = "Error against step size";
  const plot = chart({ x, y, ...size, xLabel: "step size", yLabel, label });
  const { left, right, top, bottom } = plot.box;
  const clamp = (e) => (isNumber(e) ? Math.min(Math.max(e, y.low), y.high) : null);
  const along = (values) => steps.map((step, i) => [step, clamp(values[i])]);

  const split = best ? plot.px(steps[best]) : right;
  const zone = { x: left, y: top, width: split - left, height: bottom - top };
  plot.behind.append(s("rect.ae-zone", zone));
  plot.add(
    plot.line(along(oneSided), "ae-one-sided"),
    plot.line(along(central), "ae-central"),
    along(central).map(
      ([a, b]) => isNumber(b) && s("circle.ae-dot", { cx: plot.px(a), cy: plot.py(b), r: 2.5 }),
    ),
    plot.text("← round-off", left + 6, top + 15, { class: "ae-zone-name" }),
    plot.text(best ? "truncation →" : "no truncation", right - 4, top + 15, {
      class: "ae-zone-name",
      "text-anchor": "end",
    }),
  );
  const stuck = { wrong: central, cut: central, kink: oneSided }[point.status];
  const level = stuck && clamp(stuck[Math.min(Math.max(best, 5), steps.length - 1)]);
  if (level > 1e-7) {
    const at = [(left + right) / 2, plot.py(level) + 20];
    const name = point.status === "wrong" ? "ae-alarm" : "ae-alarm ae-mild";
    const words = point.status === "kink" ? "a kink: the sides never meet" : "no step shrinks it";
    plot.add(plot.text(words, ...at, { class: name, "text-anchor": "middle" }));
  }
  return plot.el;
}

/** The function along the entry that was pushed, with the tangent that autodiff claims. */
export function profile({ profile: { shifts, rises } }, point, size) {
  const known = rises.filter(isNumber);
  const reach = shifts.at(-1);
  const derivative = isNumber(point.autodiff) ? point.autodiff : 0;
  let [low, high] = [Math.min(...known), Math.max(...known)];
  if (low === high) [low, high] = [-Math.abs(derivative) * reach, Math.abs(derivative) * reach];
  const margin = 0.15 * (high - low);
  const y = linear(low - margin, high + margin);
  const labels = { xLabel: "change in the input", yLabel: "change in the result" };
  const label = "The function near the point";
  const plot = chart({ x: linear(-reach, reach), y, ...size, label, ...labels });
  // The tangent ends where it would leave the plot.
  const tangent = [-reach, reach].map((t) => {
    const rise = Math.min(Math.max(derivative * t, y.low), y.high);
    return [derivative ? rise / derivative : t, rise];
  });
  const points = shifts.map((t, i) => [t, t === 0 && point.status === "jump" ? null : rises[i]]);
  plot.add(
    plot.line(points, "ae-function"),
    isNumber(point.autodiff) && plot.line(tangent, "ae-tangent"),
    symbol(point.status, { transform: `translate(${plot.px(0)} ${plot.py(0)}) scale(1.2)` }),
  );
  return plot.el;
}
