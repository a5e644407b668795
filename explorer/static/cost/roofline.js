// The roofline: each kernel is a dot, and the open one's roof says what it waits for.

import { chart, logarithmic } from "../chart.js";
import { button, formatNumber, h, onResize, pane, plural, put, s } from "../dom.js";
import { showBytes, showFlops, showRate, showTime } from "../run/units.js";
import { ESTIMATE, figure, percent } from "./figures.js";

const GIGA = 1e9;
const LETTER = 7; // pixels, about
const NEAR = 0.25; // of the roof. Further below it, the kernel waits for something else too.
const BRIEF = 1e-6; // seconds, in which starting and ending a kernel is much of its time

const isPlotted = (cost) => cost.roof && cost.flops > 0;

function mark({ bound }, x, y, size) {
  if (bound === "memory") return s("circle", { cx: x, cy: y, r: size });
  const reach = 1.25 * size;
  return s("path", { d: `M${x} ${y - reach}l${reach} ${reach}l${-reach} ${reach}l${-reach} ${-reach}z` });
}

/** `dots` are `{name, adjoint, subjects, cost, onclick, tag, isRival}`. The roof is that of `open`. */
export function rooflinePlot(dots, open, threads, width, height) {
  const { peak, bandwidth, working_set, dtype } = open.cost.roof;
  const shown = dots.filter(({ cost }) => isPlotted(cost));
  const roofs = [open, ...dots].map(({ cost }) => cost.roof).filter(Boolean);
  const xs = [...shown.map(({ cost }) => cost.roof.intensity), ...roofs.map((x) => x.peak / x.bandwidth)];
  const ys = [...shown.map(({ cost }) => cost.roof.rate), ...roofs.flatMap((x) => [x.peak / 30, x.peak])];
  const x = logarithmic(Math.min(...xs.map((v) => v / 2), 0.1), 3 * Math.max(...xs), 6);
  const y = logarithmic(Math.min(...ys) / GIGA, (1.4 * Math.max(...ys)) / GIGA, 6);
  const labels = { xLabel: "Operations for each byte", yLabel: "GFLOP/s", label: "Roofline" };
  const plot = chart({ x, y, width, height, ...labels });
  const { box, px, py } = plot;
  const [top, slope, ridge] = [peak / GIGA, bandwidth / GIGA, peak / bandwidth];
  const foot = Math.max(x.low, y.low / slope);
  const corners = [[foot, foot * slope], [ridge, top], [x.high, top]];
  const [[x0, y0], [x1, y1]] = corners.map(([a, b]) => [px(a), py(b)]);
  const turn = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const zone = { x: box.left, y: box.top, width: x1 - box.left, height: box.bottom - box.top };
  const said = (text, at, anchor) => plot.text(text, ...at, { class: "ae-roof-name", "text-anchor": anchor });
  const rate = showRate(bandwidth, "B");
  const long = `${rate} for ${showBytes(working_set)} of data`;
  const onSlope = [long, rate].find((text) => LETTER * text.length < Math.hypot(x1 - x0, y1 - y0)) ?? rate;
  plot.behind.append(s("rect.ae-zone", zone));
  plot.add(
    plot.line(corners, "ae-central"),
    said(`${showRate(peak, "FLOP")} in ${dtype}, ${plural(threads, "thread")}`, [box.right, y1 - 7], "end"),
    s(
      "g",
      { transform: `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${turn})` },
      s("title", {}, long),
      said(onSlope, [0, -7], "middle"),
    ),
    said("● waits for memory", [box.left + 6, box.top + 14], "start"),
    said("◆ waits for arithmetic", [box.right - 2, box.bottom - 7], "end"),
  );
  const at = ({ cost }) => [px(cost.roof.intensity), py(cost.roof.rate / GIGA)];
  if (isPlotted(open.cost)) {
    const [cx, cy] = at(open);
    const limit = py(Math.min(top, slope * open.cost.roof.intensity));
    plot.add(s("path.ae-trace.ae-diagonal", { d: `M${cx} ${cy}V${limit}` }), s("circle.ae-open", { cx, cy, r: 10 }));
  }
  // A dot's area grows with its time, and the small ones lie on top.
  const longest = Math.max(...shown.map(({ cost }) => cost.seconds));
  plot.add(
    shown
      .toSorted((a, b) => b.cost.seconds - a.cost.seconds)
      .map((dot) =>
        s(
          `g.ae-roof-dot.ae-${dot.isRival ? "rival" : dot.adjoint ? "adjoint" : "forward"}`,
          { subjects: dot.subjects?.length ? dot.subjects : null, onclick: dot.onclick },
          s("title", {}, `${dot.name}: ${showTime(dot.cost.seconds)}`),
          mark(dot.cost.roof, ...at(dot), 3.5 + 3 * Math.sqrt(dot.cost.seconds / longest)),
        ),
      ),
  );
  for (const dot of shown.filter(({ tag }) => tag)) {
    // A rival's tag stands on the side away from the open dot, and that one's on the other.
    const [cx, cy] = at(dot);
    const rival = shown.find(({ isRival }) => isRival);
    const gap = rival && isPlotted(open.cost) ? at(open)[0] - at(rival)[0] : 0;
    const isOpenLeft = Math.abs(gap) > 5 ? gap < 0 : cx > (box.left + box.right) / 2;
    const room = isOpenLeft !== Boolean(dot.isRival) ? cx - box.left : box.right - cx;
    const isLeft = (isOpenLeft !== Boolean(dot.isRival)) === room > 14 + LETTER * dot.tag.length;
    plot.add(said(dot.tag, [cx + (isLeft ? -14 : 14), Math.max(cy, y1 + 9) + 4], isLeft ? "end" : "start"));
  }
  return plot.el;
}

