// The walk: a stepper, the graph, and the card of the current step. It needs no kernel to step.

import { button, failure, h, put } from "../dom.js";
import { stepper } from "../stepper.js";
import { Board, boardKey } from "./board.js";
import { openingCard, stepCard } from "./card.js";
import { WalkState } from "./state.js";

const MOST_CRUMBS = 4;

export function walkPane(app, onpin) {
  let state = null;
  let params = null; // what the walk was asked for with
  let position = 0;
  let turn = 0; // A card that arrives after a later step was taken is dropped.
  let behind = true; // whether the selection changed while the walk was out of sight
  const details = { loops: true, source: false };
  const steps = stepper({ play: true, onstep: (i) => app.attempt(() => show(i)) });
  const board = new Board(app, (_, binding) => {
    const { frames, steps: all } = state.walk;
    const inside = (step) => frames[step.frame].binding === binding;
    const ahead = all.findIndex((step, i) => i >= position && inside(step));
    // A kernel has no graph to enter, but its step shows its loops.
    const others = [all.findIndex(inside), all.findIndex((step) => step.binding === binding)];
    const found = [ahead, ...others].find((i) => i >= 0);
    if (found !== undefined) jump(found + 1);
  });
  const card = h("div.ae-step-card", { "aria-live": "polite" });
  const crumbs = h("nav.ae-crumbs", { "aria-label": "Calls and trips" });
  const key = h("div");
  const over = button("Over", () => jump(state.over(position)), {
    title: "Step over this call, loop or trip (n)",
  });
  const out = button("Out", () => jump(state.out(position)), {
    title: "Step out of this call or trip (u)",
  });
  board.graph.tools.before(crumbs);
  const el = h(
    "div.ae-walk",
    {},
    h("div.ae-walk-controls", {}, steps.el, over, out),
    h("div.ae-walk-panes", {}, h("div.ae-board", {}, board.el, key), card),
  );

  function showCrumbs(step) {
    const chain = state.chain(step?.frame ?? 0);
    const crumb = (frame) =>
      frame === null
        ? h("span", {}, "…")
        : button(state.walk.frames[frame].title, () => jump(frame ? state.opens[frame] : 0));
    const shown = chain.length > MOST_CRUMBS ? [chain[0], null, ...chain.slice(-2)] : chain;
    put(
      crumbs,
      shown.map((frame, i) => [i > 0 && "›", crumb(frame)]),
    );
  }

  /** With a kernel, any trip that the walk left out can be asked for. */
  function tripPicker({ path, binding, first, last }) {
    const input = h("input", {
      type: "number",
      min: first + 1,
      max: last + 1,
      value: first + 1,
      "aria-label": "Trip",
    });
    const go = () =>
      input.reportValidity() && input.value && onpin([...path, [binding, input.value - 1]]);
    return h("div.ae-picker", {}, "Trip", input, button("Walk it", go));
  }

  async function show(at) {
    const { walk } = state;
    position = Math.min(at, walk.steps.length);
    const step = walk.steps[position - 1];
    steps.set(position, walk.steps.length);
    over.setAttribute("aria-disabled", !step?.end);
    out.setAttribute("aria-disabled", !step?.frame);
    showCrumbs(step);
    app.point(step?.subjects ?? []);
    await Promise.all([showCard(step), board.show(state, position)]);
  }

  async function showCard(step) {
    const { walk } = state;
    const mine = ++turn;
    const index = Math.max(position - 1, 0);
    const number = Math.floor(index / walk.page);
    const content = await app.request("adjoints.page", { ...params, number }).then(
      (page) => {
        if (!step) return openingCard(walk.mode);
        const room = Math.max(Math.floor((card.clientWidth - 74) / 2), 110);
        const words = stepCard({ ...step, ...page.cards[index % walk.page] }, page, room, details);
        return [words, step.skipped && app.live && tripPicker(step.skipped)];
      },
      (error) => failure(error, () => jump(position)),
    );
    if (mine !== turn) return;
    put(card, content);
    card.scrollTop = 0;
  }

  function jump(at) {
    steps.stop();
    return app.attempt(() => show(at));
  }

  /** The position of a step that is about the selection, if possible in the current frame. */
  function selected() {
    const all = state.walk.steps;
    const chosen = (step) =>
      step && [...step.subjects, ...step.reaches].some((subject) => app.selection.has(subject));
    if (chosen(all[position - 1])) return position;
    const here = all[position - 1]?.frame ?? 0;
    const near = all.findIndex((step) => step.frame === here && chosen(step));
    return (near < 0 ? all.findIndex(chosen) : near) + 1 || position;
  }

  async function load(walk, at, asked) {
    steps.stop();
    params = asked;
    if (walk !== state?.walk) state = new WalkState(walk);
    over.hidden = out.hidden = walk.frames.length === 1;
    put(key, boardKey(walk.mode));
    const goal = at ?? (behind ? selected() : position);
    behind = false;
    await show(goal);
  }

  // Choosing a node or a line, in any view, moves the walk to the step that is about it.
  app.onSelect((origin) => {
    behind = !state || !el.offsetParent;
    if (!behind && !card.contains(origin) && selected() !== position) jump(selected());
  });

  function onKey(event) {
    const pressed = { n: over, u: out }[event.key];
    pressed?.click();
    return Boolean(pressed) || steps.key(event);
  }

  function hide() {
    steps.stop();
    app.point([]);
  }

  return { el, load, key: onKey, hide };
}
