// The Run view: run the native code, and read each kernel from plain loops down to assembly.

import { figures } from "../cost/figures.js";
import { rooflinePane } from "../cost/roofline.js";
import { asRemark, choice, failure, h, menu, note, pane, plural, put } from "../dom.js";
import { buffersPicture } from "./buffers.js";
import { codePane } from "./forms.js";
import { gridWords } from "./grid.js";
import { KernelList } from "./kernels.js";
import { bar, results } from "./results.js";
import { runner } from "./runner.js";
import { showTime } from "./units.js";

const WHOLE = { id: null, name: "The whole program", formula: "", subjects: [] };

function summary(cost) {
  const bound = cost.roof && h("span.ae-bound", {}, cost.roof.bound === "memory" ? "● memory" : "◆ arithmetic");
  return h("span.ae-figures", {}, figures(cost, ["flops", "bytes"]), bound);
}

export function mount(el, /** @type {App} */ app, banner) {
  const at = { part: "code", form: null, bound: false };
  let program = { kernels: [] };
  let target = null;
  let outcome = null; // null while it runs
  let costs = null; // until they are first asked for; undefined once they are out of date
  let turn = 0;

  const change = (settings) => {
    Object.assign(at, settings);
    return app.attempt(draw);
  };
  const list = new KernelList(app, () => change({ part: at.part === "cost" ? at.part : "code" }));
  const [general, special] = ["General", "Bound"].map((name) => codePane(app, name));
  const forms = h("div.ae-row");
  const code = h("div.ae-forms", {}, forms, h("div.ae-builds", {}, general.el, special.el));
  const table = pane("Results");
  const roof = rooflinePane(app, () => app.attempt(() => showCosts(++turn, true)));
  const codes = h("div.ae-codes", {}, list.el, code, table.el, roof.el);
  const memory = buffersPicture(app);
  const names = { code: "Code", results: "Results", cost: "Cost", memory: "Memory" };
  const parts = choice(names, at.part, (part) => change({ part }), "Part");
  const run = runner(app, () => at.bound, showOutcome);
  const box = h("input", {
    type: "checkbox",
    onchange: () => app.attempt(() => Promise.all([change({ bound: box.checked }), run.rerun()])),
  });
  const bindTitle = "Show the code for the sliders' sizes beside the code for all sizes";
  const bind = h("label.ae-row", { title: bindTitle }, box, "bind");
  const targets = h("span");
  const refused = h("div.ae-refused");
  put(banner, run.el, parts, targets, bind);
  put(el, refused, codes, memory.el, run.status);

  function showOutcome(next, pressed) {
    outcome = next;
    const empty = h("small.ae-results", {}, "No results.");
    put(table.body, outcome?.results ? results(outcome) : empty);
    showKernels();
    const { kernel, subjects } = outcome?.finding ?? {};
    if (subjects) {
      list.choose(program.kernels.findIndex(({ id }) => id === kernel));
      app.point(subjects);
      change({ part: "code", form: at.form === "threads" ? at.form : "scheduled" });
    } else if (pressed) change({ part: "results" });
    else if (target !== "cpu") change({});
  }

  function showKernels() {
    const isCosted = at.part === "cost" && costs;
    const timeOf = (kernel) => (isCosted ? costOf(kernel) : outcome?.kernels?.[kernel.id]);
    const longest = Math.max(...program.kernels.map((kernel) => timeOf(kernel)?.seconds ?? 0)) || 1;
    const time = ({ seconds, calls }) =>
      h(
        "span.ae-kernel-time",
        {},
        seconds > longest ? h("span") : bar(seconds / longest),
        showTime(seconds),
        calls > 1 && ` in ${calls} calls`,
      );
    function detail(kernel) {
      if (!kernel.grid) return timeOf(kernel) && time(timeOf(kernel));
      const isAtFault = outcome?.finding?.kernel === kernel.id;
      const attrs = { class: isAtFault && "ae-culprit" };
      return h("span.ae-sketch", attrs, isAtFault && "✗ ", gridWords(kernel.grid));
    }
    list.show(
      [...program.kernels, WHOLE],
      detail,
      (kernel) => (isCosted ? summary(costOf(kernel)) : h("code", {}, kernel.formula)),
    );
    list.title = plural(program.kernels.length, "kernel");
  }

  const costOf = ({ id }) => costs.kernels[id] ?? costs.whole;

  /** The first time, it opens the kernel that takes the longest. */
  async function showCosts(mine, again = false) {
    const isFirst = costs === null;
    if (isFirst) roof.say(note("Measuring the example and this machine…"));
    const ask = () => app.request("run.costs", again ? { again } : {}, { fresh: again });
    const found = (!again && costs) || (await ask().catch((error) => ({ error })));
    if (mine !== turn) return;
    if (found.error) return roof.say(failure(found.error, () => change({})));
    costs = found;
    showKernels();
    const dots = program.kernels.map((kernel, i) => ({ ...kernel, cost: costOf(kernel), onclick: () => list.open(i) }));
    const times = dots.map(({ cost }) => cost.seconds);
    if (isFirst && !list.current) list.choose(list.selected() ?? times.indexOf(Math.max(...times)));
    roof.show(dots, dots[list.current] ?? { ...WHOLE, cost: costs.whole }, costs);
  }

  async function draw() {
    const mine = ++turn;
    const { sizes } = app.host.state;
    if (refused.firstChild) return;
    parts.choose(at.part);
    forms.firstChild?.choose(at.form);
    codes.hidden = at.part === "memory";
    memory.el.hidden = at.part !== "memory";
    code.hidden = at.part !== "code";
    table.el.hidden = at.part !== "results";
    roof.el.hidden = at.part !== "cost";
    special.el.hidden = !at.bound;
    if (at.part === "cost") return showCosts(mine);
    if (list.el.querySelector(".ae-figures")) showKernels();
    if (at.part === "results") return;
    if (at.part === "memory") {
      const plan = await app.request("run.buffers", { bound: at.bound });
      return mine === turn && memory.show(plan);
    }
    const kernel = list.kernels[list.current];
    // What cannot be had is said in its place: the last kernel's code must not stay.
    const ask = (bound) =>
      question(kernel.id, bound).catch(asRemark);
    const [plain, bound] = await Promise.all([ask(false), at.bound && ask(true)]);
    if (mine !== turn) return;
    general.show(
      bound ? `For any ${sizes.map(({ name }) => name).join(", ")}` : kernel.name,
      plain,
      outcome?.finding?.kernel === kernel.id ? outcome.finding : null,
    );
    if (bound)
      special.show(`For ${sizes.map(({ name, value }) => `${name} = ${value}`).join(", ")}`, bound);
  }

  async function question(kernel, bound) {
    if (at.form !== "threads") return app.request("run.code", { kernel, form: at.form, bound });
    if (!outcome && target === "cuda-emulator") return { remark: "The emulator is running…" };
    return app.request("run.threads", { kernel }, { fresh: true });
  }

  async function showTargets() {
    const { chosen, offered } = await app.request("run.targets", {});
    const set = (name) => app.attempt(() => app.host.command("set_target", { name }));
    const hadFocus = targets.contains(document.activeElement);
    put(targets, app.live && offered.length > 1 && menu(offered, chosen, set, "Target"));
    if (hadFocus) targets.firstChild?.focus({ preventScroll: true });
    if (chosen !== target) at.form = chosen === "cpu" ? "loops" : "scheduled";
    target = chosen;
  }

  async function refresh() {
    await showTargets();
    const isCPU = target === "cpu";
    put(refused);
    costs &&= undefined;
    program = await app.request("run.kernels", {}).catch((error) => {
      put(refused, failure(error, refresh));
      return { kernels: [], forms: {} };
    });
    const isRefused = Boolean(refused.firstChild);
    for (const part of [codes, memory.el, run.status, parts]) part.hidden = isRefused;
    run.el.disabled = isRefused;
    bind.hidden = !app.live || !isCPU || !app.host.state.sizes.length || isRefused;
    at.bound = box.checked &&= !bind.hidden;
    parts.querySelector("[value=memory]").hidden = !isCPU; // A GPU's host finds room as it goes.
    parts.querySelector("[value=cost]").hidden = !isCPU;
    if (!isCPU && at.part !== "results") at.part = "code";
    put(
      forms,
      choice(program.forms, at.form, (form) => change({ form }), "Form"),
    );
    if (isRefused) return;
    showOutcome(null);
    // The emulator runs unasked: a race must not wait to be looked for.
    await Promise.all([draw(), run.rerun(target === "cuda-emulator")]);
  }

  function key(event) {
    const move = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (move) list.open(list.current + move);
    return Boolean(move);
  }

  return { refresh, key };
}
