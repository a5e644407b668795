// The Passes view: choose a pass, see the program before and after it, and step through it.

import { choice, download, h, menu, note, plural, put } from "../dom.js";
import { loweringForm } from "../run/lowering.js";
import { stepper } from "../stepper.js";
import { rewriteCard, stageCard } from "./card.js";
import { ladderForm, listingForm } from "./forms.js";
import { passStrip } from "./strip.js";

export function mount(el, /** @type {App} */ app, banner) {
  const { host } = app;
  const at = { step: 0, form: "picture" };
  let chips = null;
  let stages = 0;
  let data = null; // of the stage that is drawn
  let form = null;
  let turn = 0; // An answer that arrives after a later question was asked is dropped.

  const change = (settings) => {
    Object.assign(at, settings);
    return app.attempt(draw);
  };
  const forms = { ladder: ladderForm(app), lowering: loweringForm(app), listing: listingForm(app) };
  const strip = passStrip(app, (stage) => host.set("stage", stage));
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
  put(banner, strip.el);
  put(
    el,
    strip.notes,
    room,
    card,
    strip.settings,
    h("div.ae-controls", {}, steps.el, verdict, chooser, saver, app.live && strip.opener),
  );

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
    strip.show(chips, stage);
    const next = await app.request("passes.stage", { stage });
    const step = Math.min(at.step, next.rewrites);
    const page = step > 0 && (await pageOf(stage, next, step));
    if (mine !== turn) return;

    const rewrite = page ? page.steps[(step - 1) % next.page] : null;
    const isNew = next !== data;
    [data, at.step] = [next, step];
    steps.el.hidden = stage === 0;
    saver.hidden = !data.picture;
    steps.set(step, data.rewrites);
    const jump = (first) => change({ step: first });
    put(card, rewrite ? rewriteCard(rewrite, page.codes[rewrite.code]) : stageCard(data, !stage, jump));
    card.classList.toggle("ae-of-rewrite", Boolean(rewrite));
    if (form !== formOf(data)) put(room, (form = formOf(data)).els);
    await form.show({ stage, data, step, rewrite });
    app.point(rewrite?.subjects ?? []);
    if (isNew) app.attempt(() => showVerdict(stage));
    if (data.pending) {
      const picture = await app.request("passes.statements");
      if (next.pending) Object.assign(next, { picture, pending: false });
      if (mine !== turn) return;
      await form.show({ stage, data, step, rewrite });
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
    if (!move) return steps.key(event);
    host.set("stage", Math.min(Math.max(host.get("stage") + move, 0), stages - 1));
    return true;
  }

  host.on("stage", () => change({ step: 0 }));
  const isPartial = () => chips && !chips.whole;
  async function refresh() {
    chips = null;
    await draw();
    if (!isPartial()) return;
    chips = await app.request("passes.strip", { wait: true });
    await draw();
  }

  return { refresh, show: draw, key };
}
