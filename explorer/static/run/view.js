// The Run view: run the native code, and read each kernel from plain loops down to assembly.

import { Listing } from "../code.js";
import { button, choice, failure, h, pane, plural, put, scrollWithin } from "../dom.js";
import { memoryTimeline } from "./memory.js";
import { bar, results } from "./results.js";
import { showTime } from "./units.js";

const WHOLE = -1; // in place of a kernel's position: the program that calls the kernels

/** The position of the kernel that has most in common with these subjects, if any has. */
function likeliest(kernels, subjects) {
  const scores = kernels.map((kernel) => {
    const common = kernel.subjects.filter((id) => subjects.has(id)).length;
    return common / (kernel.subjects.length + subjects.size - common || 1);
  });
  const best = Math.max(0, ...scores);
  return best ? scores.indexOf(best) : null;
}

function codePane(app, name) {
  const listing = new Listing(app, `${name} code`);
  const { el, head, body } = pane(name);
  el.dataset.code = name.toLowerCase();
  body.append(listing.el);
  return {
    el,
    show(title, { lines, language }) {
      head.firstChild.textContent = title;
      listing.show(lines, language);
      listing.reveal(".ae-lit");
    },
  };
}

export function mount(el, app) {
  const at = { kernel: 0, form: "loops", bound: false, part: "code" };
  let kernels = [];
  let times = null;
  let hasRun = !app.live; // From then on, each change of the example runs again.
  let turn = 0;
  let runs = 0;

  const change = (settings) => {
    Object.assign(at, settings);
    return app.attempt(draw);
  };
  const outcome = h("div.ae-outcome");
  const list = h("div.ae-kernels", { role: "group", "aria-label": "Kernels" });
  const kernelPane = pane("Kernels");
  const [general, special] = ["General", "Bound"].map((name) => codePane(app, name));
  const codes = h("div.ae-codes", {}, kernelPane.el, general.el, special.el);
  const memory = h("div.ae-memory");
  const formsHolder = h("span");
  const parts = choice(
    { code: "Code", memory: "Memory" },
    "code",
    (part) => change({ part }),
    "Part",
  );
  const box = h("input", {
    type: "checkbox",
    onchange: () => change({ bound: box.checked }).then(rerun),
  });
  const bindTitle = "Show the code for the sliders' sizes beside the code for all sizes";
  const bind = h("label.ae-row", { title: bindTitle }, box, "bind");
  const runner = button("Run", () => app.attempt(run), { class: "ae-primary ae-run" });
  kernelPane.body.append(list);
  put(
    el,
    h("div.ae-runner", {}, app.live && runner, outcome),
    h("div.ae-row", {}, parts, formsHolder, bind),
    codes,
    memory,
  );

  const rerun = () => hasRun && app.attempt(run);

  async function run() {
    hasRun = true;
    const mine = ++runs;
    const measure = (bound) => app.request("run.measure", { bound }, { fresh: true });
    const [plain, bound] = await Promise.all([
      measure(false),
      at.bound ? measure(true) : null,
    ]).catch((error) => {
      put(outcome); // The last numbers belong to another example.
      throw error;
    });
    if (mine !== runs) return;
    times = plain.kernels;
    put(
      outcome,
      results(plain, bound),
      !app.live && h("small", {}, "Timed when this page was made."),
    );
    drawKernels();
  }

  function drawKernels() {
    const longest = Math.max(...kernels.map(({ id }) => times?.[id]?.seconds ?? 0)) || 1;
    const row = (position, attrs, ...children) =>
      h(
        "button.ae-item.ae-kernel-row",
        { type: "button", onclick: () => change({ kernel: position }), ...attrs },
        children,
      );
    const rows = kernels.map(({ id, name, summary, schedule, subjects, adjoint }, position) => {
      const time = times?.[id];
      const direction = adjoint ? "ae-adjoint" : "ae-forward";
      const calls = time?.calls > 1 ? ` in ${time.calls} calls` : "";
      return row(
        position,
        { subjects, class: direction, title: `${name}: ${summary}\n${schedule}` },
        h("code", {}, h("b", {}, name), " ", summary),
        time &&
          h(
            "span.ae-kernel-time",
            {},
            bar(time.seconds / longest, direction),
            showTime(time.seconds) + calls,
          ),
      );
    });
    const focused = [...list.children].indexOf(document.activeElement);
    put(list, row(WHOLE, {}, "The whole program"), rows);
    list.children[focused]?.focus({ preventScroll: true });
    kernelPane.head.firstChild.textContent = plural(kernels.length, "kernel");
    markKernel();
  }

  function markKernel() {
    [...list.children].forEach((row, i) => row.setAttribute("aria-current", i - 1 === at.kernel));
    scrollWithin(list, list.children[at.kernel + 1]);
  }

  async function boundCode(kernel) {
    const others = (await app.request("run.kernels", { bound: true })).kernels;
    const twin = kernel && others[likeliest(others, new Set(kernel.subjects))];
    return app.request("run.code", { kernel: twin?.id ?? null, form: at.form, bound: true });
  }

  async function draw() {
    const mine = ++turn;
    const { sizes } = app.host.state;
    const bound = at.bound && sizes.length > 0;
    const given = sizes.map(({ name, value }) => `${name} = ${value}`).join(", ");
    codes.hidden = formsHolder.hidden = at.part !== "code";
    memory.hidden = at.part !== "memory";
    special.el.hidden = !bound;
    if (at.part === "memory") {
      const plan = app.request("run.memory", { bound });
      const shown = await plan.then(memoryTimeline, (error) => failure(error, () => change({})));
      return mine === turn && put(memory, shown);
    }
    markKernel();
    const kernel = kernels[at.kernel];
    const [plain, specialised] = await Promise.all([
      app.request("run.code", { kernel: kernel?.id ?? null, form: at.form, bound: false }),
      bound && boundCode(kernel),
    ]);
    if (mine !== turn) return;
    const how = kernel && at.form !== "loops" ? ` · ${kernel.schedule}` : "";
    const anySize = `For any ${sizes.map(({ name }) => name).join(", ")}`;
    general.show(bound ? anySize : (kernel?.name ?? "The whole program") + how, plain);
    if (bound) special.show(`For ${given}`, specialised);
  }

  async function refresh() {
    const found = await app.request("run.kernels", { bound: false });
    kernels = found.kernels;
    at.kernel = Math.min(at.kernel, kernels.length - 1);
    bind.hidden = !app.live || !app.host.state.sizes.length;
    at.bound = box.checked &&= !bind.hidden;
    const forms = {
      loops: "Loops",
      scheduled: "Scheduled",
      llvm: "LLVM IR",
      assembly: `Assembly: ${found.host}`,
    };
    if (!formsHolder.firstChild) {
      put(
        formsHolder,
        choice({ ...forms, aarch64: "AArch64" }, at.form, (form) => change({ form }), "Form"),
      );
    }
    if (!hasRun)
      put(
        outcome,
        h("small", {}, "Runs the native code on the example, and times it beside NumPy."),
      );
    drawKernels();
    await Promise.all([draw(), hasRun && run()]);
  }

  // A selection made elsewhere opens its kernel: for a source line, the forward one.
  app.onSelect((origin) => {
    if (el.hidden || el.contains(origin) || at.kernel === WHOLE) return;
    const forward = app.chosen.filter((id) => app.host.state.subjects[id]?.forward === undefined);
    const wanted = new Set(forward.length ? forward : app.chosen);
    const kernel = likeliest(kernels, wanted) ?? likeliest(kernels, app.selection);
    if (kernel !== null) change({ kernel });
  });

  function key(event) {
    const move = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!move) return false;
    change({ kernel: Math.min(Math.max(at.kernel + move, WHOLE), kernels.length - 1) });
    return true;
  }

  return { refresh, key };
}
