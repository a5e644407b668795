// The Passes view: choose a pass, see the program before and after it, and step through it.

import { choice, h, menu, note, plural, put } from "../dom.js";
import { stepper } from "../stepper.js";
import { rewriteCard, stageCard } from "./card.js";
import { Side } from "./side.js";
import { passStrip } from "./strip.js";

const GROUPINGS = [
  ["auto", "Group to fit"],
  ["helper", "Group by helper"],
  ["line", "Group by line"],
  ["none", "No groups"],
];

export function mount(el, app, banner) {
  const { host } = app;
  // `form` is null until the user chooses: loops then show as text, and all else as a graph.
  const at = { step: 0, function: null, form: null, grouping: "auto", toggled: [] };
  let chips = null;
  let stages = 0;
  let data = null; // of the stage that is drawn
  let turn = 0; // An answer that arrives after a later question was asked is dropped.

  const change = (settings, focus) => {
    Object.assign(at, settings);
    return app.attempt(() => draw(focus));
  };
  const handlers = {
    ontoggle(key, record) {
      // An exported page holds the pictures with one group turned over, and no more.
      const others = app.live ? at.toggled.filter((other) => other !== key) : [];
      change({ toggled: at.toggled.includes(key) ? others : [...others, key] }, record.bindings);
    },
    oncall: (callee) => change({ function: callee, step: 0, toggled: [] }),
  };
  const before = new Side(app, "Before", "removed", handlers);
  const after = new Side(app, "After", "added", handlers);
  const strip = passStrip(app, (stage) => host.set("stage", stage));
  const steps = stepper({
    noun: "rewrite",
    onstep: (step) => change({ step }),
    start: (count) => (count ? `all ${plural(count, "rewrite")}` : "no rewrites"),
  });
  const forms = choice(
    { graph: "Graph", listing: "Listing" },
    null,
    (form) => change({ form }),
    "Form",
  );
  const grouping = menu(
    GROUPINGS,
    "auto",
    (grouping) => change({ grouping, toggled: [] }),
    "Grouping",
  );
  const functions = h("span");
  const remark = h("span");
  const verdict = h("span.ae-comparison");
  const card = h("div.ae-card");
  const sides = h("div.ae-sides", {}, before.el, after.el);
  put(banner, strip.el);
  put(
    el,
    strip.settings,
    strip.notes,
    h("div.ae-row", {}, forms, app.live && [grouping, strip.opener], functions, remark, verdict),
    sides,
    steps.el,
    card,
  );

  /** What one side shows: `{picture, step}`, or `{lines}`. */
  async function content(stage, data, side, name, asGraph) {
    const lines = async () =>
      app.request("passes.listing", { stage: Math.max(stage - 1 + side, 0) });
    if (!asGraph) return { lines: await lines() };
    const which = stage === 0 ? "after" : at.step ? "steps" : data.sides[side];
    const params = {
      stage,
      side: which,
      function: name,
      grouping: at.grouping,
      toggled: at.toggled,
    };
    let lacking = null; // An exported page may not hold this side with that group turned over.
    const picture = await app.request("passes.graph", params).catch((error) => {
      if (app.live || !at.toggled.length) throw error;
      lacking = error;
      return app.request("passes.graph", { ...params, toggled: [] });
    });
    if (picture.failed) return { lines: await lines(), failed: true };
    const last = Math.max(data.rewrites.length, 1);
    return {
      picture,
      lacking,
      step: which !== "steps" ? 0 : at.step ? at.step - 1 + side : side * last,
    };
  }

  async function draw(focus) {
    const mine = ++turn;
    chips ??= await app.request("passes.strip", { wait: false });
    stages = chips.chips.filter((chip) => chip.stage !== undefined).length;
    const stage = Math.min(host.get("stage"), stages - 1);
    strip.show(chips, stage);
    const next = await app.request("passes.stage", { stage });
    if (mine !== turn) return;
    at.step = Math.min(at.step, next.rewrites.length);
    const rewrite = next.rewrites[at.step - 1];
    const name =
      rewrite?.function ?? (next.functions.includes(at.function) ? at.function : next.function);
    const form = at.form ?? (["graph", "kernels"].includes(next.levels[1]) ? "graph" : "listing");
    // The source has no before and after, so it shows its graph beside its listing.
    const asGraph = (side) => (stage === 0 ? side === 0 : form === "graph");
    const shown = await Promise.all(
      [0, 1].map((side) => content(stage, next, side, name, asGraph(side))),
    );
    if (mine !== turn) return;

    const isNew = next !== data;
    data = next;
    forms.choose(form);
    forms.hidden = steps.el.hidden = stage === 0;
    grouping.hidden = !asGraph(0);
    showFunctions(name, asGraph(0));
    const said = shown.map(({ picture }) => picture?.remark).find(Boolean);
    put(remark, said ? note(said) : null);
    showSides(stage, shown, rewrite, focus);
    steps.set(at.step, data.rewrites.length);
    const jump = (step) => change({ step });
    put(
      card,
      rewrite ? rewriteCard(rewrite, data.codes[rewrite.code]) : stageCard(data, !stage, jump),
    );
    app.point(rewrite?.subjects ?? []);
    if (isNew) app.attempt(() => showVerdict(stage));
    if (focus && shown[0].lacking && (shown[1].lacking || shown[1].lines)) {
      at.toggled = [];
      throw shown[0].lacking;
    }
  }

  function showFunctions(name, asGraph) {
    const names = [...new Set([...data.functions, name])].map((x) => [x, `${x}()`]);
    const choose = (chosen) => change({ function: chosen, step: 0, toggled: [] });
    const focused = functions.contains(document.activeElement);
    put(functions, asGraph && names.length > 1 && menu(names, name, choose, "Function"));
    if (focused) functions.firstChild?.focus();
  }

  function showSides(stage, shown, rewrite, focus) {
    // The wider picture gets the wider pane.
    const [left, right] = shown.map(({ picture }) => picture?.width);
    const share = left && right ? Math.min(Math.max(left / (left + right), 0.36), 0.64) : 0.5;
    sides.style.setProperty("--ae-columns", `minmax(0, ${share}fr) minmax(0, ${1 - share}fr)`);
    const ids = rewrite ? [rewrite.consumed, rewrite.produced] : [data.removed, data.added];
    const marked = [before, after].map((side, i) => {
      const { picture, step, lines, failed } = shown[i];
      const what = rewrite && picture ? `rewrite ${at.step}` : data.name;
      const title = stage === 0 ? ["Graph", "Listing"][i] : `${["Before", "After"][i]} ${what}`;
      if (picture) return side.showGraph(title, picture, step, new Set(ids[i]));
      side.showListing(title, lines, new Set(ids[i]), failed);
      return [];
    });
    const isShared = shown[0].picture === shown[1].picture;
    [before, after].forEach(({ graph }, i) => {
      // Sides of one layout look at one place, so that the eye can go straight across.
      const about = (rewrite?.about ?? []).map(([binding]) => graph.node({ binding }));
      graph.unmark("ae-current");
      for (const node of about) graph.mark(node, "ae-current");
      const changed = [...(isShared ? marked.flat() : marked[i]), ...about];
      const opened = graph.shown.filter((node) => node.bindings.some((id) => focus?.includes(id)));
      const selected = rewrite ? [] : graph.selected();
      // `Gradient` is about the backward sweep, though the tape changes the forward pass too.
      const isBackward = (node) => node?.el.classList.contains("ae-adjoint");
      const sweep = data.name === "Gradient" && !rewrite ? changed.filter(isBackward) : [];
      graph.reveal([opened, selected, sweep, changed].find((nodes) => nodes.length) ?? []);
    });
  }

  async function showVerdict(stage) {
    const asked = data;
    put(verdict, h("small", {}, "running the example…"));
    const { kind, text, detail } = await app
      .request("passes.verdict", { stage })
      .catch((error) => ({ kind: "warn", text: "could not compare", detail: error.message }));
    if (asked !== data) return;
    put(verdict, note(text, kind));
    verdict.title = detail ?? "On the example input";
    // An error that quotes its line goes first, and is set so that its carets line up.
    const isQuoted = detail?.includes("\n");
    if (detail && !at.step) card.firstChild.prepend(note(detail, isQuoted ? "bad" : kind));
  }

  function key(event) {
    const move = { "[": -1, "]": 1, PageUp: -1, PageDown: 1 }[event.key];
    if (!move) return steps.key(event);
    host.set("stage", Math.min(Math.max(host.get("stage") + move, 0), stages - 1));
    return true;
  }

  host.on("stage", () => change({ step: 0, toggled: [] }));
  async function refresh() {
    chips = null;
    await draw();
    if (!chips || chips.whole) return;
    chips = await app.request("passes.strip", { wait: true });
    await draw();
  }

  return { refresh, show: () => draw(), key };
}
