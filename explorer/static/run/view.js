// The Run view: run the native code, and read each kernel from plain loops down to assembly.

import { Listing } from "../code.js";
import { choice, h, note, pane, plural, put } from "../dom.js";
import { buffersPicture } from "./buffers.js";
import { KernelList } from "./kernels.js";
import { nestPicture, revealSelection } from "./nest.js";
import { bar, results } from "./results.js";
import { runner } from "./runner.js";
import { showTime } from "./units.js";

const WHOLE = { id: null, name: "The whole program", formula: "", subjects: [] };

/** One form of a kernel: a listing, or a picture. */
function codePane(app, name) {
  const listing = new Listing(app, `${name} code`);
  const { el, head, body } = pane(name);
  app.onSelect(
    (origin) => el.contains(origin) || revealSelection(app, body.querySelector(".ae-nest")),
  );
  el.dataset.code = name.toLowerCase();
  return {
    el,
    show(title, { lines, language, nest, remark }) {
      head.firstChild.textContent = title;
      const picture = nest ? nestPicture(nest) : listing.el;
      if (remark || body.firstChild !== picture) put(body, remark && note(remark), picture);
      if (lines) listing.show(lines, language);
      if (lines) listing.reveal(".ae-lit");
      else revealSelection(app, picture);
    },
  };
}

export function mount(el, app, banner) {
  const at = { part: "code", form: "loops", bound: false };
  let program = { kernels: [] };
  let outcome = null;
  let turn = 0;

  const change = (settings) => {
    Object.assign(at, settings);
    return app.attempt(draw);
  };
  const list = new KernelList(app, () => change({ part: "code" }));
  const [general, special] = ["General", "Bound"].map((name) => codePane(app, name));
  const forms = h("div.ae-row");
  const code = h("div.ae-forms", {}, forms, h("div.ae-builds", {}, general.el, special.el));
  const table = pane("Results");
  const codes = h("div.ae-codes", {}, list.el, code, table.el);
  const memory = buffersPicture(app);
  const names = { code: "Code", results: "Results", memory: "Memory" };
  const parts = choice(names, at.part, (part) => change({ part }), "Part");
  const run = runner(app, () => at.bound, showOutcome);
  const box = h("input", {
    type: "checkbox",
    onchange: () => app.attempt(() => Promise.all([change({ bound: box.checked }), run.rerun()])),
  });
  const bindTitle = "Show the code for the sliders' sizes beside the code for all sizes";
  const bind = h("label.ae-row", { title: bindTitle }, box, "bind");
  put(banner, run.el, parts, bind);
  put(el, codes, memory.el, run.status);

  function showOutcome(next, pressed) {
    outcome = next;
    put(table.body, outcome ? results(outcome) : h("small.ae-results", {}, "No results yet."));
    showKernels();
    if (pressed) change({ part: "results" });
  }

  function showKernels() {
    const timeOf = ({ id }) => outcome?.kernels?.[id];
    const longest = Math.max(...program.kernels.map((kernel) => timeOf(kernel)?.seconds ?? 0)) || 1;
    const time = ({ seconds, calls }) =>
      h(
        "span.ae-kernel-time",
        {},
        bar(seconds / longest),
        showTime(seconds),
        calls > 1 && ` in ${calls} calls`,
      );
    list.show(
      [...program.kernels, WHOLE],
      (kernel) => timeOf(kernel) && time(timeOf(kernel)),
      (kernel) => h("code", {}, kernel.formula),
    );
    list.title = plural(program.kernels.length, "kernel");
  }

  async function draw() {
    const mine = ++turn;
    const { sizes } = app.host.state;
    parts.choose(at.part);
    codes.hidden = at.part === "memory";
    memory.el.hidden = at.part !== "memory";
    code.hidden = at.part !== "code";
    table.el.hidden = at.part !== "results";
    special.el.hidden = !at.bound;
    if (at.part === "results") return;
    if (at.part === "memory") {
      const plan = await app.request("run.buffers", { bound: at.bound });
      return mine === turn && memory.show(plan);
    }
    const kernel = list.kernels[list.current];
    // What cannot be had is said in its place: the last kernel's code must not stay.
    const ask = (bound) =>
      app.request("run.code", { kernel: kernel.id, form: at.form, bound }).catch((error) => {
        if (!error.answered) throw error;
        return { lines: [], remark: error.message };
      });
    const [plain, bound] = await Promise.all([ask(false), at.bound && ask(true)]);
    if (mine !== turn) return;
    general.show(
      bound ? `For any ${sizes.map(({ name }) => name).join(", ")}` : kernel.name,
      plain,
    );
    if (bound)
      special.show(`For ${sizes.map(({ name, value }) => `${name} = ${value}`).join(", ")}`, bound);
  }

  async function refresh() {
    program = await app.request("run.kernels", {});
    bind.hidden = !app.live || !app.host.state.sizes.length;
    at.bound = box.checked &&= !bind.hidden;
    put(
      forms,
      choice(program.forms, at.form, (form) => change({ form }), "Form"),
    );
    showOutcome(null);
    await Promise.all([draw(), run.rerun()]);
  }

  function key(event) {
    const move = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (move) list.open(list.current + move);
    return Boolean(move);
  }

  return { refresh, key };
}