function verdict(cost, isWhole) {
  const { roof, calls, seconds } = cost;
  if (!calls) return [h("b", {}, "It did not run"), " on this example."];
  if (!roof) return [h("b", {}, "It moves no array,"), " so the roofline does not apply."];
  const [intensity, ridge] = [roof.intensity, roof.peak / roof.bandwidth].map((x) => formatNumber(x, 2));
  const why = cost.flops
    ? `It does ${intensity} operations for each byte, and this machine can do ${ridge} while one arrives.`
    : "It only moves data, or works on integers, so it has no dot.";
  const reach = roof.fraction > 0.95 ? "It is at the roof." : `It reaches ${percent(roof.fraction)} of the roof`;
  let rest = roof.fraction > 0.95 ? "" : ".";
  if (roof.fraction < NEAR && !isWhole) {
    rest =
      seconds / calls < BRIEF
        ? ": it is over too soon to get up to speed."
        : ", so something else holds it back too: few threads, no vectors, or reading the same data again.";
  }
  const subject = isWhole ? "As one kernel, it would wait" : "It waits";
  return [h("b", {}, `${subject} for ${roof.bound}.`), ` ${why} ${reach}${rest}`];
}

function remarks(cost, between) {
  const slow = `The plot weighs a division as 4 operations and an exp as 24: ${showFlops(cost.weighted)} in all.`;
  return [
    cost.weighted > cost.flops && cost.roof && slow,
    between && `Between the kernels: ${figure(between, "flops")} on scalars, and ${showTime(between.seconds)}.`,
    !cost.exact && ESTIMATE,
  ].filter(Boolean);
}

export function rooflinePane(/** @type {App} */ app, again) {
  const { el, head, body } = pane("Roofline", app.live && button("Measure again", again));
  const [words, room] = [h("div.ae-verdict-of-cost"), h("div.ae-roofline")];
  let draw = () => {};
  onResize(room, app.signal, () => draw());

  /** `open` is one of the `dots`, or the whole program. */
  function show(dots, open, { threads, between }) {
    const { cost } = open;
    const isWhole = !dots.includes(open);
    head.firstChild.textContent = open.name;
    const facts = [
      [figure(cost, "flops"), "floating-point operations"],
      [figure(cost, "bytes"), "read and written"],
      [figure(cost, "seconds"), cost.calls > 1 ? `in ${cost.calls} calls` : app.live ? "measured" : "when exported"],
    ];
    put(
      words,
      h("div.ae-cost-facts", {}, facts.map(([value, what]) => h("span", {}, h("b", {}, value), " ", h("small", {}, what)))),
      h("p", {}, verdict(cost, isWhole)),
      h("small", {}, remarks(cost, isWhole && between).join(" ")),
    );
    if (words.parentElement !== body) put(body, words, room);
    draw = () => {
      const { clientWidth: width, clientHeight: height } = room;
      put(room, cost.roof && width > 0 && rooflinePlot(dots, open, threads, width, height));
    };
    draw();
  }

  return { el, show, say: (content) => put(body, h("div.ae-verdict-of-cost", {}, content)) };
}
