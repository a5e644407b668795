// The Schedule view: go through a kernel's steps, change them, and see what each one does.

import { asRemark, button, choice, h, menu, note, pane, prose, put, scrollWithin } from "../dom.js";
import { selectedAmong } from "../run/kernels.js";
import { nestPicture } from "../run/nest.js";
import { stepper } from "../stepper.js";
import { touchesPicture } from "./memory.js";
import { stepPicker } from "./picker.js";
import { stepRows } from "./rows.js";
import { clock, rooflineOf, verdict } from "./timing.js";

/** An error's paragraphs: the dependence, the user's line with its carets, and the way out. */
function refusalCard(message, ...actions) {
  const [problem, ...rest] = message.replace(/^\w+Error: /, "").split("\n\n");
  const more = rest.map((text) => (text.startsWith("  ") ? h("pre", {}, text.replace(/^ {2}/gm, "")) : h("p", {}, prose(text))));
  const words = h("div", {}, h("p", {}, h("b", {}, prose(problem))), more);
  const sign = h("span.ae-sign", { "aria-hidden": true }, "✗");
  return h("div.ae-objection", { role: "alert" }, sign, words, h("div.ae-objection-actions", {}, actions));
}

function copy(text, beside) {
  const area = h("textarea", { style: "position: fixed; opacity: 0" }, text);
  beside.after(area);
  area.select();
  document.execCommand("copy"); // Unlike `navigator.clipboard`, it needs no https.
  area.remove();
  beside.focus({ preventScroll: true });
}

