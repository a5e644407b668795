// The Check view: the verdict and why, the rule at fault on the graph, and the plots.

import { lineKey } from "../chart.js";
import { choice, failure, formatNumber, h, isNumber, note, pane, plural, prose, put, s } from "../dom.js";
import { GraphPane } from "../graph.js";
import { quotation, wrappedCode } from "../quotes.js";
import { badge, errorCurve, legend, profile, scatter } from "./plots.js";

const VERDICTS = {
  pass: ["✓", "Pass", "Autodiff agrees with finite differences."],
  fail: ["✗", "Fail", "The gradient is wrong."],
  inconclusive: ["?", "Inconclusive", "No entry could be judged."],
};

const MEANINGS = {
  agrees: "They agree.",
  wrong: "They differ, and at every step size.",
  kink: "A kink: the two sides have different slopes, so it is not judged.",
  jump: "A jump: there is no slope, so it is not judged.",
  cut: "They differ because of stop_gradient, so it is not judged.",
  "round-off": "Round-off hides the slope, so it is not judged.",
  undefined: "The function is not finite here, so it is not judged.",
};

function meaning({ status, autodiff }) {
  const isLost = status === "wrong" && !isNumber(autodiff);
  return isLost ? "The function has a slope here, but autodiff lost it." : MEANINGS[status];
}

/** A label on the lower edge of a node. */
function faultTag(node, text) {
  const width = Math.min(text.length * 8.5 + 16, node.w + 20);
  const fitted = width < text.length * 8.5 + 16 && { textLength: width - 16 };
  return s(
    "g.ae-fault-tag",
    { transform: `translate(${node.w / 2} 7)` },
    s("rect", { x: -width / 2, y: -10, width, height: 20, rx: 10 }),
    s("text", { y: 5, "text-anchor": "middle", lengthAdjust: "spacingAndGlyphs", ...fitted }, text),
  );
}

export function mount(el, app) {
  const root = h("div.ae-check");
  el.append(root);
  let graph = null;
  let points = [];
  let picked = null;
  let pick = () => {};
  let closeUp = "error";

  function banner(report) {
    const [sign, word, sentence] = VERDICTS[report.verdict];
    const remark = (r) => h("div.ae-remark", {}, h("p", {}, prose(r.text)), quotation(r));
    return h(
      `div.ae-verdict.ae-${report.verdict}`,
      { role: "status" },
      h("div.ae-headline", {}, h("b", {}, `${sign} ${word}`), sentence),
      report.remarks.map(remark),
    );
  }

  function table(report) {
    const row = (input, i) => {
      const open = () => pick(points.find((p) => p.input === i && p.number === input.featured));
      const onkeydown = (event) => event.key === "Enter" && open();
      return h(
        `tr.ae-${input.verdict}`,
        { tabindex: 0, onclick: open, onkeydown },
        h("td.ae-verdict-sign", { title: input.verdict }, VERDICTS[input.verdict][0]),
        h("td", {}, h("code", {}, input.name)),
        h("td.ae-type", {}, input.type),
        h("td.ae-largest", {}, input.error === null ? "" : formatNumber(input.error, 3)),
        h("td", {}, input.summary),
      );
    };
    const head = ["", "Input", "Type", "Largest error", "Finding"].map((name) => h("th", {}, name));
    const body = h("tbody", {}, report.inputs.map(row));
    return h("div.ae-inputs", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), body));
  }

  async function showFaults(box, faults) {
    graph ??= new GraphPane(app, { title: "Where it goes wrong" });
    const rules = new Map(faults.filter((f) => f.source).map((f) => [f.rule, f.source]));
    const written = pane(`The ${rules.size > 1 ? "rules" : "rule"} as written`);
    written.body.append(...[...rules.values()].map((source) => wrappedCode(source)));
    const functions = [...new Set(faults.map((fault) => fault.function))];

    async function open(name) {
      graph.show(await app.request("check.graph", { function: name }));
      const marked = [];
      for (const fault of faults.filter((f) => f.function === name)) {
        const node = graph.node({ binding: fault.binding });
        if (!node) continue;
        marked.push(node);
        graph.mark(node, "ae-fault");
        graph.overlay(node, faultTag(node, `✗ ${fault.rule || "not finite"}`));
      }
      graph.reveal(marked);
    }

    const names = Object.fromEntries(functions.map((name) => [name, name]));
    const switcher = (name) => app.attempt(() => open(name));
    put(graph.tools, functions.length > 1 && choice(names, functions[0], switcher, "Function"));
    put(box, graph.el, rules.size > 0 && written.el);
    await open(functions[0]);
  }

  function plots(box, rows) {
    const all = pane(plural(points.length, "comparison"));
    const redraw = (value) => ((closeUp = value), pick(picked));
    const kinds = { error: "Error against step", profile: "The function" };
    const one = pane("", choice(kinds, closeUp, redraw, "Close look"));
    const caption = h("div.ae-probe", { "aria-live": "polite" });
    put(box, all.el, one.el, caption);
    const width = () => Math.min(Math.max(all.body.clientWidth - 8, 280), 560);
    const cloud = scatter(points, width(), (point) => pick(point));
    put(all.body, cloud.el, legend(points));

    async function look(point) {
      picked = point;
      cloud.circle(point);
      rows.forEach((row, i) => row.classList.toggle("ae-open", i === point.input));
      const number = (x) => h("b", {}, formatNumber(x, 8));
      put(
        caption,
        h("span", {}, badge(point.status), h("code", {}, point.label)),
        h("span", {}, "autodiff ", number(point.autodiff)),
        h("span", {}, "finite differences ", number(point.numeric)),
        h("span", {}, meaning(point)),
      );
      let found;
      try {
        found = await app.request("check.look", { input: point.input, probe: point.number });
      } catch (error) {
        found = { missing: error.message };
      }
      if (picked !== point) return;
      if (found.missing) return put(one.body, note(found.missing));
      if (closeUp === "error" && !isNumber(point.autodiff)) {
        return put(
          one.body,
          note("Autodiff gave no number here, so there is no error to plot.", "warn"),
        );
      }
      const [draw, key] =
        closeUp === "error"
          ? [
              errorCurve,
              lineKey(["ae-central", "central difference"], ["ae-one-sided", "one-sided"]),
            ]
          : [profile, lineKey(["ae-function", "the function"], ["ae-tangent", "autodiff's slope"])];
      put(one.body, draw(found, point, width()), key);
    }

    pick = (point) => point && app.attempt(() => look(point));
    return look;
  }

  async function refresh() {
    if (!root.children.length) put(root, note("Checking the gradient…"));
    const report = await app.request("check.report", {}).catch((error) => ({ error }));
    [points, picked] = [[], null];
    // The last verdict must not stay, since it is about another example.
    const retry = () => app.attempt(refresh);
    if (report.error) return put(root, failure(report.error, retry));
    if ("absent" in report) return put(root, note(report.absent));
    points = report.inputs.flatMap((x, input) => x.probes.map((probe) => ({ ...probe, input })));
    const inputs = table(report);
    const faults = h("div.ae-faults");
    const charts = h("div.ae-plots");
    put(root, banner(report), report.faults.length > 0 && faults, charts, inputs);
    if (report.faults.length) await showFaults(faults, report.faults);
    if (!report.featured) return;
    const [input, number] = report.featured;
    const look = plots(charts, [...inputs.querySelectorAll("tbody tr")]);
    await look(points.find((p) => p.input === input && p.number === number));
  }

  function key(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) pick(points[points.indexOf(picked) + direction]);
    return Boolean(direction);
  }

  return { refresh, key };
}
