// All the comparisons of a check in one plot, and a close look at the one that is picked.

import { lineKey } from "../chart.js";
import { choice, formatNumber, h, isNumber, note, onResize, pane, plural, put } from "../dom.js";
import { badge, errorCurve, legend, profile, scatter } from "./plots.js";

const MEANINGS = {
  agrees: "They agree.",
  kink: "A kink: the two sides have different derivatives, so it is not judged.",
  jump: "A jump: there is no derivative, so it is not judged.",
  cut: "They differ because of stop_gradient, so it is not judged.",
  "round-off": "Round-off hides the derivative, so it is not judged.",
  undefined: "The function is not finite here, so it is not judged.",
};
const LOOKS = {
  error: [errorCurve, ["ae-central", "central difference"], ["ae-one-sided", "one-sided"]],
  profile: [profile, ["ae-function", "the function"], ["ae-tangent", "autodiff's derivative"]],
};

/** In figures, since a mark that is a little off still seems to lie on the diagonal. */
function difference(autodiff, numeric) {
  if (!isNumber(autodiff)) return "Autodiff gives no finite number here.";
  const percent = 100 * Math.abs(autodiff / numeric - 1);
  const amount = Number.isFinite(percent) ? ` by ${formatNumber(percent, 2)}%` : "";
  return `They differ${amount}, at every step size.`;
}

function describe({ status, label, autodiff, numeric }) {
  const number = (x) => h("b", {}, formatNumber(x, 8));
  return [
    h("span", {}, badge(status), h("code", {}, label)),
    h("span", {}, "autodiff ", number(autodiff)),
    h("span", {}, "finite differences ", number(numeric)),
    h("span", {}, status === "wrong" ? difference(autodiff, numeric) : MEANINGS[status]),
  ];
}

/** A plot is drawn at the size that it is shown in, so that its text keeps its size. */
function plotPane(title, ...tools) {
  const box = pane(title, ...tools);
  const [area, key] = [h("div.ae-plot-area"), h("div.ae-plot-key")];
  put(box.body, area, key);
  const size = () => ({ width: Math.min(area.clientWidth, 720), height: area.clientHeight });
  return { ...box, area, key, size };
}

export function comparisons(/** @type {App} */ app, onpick) {
  let [inputs, points, picked, cloud, kind] = [[], [], null, null, "error"];
  const title = h("span");
  const all = plotPane(title);
  const kinds = { error: "Error against step", profile: "The function" };
  const one = plotPane("", choice(kinds, kind, (value) => ((kind = value), pick(picked)), "Close look"));
  const caption = h("div.ae-probe", { "aria-live": "polite" });
  const el = h("div.ae-plots", {}, all.el, one.el, caption);

  async function look(point) {
    picked = point;
    cloud.circle(point);
    onpick(point);
    put(caption, describe(point));
    const question = { input: point.input, probe: point.number };
    const found = await app.request("check.look", question).catch(({ message }) => ({ message }));
    if (picked !== point) return;
    const isBlank = kind === "error" && !isNumber(point.autodiff);
    const why = found.message ?? (isBlank && "Autodiff gave no number here, so there is no error to plot.");
    const [draw, ...keys] = LOOKS[kind];
    put(one.key, !why && lineKey(...keys));
    put(one.area, why ? note(why) : draw(found, point, one.size()));
  }

  const pick = (point) => point && app.attempt(() => look(point));
  const find = (input, number) => points.find((p) => p.input === input && p.number === number);

  function draw(point) {
    cloud = scatter(points, all.size(), pick);
    put(all.area, cloud.el);
    return look(point);
  }

  function show(report) {
    inputs = report.inputs;
    points = inputs.flatMap((x, input) => x.probes.map((probe) => ({ ...probe, input })));
    const count = inputs.reduce((sum, x) => sum + x.count, 0);
    put(title, count > points.length && `${points.length} of `, plural(count, "comparison"));
    put(all.key, legend(points));
    return draw(find(...report.featured));
  }

  onResize(all.area, app.signal, () => picked && el.offsetParent && app.attempt(() => draw(picked)));

  function key(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) pick(points[points.indexOf(picked) + direction]);
    return Boolean(direction);
  }

  return { el, show, key, feature: (input) => pick(find(input, inputs[input].featured)) };
}
