// One step of a walk in words, as a formula, and as numbers.

import { h, prose } from "../dom.js";
import { wrappedCode } from "../quotes.js";
import { tile } from "./numbers.js";

const KINDS = {
  seed: "Seed",
  rule: "Local rule",
  unbroadcast: "Undo a broadcast",
  mask: "Mask",
  cast: "Cast",
  accumulate: "Accumulate",
  zero: "Zero",
  call: "Call",
  loop: "Loop",
  branch: "Branch",
  trip: "Trip",
  skip: "Summary",
  return: "Hand on",
  done: "Done",
};

const OPENINGS = {
  reverse: [
    "The forward pass has run",
    "Each node holds its value. Its adjoint, which says how much the result changes for each " +
      "unit of change in that value, is not known yet.",
    "The backward sweep starts at the result and visits the nodes in reverse order, so each " +
      "adjoint is complete before it is passed on.",
  ],
  forward: [
    "Values and tangents travel together",
    "A tangent says how fast a value changes as the inputs move along one direction.",
    "The sweep starts at the inputs and visits the nodes in the order of the program. It takes " +
      "one such sweep for each direction, where reverse mode takes one for each result.",
  ],
};

export function openingCard(mode) {
  const [title, ...paragraphs] = OPENINGS[mode];
  return [
    h("h4", {}, title),
    paragraphs.map((text) => h("p", {}, text)),
    h(
      "p.ae-hint",
      {},
      "Step with ",
      h("kbd", {}, "→"),
      " and ",
      h("kbd", {}, "←"),
      ", or press Play.",
    ),
  ];
}

function formula(step) {
  const [left, right] = step.formula;
  return h(
    "div.ae-formula",
    {},
    h("div.ae-equation", {}, h("b", {}, left), ` = ${right}`),
    step.numbers &&
      h(
        "div.ae-equation.ae-numbers",
        {},
        h("span.ae-entry", {}, step.entry || "="),
        " ",
        step.numbers,
      ),
  );
}

/** `step` has the fields of its card too, whose numbers and texts are on `page`. */
export function stepCard(step, page, room, details) {
  const figure = ([name, number, role]) =>
    tile(name, page.shelf[number], role, { room, absent: "none" });
  const fold = (name, title, code) =>
    code &&
    h(
      "details",
      { open: details[name], ontoggle: (event) => (details[name] = event.target.open) },
      h("summary", {}, title),
      wrappedCode(code),
    );
  return [
    h("h4", {}, h(`span.ae-kind.ae-kind-${step.kind}`, {}, KINDS[step.kind]), prose(step.title)),
    step.line && h("code.ae-item.ae-forward-line", { subjects: step.subjects }, step.line),
    step.text && h("p", {}, prose(step.text)),
    step.formula && formula(step),
    step.tiles.length > 0 && h("div.ae-tiles", {}, step.tiles.map(figure)),
    step.tape && h("p.ae-tape", {}, prose(step.tape)),
    fold("loops", "The gradient's kernels, as loops", page.texts[step.loops]),
    fold("source", "The rule as it is written", page.texts[step.source]),
  ];
}
