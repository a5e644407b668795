// The panel: marks, charts over the steps, the layers at one step, and the spread of one of them.
//
// Opening a step folds it to its top bar, and the explorer takes its place (see watch.css).

import { button, choice, h, note, onResize, prose, put } from "../dom.js";
import { layersPane } from "./layers.js";
import { plotPane, SIGNS } from "./plots.js";
import { amount, count, nearest } from "./run.js";

const WORDS = {
  values: ["Activation size", "Gradient size"],
  weights: ["Weight size", "Gradient size"],
};

/** `ask(step)` has the kernel open a step. It answers with `opened` or `failed`. */
export function openPanel(ask, signal) {
  let run, series, tab, chosen;
  let pointed = null; // the step under the cursor, or null for the latest
  let open = null; // the step that the explorer shows

  const events = {
    point: (step) => point(step),
    leave: () => point(null),
    open: (step) => request(run.steps[nearest(run.steps, step)]),
  };
  const plots = ["loss", "value", "gradient", "value", "gradient"].map((name) => plotPane(name, events));
  const layers = layersPane((key) => choose(key));
  const tabs = choice({ values: "Activations", weights: "Weights" }, "values", (name) => ((tab = name), draw()), "Show");
  const title = h("span.ae-title");
  const go = button("", () => request(position()[1]), { title: "Or click a chart" });
  const back = button("◂ Training run", () => fold(null));
  const slider = /** @type {HTMLInputElement} */ (
    h("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => name(slid()), onchange: () => request(slid()) })
  );
  const slid = () => run.kept[slider.valueAsNumber];
  const news = h("div.ae-watch-news", { role: "status" });
  const marks = h("div.ae-marks");
  const charts = h(
    "div.ae-watch-body",
    {},
    h("div.ae-watch-courses", {}, plots.slice(0, 3).map((plot) => plot.el)),
    h("div.ae-watch-details", {}, layers.el, h("div.ae-watch-spreads", {}, plots[3].el, plots[4].el)),
  );
  const waiting = h("div.ae-watch-waiting", {}, note("No step yet. Call it in your training loop, as you would call `value_and_grad`."));
  const top = h("header.ae-top", {}, back, title, slider, tabs, go);
  const root = h("div.ae-explorer.ae-theme.ae-watch", { tabindex: 0, "aria-label": "Training run" }, top, news, marks, charts, waiting);

  function position() {
    const at = pointed === null ? run.steps.length - 1 : nearest(run.steps, pointed);
    return [at, run.steps[at]];
  }

  const kept = (step) => run.kept[nearest(run.kept, step)];

  function name(step) {
    const at = run.steps.indexOf(step);
    const rest = run.count - 1 - run.steps.at(-1);
    const more = rest > 0 && step === run.steps.at(-1) && h("small", {}, ` and not finite for ${count(rest)} more`);
    put(title, h("code", {}, run.name), ` at step ${count(step)}`, at >= 0 && `: ${amount(run.losses[at])}`, more);
  }

  function point(step) {
    pointed = step;
    if (open !== null || !series) return;
    const [at, here] = position();
    name(here);
    put(go, `Explore step ${count(kept(here))}`);
    for (const plot of plots) plot.point(here);
    layers.point(at, here, WORDS[tab]);
  }

  function request(step) {
    put(news, note(`Opening step ${count(kept(step))}. If a cell is running, this waits for its end.`));
    root.setAttribute("aria-busy", "true");
    ask(kept(step));
  }

  function fold(step) {
    open = step;
    put(news);
    root.setAttribute("aria-busy", "false");
    root.classList.toggle("ae-folded", step !== null);
    if (step === null) root.focus({ preventScroll: true });
    draw();
  }

  function choose(key, scroll = false) {
    chosen = key;
    tab = run.series.find((one) => one.key === key)?.weight ? "weights" : "values";
    draw(scroll);
  }

  function showMarks() {
    const latest = run.count - 1;
    const steps = ({ step, last }) =>
      last === step ? `Step ${count(step)}` : last === latest ? `From step ${count(step)}` : `Steps ${count(step)}–${count(last)}`;
    const rows = [...marks.querySelectorAll("button")];
    if (!run.marks.length) return put(marks, note("No vanishing or exploding gradient, dead layer or NaN so far.", "good"));
    if (!rows.length) put(marks);
    run.marks.forEach((mark, k) => {
      const place = mark.where && h("small", {}, `${mark.where}: `, h("code", {}, mark.code));
      const row = rows[k] ?? h(
        `button.ae-mark-row.${mark.kind === "not finite" ? "ae-grave" : ""}`,
        { type: "button", title: "Explore this step", onclick: () => (choose(mark.name, true), request(mark.step)) },
        h("span.ae-mark-sign", { "aria-hidden": true }, SIGNS[mark.kind]),
        h("b"),
        h("span.ae-mark-words", {}, h("span", {}, prose(mark.text)), " ", place),
      );
      if (row.children[1].textContent !== steps(mark)) put(row.children[1], steps(mark));
      if (!rows[k]) marks.append(row);
    });
  }

  function draw(scroll = false) {
    const isEmpty = !run.steps.length;
    root.classList.toggle("ae-empty", isEmpty);
    if (isEmpty) return put(title, h("code", {}, run.name));
    if (open !== null) {
      slider.max = String(run.kept.length - 1);
      if (!slider.matches(":active")) (slider.valueAsNumber = nearest(run.kept, open)), name(open);
      return;
    }
    showMarks();
    if (!charts.clientWidth) return;
    const values = run.series.filter((one) => !one.weight);
    tabs.hidden = !values.length;
    tab ??= values.length ? "values" : "weights";
    tabs.choose(tab);
    series = tab === "values" && values.length ? values : run.series.filter((one) => one.weight);
    const blamed = run.marks.map((mark) => mark.name);
    const one = [chosen, ...blamed].map((key) => series.find((x) => x.key === key)).find(Boolean) ?? series.find((x) => x.layer) ?? series[0];
    const lines = series.some((x) => x.layer) ? series.filter((x) => x.layer || x === one) : series;
    layers.load(series, run.hidden);
    layers.mark(one.key, scroll);
    plots[0].loss(run);
    for (const side of [0, 1]) {
      plots[1 + side].sizes(run, lines, one, side, [`${WORDS[tab][side]} `, h("small", {}, "root mean square")]);
      const what = [side ? "Gradient of " : "Entries of ", h("code", {}, one.key)];
      plots[3 + side].spread(run, one, side, [h("span", {}, what), " ", h("small", {}, "median, 50%, 90%")]);
    }
    point(pointed);
  }

  root.addEventListener("keydown", (event) => {
    if (event.shiftKey || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key !== "Escape") event.stopPropagation(); // In a notebook, `d d` deletes the cell.
    if (open !== null || !series) return;
    const [at, here] = position();
    const across = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: run.steps.length - 1 }[event.key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const row = [...layers.el.querySelectorAll("[role=option]")].findIndex((el) => el.ariaSelected === "true");
    if (across !== undefined) point(run.steps[across] ?? here);
    else if (down) choose((series[row + down] ?? series[row]).key, true);
    else if (event.key === "Enter" && event.target === root) request(here);
    else return;
    event.preventDefault();
  });
  onResize(charts, signal, () => run && draw());

  return {
    el: root,
    show(next) {
      run = next;
      draw();
    },
    opened(step, caution) {
      fold(step);
      put(news, caution && note(caution, "warn"));
    },
    failed(message) {
      fold(null);
      put(news, note(message, "bad"));
    },
  };
}
