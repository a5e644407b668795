// The Passes view: choose a pass, see the program before and after it, and step through it.

import { painter } from "../cost/paint.js";
import { choice, download, h, menu, note, plural, put } from "../dom.js";
import { loweringForm } from "../run/lowering.js";
import { stepper } from "../stepper.js";
import { rewriteCard, stageCard } from "./card.js";
import { ladderForm, listingForm } from "./forms.js";
import { llvmForm } from "./llvm.js";
import { LLVM, passStrip } from "./strip.js";

const COLOURS = Object.entries({ "": "Costs", flops: "FLOPs", bytes: "Bytes", seconds: "Time" });

export function mount(el, /** @type {App} */ app, banner) {
  const { host } = app;
  const at = { step: 0, form: "picture", inLLVM: false, measure: "" };
  let chips = null;
  let stages = 0;
  let data = null; // of the stage that is drawn
  let form = null;
  let paint = null; // a promise of the painter, once costs are asked for
  let turn = 0; // An answer that arrives after a later question was asked is dropped.

  const change = (settings) => {
    Object.assign(at, settings);
    return app.attempt(draw);
  };
  const forms = { ladder: ladderForm(app), lowering: loweringForm(app), listing: listingForm(app) };
  const llvm = llvmForm(app);
  const strip = passStrip(app, open);
  const colours = menu(COLOURS, at.measure, colour, "Colour by cost");
  const steps = stepper({
    noun: "rewrite",
    onstep: (step) => change({ step }),
    start: (count) => (count ? `all ${plural(count, "rewrite")}` : "no rewrites"),
  });
  const labels = { picture: "Picture", listing: "Listing" };
  const chooser = choice(labels, at.form, (chosen) => change({ form: chosen }), "Form");
  const kinds = app.live ? ["svg", "png", "pdf", "dot"] : ["svg", "dot"];
  const saver = menu([["", "Save"], ...kinds.map((x) => [x, x.toUpperCase()])], "", save, "Save as");
  const verdict = h("span.ae-comparison");
  const card = h("div.ae-card");
  const room = h("div.ae-stage");
  const controls = h("div.ae-controls", {}, steps.el, verdict, colours, chooser, saver);
  if (app.live) controls.append(strip.opener);
  put(banner, strip.el);
  put(el, strip.notes, room, card, strip.settings, controls);

  function open(stage) {
    if (stage === LLVM || stage === host.get("stage")) change({ inLLVM: stage === LLVM });
    else host.set("stage", stage);
  }

  function colour(measure) {
    paint = null;
    colours.firstChild.textContent = measure ? "None" : "Costs";
    change({ measure, step: 0 });
  }

  async function measure() {
    const answers = [app.request("run.costs", {}), app.request("run.kernels", {})];
    const [costs, { kernels }] = await Promise.all(answers);
    return at.measure ? painter(costs, kernels, at.measure) : null;
  }

  function formOf({ picture, lowering }) {
    if (at.form === "listing" || !(picture || lowering)) return forms.listing;
    return picture ? forms.ladder : forms.lowering;
  }

  const pageOf = (stage, { page }, step) =>
    app.request("passes.steps", { stage, page: Math.floor((step - 1) / page) });

  async function draw() {
    const mine = ++turn;
    chips ??= await app.request("passes.strip", { wait: false });
    stages = chips.chips.filter((chip) => chip.stage !== undefined).length;
    const stage = Math.min(host.get("stage"), stages - 1);
    at.inLLVM &&= chips.llvm;
    strip.show(chips, at.inLLVM ? LLVM : stage);
    card.hidden = controls.hidden = at.inLLVM;
    if (at.inLLVM) {
      if (form !== llvm) put(room, (form = llvm).els);
      [data, strip.settings.hidden] = [null, true];
      app.point([]);
      return llvm.show();
    }
    const next = await app.request("passes.stage", { stage });
    const step = Math.min(at.step, next.rewrites);
    const page = step > 0 && (await pageOf(stage, next, step));
    const mayPaint = chips.llvm && formOf(next) === forms.ladder;
    const painting = mayPaint && at.measure ? await (paint ??= app.attempt(measure)) : null;
    if (mine !== turn) return;

    const rewrite = page ? page.steps[(step - 1) % next.page] : null;
    const isNew = next !== data;
    [data, at.step] = [next, step];
    steps.el.hidden = stage === 0;
    colours.hidden = !mayPaint;
    saver.hidden = !data.picture;
    steps.set(step, data.rewrites);
    const jump = (first) => change({ step: first });
    put(card, rewrite ? rewriteCard(rewrite, page.codes[rewrite.code]) : stageCard(data, !stage, jump));
    card.classList.toggle("ae-of-rewrite", Boolean(rewrite));
    if (form !== formOf(data)) put(room, (form = formOf(data)).els);
    await form.show({ stage, data, step, rewrite, painter: painting });
    app.point(rewrite?.subjects ?? []);
    if (isNew) app.attempt(() => showVerdict(stage));
    if (data.pending) {
      const picture = await app.request("passes.statements");
      if (next.pending) Object.assign(next, { picture, pending: false });
      if (mine !== turn) return;
      await form.show({ stage, data, step, rewrite, painter: painting });
    }
    // The next steps are fetched ahead, so that stepping never waits for the kernel.
    if (data.rewrites) pageOf(stage, data, Math.min(step + 10, data.rewrites)).catch(() => {});
  }

  async function showVerdict(stage) {
    const asked = data;
    if (data.failure !== null) return put(verdict, note("the function does not compile", "bad"));
    put(verdict, h("small", {}, "running the example…"));
    const { kind, text, detail, raises } = await app
      .request("passes.verdict", { stage })
      .catch((error) => ({ kind: "warn", text: "not compared", detail: error.message }));
    const picture = raises && (await app.request("passes.failure", { stage }));
    if (asked !== data) return;
    put(verdict, note(text.replace(/, up to rounding.*/, ", to rounding"), kind));
    verdict.title = detail ?? `On the example input: ${text}`;
    if (at.step) return;
    if (picture) {
      Object.assign(data, { picture, pending: false });
      return form.show({ stage, data, step: 0 });
    }
    // An error that quotes its line goes first, and is set so that its carets line up.
    if (detail) card.firstChild.prepend(note(detail, detail.includes("\n") ? "bad" : kind));
  }

  function save(kind) {
    saver.value = "";
    app.attempt(async () => {
      const file = await app.request("passes.file", { stage: host.get("stage"), suffix: `.${kind}` });
      const bytes = Uint8Array.from(atob(file), (character) => character.charCodeAt(0));
      download(`${host.state.name}.${kind}`, "application/octet-stream", bytes);
    });
  }

  function key(event) {
    const move = { "[": -1, "]": 1, PageUp: -1, PageDown: 1 }[event.key];
    if (!move) return (at.inLLVM ? llvm : steps).key(event);
    const next = Math.max(host.get("stage") + move, 0);
    if (!at.inLLVM) open(next < stages ? next : chips?.llvm ? LLVM : stages - 1);
    else if (!llvm.move(move) && move < 0) open(stages - 1);
    return true;
  }

  host.on("stage", () => change({ step: 0, inLLVM: false }));
  const isPartial = () => chips && !chips.whole;
  async function refresh() {
    chips = paint = null;
    await draw();
    if (!isPartial()) return;
    chips = await app.request("passes.strip", { wait: true });
    if (chips.failure) await draw();
    else strip.show(chips);
  }

  return { refresh, show: draw, key };
}
