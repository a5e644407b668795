// One step of a walk in words and in numbers: a whole statement, or a single rule.

import { button, h, prose } from "../dom.js";
import { quotation, wrappedCode } from "../quotes.js";
import { equation, sentence } from "./equations.js";

const MOST_NAMED = 4;
const OVERVIEWS = {
  reverse:
    "The program runs down the left. The backward sweep comes up the right: each row takes the " +
    "adjoint (gradient) of its value and passes it on to the values that it read.",
  forward:
    "Values and tangents travel down together: each row computes its tangent from those of the " +
    "values that it reads. It takes one such sweep for each direction in which the inputs move.",
};
const STEP_DOWN = " to walk it, and Into for a step's single rules.";
const ENDS = { reverse: "The gradient: the adjoints of the inputs", forward: "The result's tangent" };

const evidence = (...groups) => h("div.ae-evidence", {}, groups);

function listed(slots) {
  const names = slots.slice(0, MOST_NAMED).map((slot) => `\`${slot.name}\``);
  if (slots.length > MOST_NAMED) names.push(`${slots.length - MOST_NAMED} more`);
  return new Intl.ListFormat("en-GB").format(names);
}

/** `show` makes the tiles and their groups: see exhibits.js. */
export function overviewCard(state, show) {
  const tape = state.slots.some((slot) => slot.saved) && " ● marks a value saved on the tape.";
  return [
    h("p", {}, OVERVIEWS[state.mode], tape, " Press ", h("kbd", {}, "▶"), STEP_DOWN),
    evidence(show.group(ENDS[state.mode], state.reached(state.ends).map(show.derivative))),
  ];
}

export function statementCard(state, show) {
  const { row, moves } = state.step;
  const changes = state.changes();
  const own = state.reached(row.slots);
  const needs = row.needs.map((number) => state.slots[number]);
  const masks = new Set(moves.filter((move) => move.mask).map((move) => `Masked: ${move.mask}`));
  // A statement such as `h = tanh(h)` knows two values by one name.
  const aged = (slot) => (own.some((x) => x !== slot && x.name === slot.name) ? slot.old : slot);
  const isReverse = state.mode === "reverse";
  const given = isReverse ? own : state.reached(row.reads).map(aged);
  const changed = [...changes.keys()].map(aged);
  const again = changed.filter((x) => "total" in state.derivative(x, moves[0].index));
  const unfinished = changed.filter((x) => state.derivative(x).status === "partial");
  const source = listed(given) || (isReverse ? "its result" : "what it reads");
  const backward = [
    changed.length
      ? `The chain rule passes the adjoint of ${source} on to ${listed(changed)}.`
      : `The adjoint of ${source} goes into the call.`,
    again.length > 0 && `It is added to what other uses gave ${listed(again)}.`,
    unfinished.length > 0 && `More will come for ${listed(unfinished)}.`,
  ];
  const forward = [`The chain rule carries the tangent of ${source} on to ${listed(own) || "the call"}.`];
  const sums = [...changes].map(([slot, steps]) => show.sum(aged(slot), steps));
  return [
    h("p", {}, sentence([...(isReverse ? backward : forward), ...masks].filter(Boolean).join(" "))),
    evidence(
      show.group("Comes in", given.map(show.derivative)),
      show.group("Goes out", isReverse ? sums : own.map(show.derivative)),
      show.group("Values that it needs", needs.map(aged).map(show.value)),
    ),
  ];
}

/** With a kernel, any iteration or call that the walk left out can be asked for. */
function picker({ path, binding, first, last }, onpin) {
  const range = { min: first + 1, max: last + 1, value: first + 1 };
  const input = h("input", { type: "number", ...range, "aria-label": "Iteration" });
  const go = () =>
    input.reportValidity() && input.value && onpin([...path, [binding, input.value - 1]]);
  return h("div.ae-picker", {}, last > first && ["Iteration", input], button("Walk it", go));
}

/** `card` is that of the step's one move, and its numbers and texts are on `page`. */
export function moveCard(state, show, card, page, act) {
  const figures = (tiles) => tiles.map((tile) => show.other(...tile, page));
  const [loops, source] = [page.texts[card.loops], page.texts[card.source]];
  const reader = (title, code) => code && button(title, () => act.cover(title, wrappedCode(code)));
  const entry = h("span.ae-caption", {}, card.entry || "=");
  const working = h(
    "div.ae-working",
    {},
    card.formula && equation(card.formula),
    card.numbers && h("div.ae-equation", {}, entry, " ", card.numbers),
    loops && wrappedCode(loops),
  );
  const changed = [...state.changes().keys()];
  const held = changed.length ? changed : state.reached(state.step.row?.slots ?? []);
  const news = (card.kind === "done" ? state.reached(state.ends) : held).map(show.derivative);
  const absent = h("p", {}, "In a notebook, the walk can go there.");
  return [
    h("p", {}, h("b", {}, sentence(card.title), ". "), sentence(card.text)),
    evidence(
      h(
        "div.ae-reasoning",
        {},
        working.textContent && working,
        card.leftOut && (act.pin ? picker(card.leftOut, act.pin) : absent),
        reader("The rule as it is written", source) || null,
        reader("Enlarge the loops", loops) || null,
      ),
      show.group("", figures(card.tiles)) || show.group(`The ${state.noun}s now`, news),
      show.group("From the tape", figures(card.saved)),
    ),
  ];
}

export function troubleNote(trouble) {
  const arithmetic = trouble.arithmetic && [" Here ", h("code", {}, trouble.arithmetic), "."];
  const words = [h("b", {}, prose(trouble.headline)), " ", prose(trouble.explanation), arithmetic];
  return h("div.ae-why", {}, h("p", {}, words), quotation(trouble));
}
