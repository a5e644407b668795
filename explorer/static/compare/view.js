// The Compare view: the pinned program (A) beside the present one (B), in figures and in code.

import { Diff, tally } from "../diff.js";
import { button, choice, failure, h, note, pane, plural, put } from "../dom.js";
import { Ladder } from "../graph/ladder.js";
import { passStrip } from "../passes/strip.js";
import { KernelList } from "../run/kernels.js";
import { bothGraphs } from "./graph.js";
import { figuresTable, resultsTable, sideName } from "./table.js";

const PARTS = { graph: "Graph", source: "Source", loops: "Loops", assembly: "Assembly", results: "Results" };
const ALIKE = "Both sides are the same so far. Edit, move an input or arrange the passes: A stays as it is.";

export function mount(el, /** @type {App} */ app, banner) {
  let part = "graph";
  let sides = null;
  let measured = null; // the table, which comes last
  let groups = null;
  let turn = 0;

  const redraw = () => app.attempt(draw);
  const send = (name) => () => app.attempt(() => app.host.command(name, {}));
  const parts = choice(PARTS, part, (chosen) => ((part = chosen), redraw()), "Part");
  const table = h("div.ae-both-figures");
  const ladder = new Ladder(app, { label: "Both graphs" });
  const list = new KernelList(app, redraw);
  const diff = new Diff(app, "Both listings");
  const code = pane("");
  const codes = h("div.ae-codes", {}, list.el, code.el);
  const results = pane("Results");
  const room = h("div.ae-stage");
  const status = h("div.ae-remarks", { "aria-live": "polite" });
  const arrange = passStrip(app, () => {});
  const actions = [
    button("Measure again", () => app.attempt(() => measure({ again: true }))),
    button("Edit B", () => app.edit("")),
    arrange.opener,
    button("Swap", send("swap"), { title: "Change sides, to work on the other program" }),
    button("Pin this", send("pin"), { title: "Make B the new A" }),
    button("Unpin", send("unpin"), { title: "End the comparison" }),
  ];
  put(banner, parts);
  put(el, table, room, arrange.settings, h("div.ae-controls", {}, status, app.live && actions));

  const place = (content) => room.firstChild === content || put(room, content);

  function showListings(found) {
    const title = (label, side) =>
      h(
        "span.ae-title",
        { title: label },
        sideName(side, found.instructions ? plural(found.instructions[side], "instruction") : label),
      );
    const isSame = !found.removed && !found.added;
    put(code.head, sides.labels.map(title), isSame ? h("small", {}, "the same") : tally(found));
    if (code.body.firstChild !== diff.el) put(code.body, diff.el);
    place(codes);
    diff.show(found);
  }

  async function showKernels(mine) {
    const found = await app.request("compare.groups", {});
    if (mine !== turn) return;
    if (found !== groups) {
      const counts = ({ counts }) => counts && h("small", {}, `${counts[0]} → ${counts[1]}`);
      list.show(found, (x) => h("span", {}, counts(x), h("span.ae-differs", {}, x.differs ? " ≠" : " =")));
      list.title = "Kernels, A → B";
      if (!groups) list.choose(Math.max(found.findIndex((x) => x.differs && !x.counts?.includes(0)), 0));
      groups = found;
    }
    if (!list.el.checkVisibility()) list.choose(list.selected() ?? list.current);
    list.el.hidden = false;
    const listings = await app.request("compare.code", { group: list.current, form: part });
    if (mine === turn) showListings(listings);
  }

  async function showPart(mine) {
    if (part === "loops" || part === "assembly") return showKernels(mine);
    if (part === "results") {
      put(results.body, measured && resultsTable(measured.results));
      return place(results.el);
    }
    const found = await (part === "graph" ? app.request("compare.graph", {}) : app.request("compare.source", {}));
    if (mine !== turn) return;
    if (part === "source") {
      list.el.hidden = true;
      return showListings(found);
    }
    place(ladder.el);
    const titles = sides.labels.map((label, side) => [sideName(side, label)]);
    ladder.show(bothGraphs(found, titles, measured?.rows));
  }

  /** What cannot be had is said in its place. */
  function draw() {
    const mine = ++turn;
    return showPart(mine).catch((error) => mine === turn && put(room, failure(error, redraw)));
  }

  async function refresh() {
    const { state } = app.host;
    measured = null;
    sides = await app.request("compare.sides", {});
    put(table, figuresTable(sides.labels));
    await draw();
    if (app.live) arrange.show(await app.request("passes.strip", { wait: true }), 0);
    if (state === app.host.state) await measure({});
  }

  async function measure(params) {
    const { state } = app.host;
    put(status, note("Measuring both sides…"));
    const found = await app.request("compare.table", params, { fresh: params.again }).catch((error) => ({ error }));
    if (state !== app.host.state) return;
    if (found.error) return put(status, failure(found.error, refresh));
    measured = found;
    put(table, figuresTable(sides.labels, found.columns));
    const usual = app.live ? sides.alike && ALIKE : "Timed when this page was made.";
    const remarks = found.remarks.map((text) => note(text, text.includes("\n") ? "bad" : "warn"));
    put(status, remarks.length ? remarks : usual && note(usual));
    if (part === "graph" || part === "results") await draw();
  }

  function key(event) {
    const move = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!move || !list.el.checkVisibility()) return false;
    list.open(list.current + move);
    return true;
  }

  return { refresh, key };
}