export function mount(el, /** @type {App} */ app, banner) {
  const at = { kernel: null, count: 0, lower: "memory", changing: false };
  let program = { kernels: [], kinds: {} };
  let frames = [];
  let landing = null; // the step to open on, once a change that was made here has arrived
  let undos = [];
  let turn = 0;

  const texts = () => frames.slice(1).map(({ text }) => text);
  const go = (count, changing = false) => {
    Object.assign(at, { count, changing });
    return app.attempt(draw);
  };
  const times = clock(app, drawTimes);
  const picker = stepPicker(place, () => go(at.count));
  const memory = touchesPicture();
  const roof = rooflineOf(app, go);
  const moves = stepper({ onstep: go, start: () => "plain loops" });

  const clear = button("Clear", () => change([], 0), { title: "Take all the steps away" });
  const reset = button("Automatic", () => change(null, Infinity), { title: "Take the automatic steps" });
  const steps = pane("Steps", app.live && [clear, reset]);
  const rows = h("div.ae-step-rows", { role: "group", "aria-label": "Steps" });
  const loops = pane("Loops", moves.el);
  const parts = choice({ memory: "Memory", roofline: "Roofline" }, at.lower, showLower, "Picture");
  const lower = pane("", memory.controls, parts);
  const refused = h("div.ae-refused");
  const dismiss = button("Dismiss", () => put(refused));
  const status = h("div.ae-outcome", { "aria-live": "polite" });
  const right = h("div.ae-effects", {}, refused, loops.el, lower.el);
  const bench = h("div.ae-bench", {}, steps.el, right);
  const remark = h("div.ae-row");
  const kernels = h("span.ae-kernel-menu");
  const time = button("Time", () => startTiming(true), { class: "ae-primary ae-run", hidden: !app.live });
  const undo = button("Undo", takeBack, { hidden: !app.live });
  const python = button("Copy as Python", () => {
    copy(program.python, python);
    put(status, note("Copied. Pass `steps=steps` to `explore` or `build`.", "good"));
  });
  const tools = h("span.ae-tools", {}, kernels, time, undo, python);
  put(steps.body, rows, app.live && picker.el);
  put(lower.body, memory.el, roof.el);
  put(banner, tools);
  put(el, remark, bench, status);
  bench.hidden = tools.hidden = true;

  app.onSelect((origin) => {
    const position = el.checkVisibility() && !el.contains(origin) ? selectedAmong(app, program.kernels) : null;
    if (position !== null && program.kernels[position].id !== at.kernel) app.attempt(() => open(program.kernels[position].id));
  });

  /** `shorter` is what to offer if they are refused: the same, without the steps that follow. */
  function change(wanted, count, isUndo = false, shorter = wanted) {
    return app.attempt(async () => {
      const before = [texts(), at.count];
      landing = count;
      try {
        await app.host.command("set_steps", { kernel: at.kernel, steps: wanted });
      } catch (error) {
        landing = null;
        if (!error.answered || !app.host.alive) throw error;
        const isLater = shorter?.length < wanted?.length && wanted.slice(count).some((x) => error.message.includes(`${x} is refused`));
        const drop = isLater && button("Drop the later steps", () => change(shorter, count));
        return put(refused, refusalCard(error.message, drop, dismiss));
      }
      if (!isUndo) undos.push(before);
      undo.disabled = !undos.length;
    });
  }

  function takeBack() {
    const [wanted, count] = undos.pop();
    return change(wanted, count, true);
  }

  /** Puts `made` in the place of so many steps, after the first `kept`. */
  function splice(kept, gone, made) {
    const wanted = texts().toSpliced(kept, gone, ...made);
    const count = kept + made.length;
    return change(wanted, count, false, wanted.slice(0, count));
  }

  function place(text) {
    return at.changing ? splice(at.count - 1, 1, [text]) : splice(at.count, 0, [text]);
  }

  function showLower(part) {
    at.lower = part;
    if (part === "roofline" && !times.isOn) startTiming(false);
    return app.attempt(draw);
  }

  function startTiming(again) {
    if (again) times.forget();
    return app.attempt(() => times.measure(at.kernel, texts(), at.count));
  }

  function drawTimes() {
    const found = frames.map((_, count) => times.of(at.kernel, texts().slice(0, count)));
    const edit = app.live && { change: (count) => go(count, true), remove: (count) => splice(count - 1, 1, []) };
    stepRows(rows, frames, at.count, found, go, edit);
    put(status, verdict(found, at.count, times.isOn, app.live));
    roof.show(found, at.count, app.live);
  }

  async function draw() {
    const mine = ++turn;
    const [frame, before] = [frames[at.count], frames[at.count - 1]];
    const isMemory = at.lower === "memory";
    moves.set(at.count, frames.length - 1);
    const purpose = before ? program.kinds[frame.kind].purpose : "One iteration after another, in the order of the formula.";
    const why = frame.rule && [" The automatic schedule takes it too, by the rule ", h("code", {}, frame.rule), "."];
    const said = h("p.ae-purpose", {}, before && h("code", {}, h("b", {}, frame.text), " "), h("small", {}, prose(purpose), why));
    const nest = nestPicture(frame.nest, { since: before?.nest });
    put(loops.body, said, nest);
    scrollWithin(nest, nest.querySelector(".ae-new, .ae-new-loop > .ae-line"));
    if (at.changing) picker.change(program.kinds, before, frame, at.count);
    else picker.add(program.kinds, frame, at.count);
    lower.head.firstChild.textContent = isMemory ? "Reads and writes" : "Speed under the roof";
    memory.el.hidden = memory.controls.hidden = !isMemory;
    roof.el.hidden = isMemory;
    drawTimes();
    const asked = app.request("schedule.memory", { kernel: at.kernel, count: at.count });
    const touched = await asked.catch(asRemark);
    if (mine === turn) memory.show(touched);
  }

  async function open(kernel, count = Infinity) {
    const mine = ++turn;
    const found = await app.request("schedule.frames", { kernel });
    if (mine !== turn) return;
    if (kernel !== at.kernel) undos = [];
    frames = found;
    Object.assign(at, { kernel, count: Math.min(count, frames.length - 1), changing: false });
    undo.disabled = !undos.length;
    const label = ({ id, name, by_hand }) => [String(id), `${name}${by_hand ? " (by hand)" : ""}`];
    const pick = (id) => app.attempt(() => open(Number(id)));
    const hadFocus = kernels.contains(document.activeElement);
    put(kernels, menu(program.kernels.map(label), String(kernel), pick, "Kernel"));
    if (hadFocus) kernels.firstChild.focus({ preventScroll: true });
    put(refused, program.refusal && refusalCard(program.refusal, dismiss));
    await draw();
    if (times.isOn || !app.live) await times.measure(kernel, texts(), at.count);
  }

  async function refresh() {
    const [count, isOwn] = [landing ?? Infinity, landing !== null];
    landing = null;
    times.interrupt();
    if (!isOwn) {
      times.forget();
      undos = [];
    }
    program = await app.request("schedule.kernels", {}).catch((error) => ({ kernels: [], ...asRemark(error) }));
    bench.hidden = tools.hidden = status.hidden = !program.kernels.length;
    remark.hidden = !bench.hidden;
    if (bench.hidden) return put(remark, note(program.remark));
    const stays = program.kernels.some(({ id }) => id === at.kernel);
    await open(stays ? at.kernel : program.first, stays ? count : Infinity);
  }

  return { refresh, key: (event) => !bench.hidden && moves.key(event), hide: memory.stop };
}
