// The rows of the ladder: a statement, its value, its derivative, and how that is passed on.

import { highlight } from "../code.js";
import { button, h, menu, plural } from "../dom.js";
import { equation } from "./equations.js";
import { glyph, shapeOf } from "./numbers.js";

const MOST_RESULTS = 3;
const OPENS = { helper: "its statements", call: "the call", loop: "the loop", run: "the layers" };
const SIDES = { then: "true on this run", else: "false on this run" };
const HINTS = {
  waiting: "Not reached yet",
  partial: "The sum so far: more contributions will come",
  none: "No derivative: it is a constant or an integer, or the result does not depend on it",
};

/** `look` says how much room there is; `act` holds what the controls do. */
export function drawRows(state, look, cards, act) {
  const { step } = state;
  const receivers = step ? state.changes() : new Map();
  const around = new Set(state.chain(step?.row));

  function wells(slot) {
    const { status, total } = state.derivative(slot);
    const closer = (event, role, number) => {
      event.stopPropagation(); // It is no choice of the row.
      act.closeUp(role === "value" ? slot.name : slot.derivative, role, number);
    };
    const well = (role, number, attrs, ...more) =>
      h(
        `span.ae-well.ae-${role}`,
        { onclick: state.shelf[number]?.grid && ((event) => closer(event, role, number)), ...attrs },
        number == null ? { waiting: "?" }[status] : glyph(state.shelf[number], ...look.glyph),
        more,
      );
    const tape = slot.saved && h("span.ae-saved", { title: "Saved on the tape for the backward sweep" }, "●");
    return [
      well("value", slot.value, { "data-name": slot.name }, tape),
      well("derivative", total, {
        "data-name": slot.name,
        "data-state": status,
        class: receivers.has(slot) && "ae-receiving",
        title: HINTS[status] ?? `The ${state.noun} of ${slot.name}`,
      }),
    ];
  }

  const shape = (slot) =>
    h("span.ae-shape", {}, shapeOf(state.shelf[slot.value]).split(/(?=×)/).map((x) => [x, h("wbr")]));

  /** The most telling first: those that the step changes, then those with a derivative. */
  function some(slots, most) {
    const rank = (slot) => (receivers.has(slot) ? 0 : slot.history.length ? 1 : 2);
    const kept = new Set(slots.toSorted((a, b) => rank(a) - rank(b)).slice(0, most));
    return slots.filter((slot) => kept.has(slot));
  }

  function inputs(row, slots) {
    const chip = (slot) =>
      h(
        "span.ae-input",
        { subjects: slot.subjects },
        h("span.ae-label", {}, h("span.ae-name", {}, slot.name), shape(slot)),
        wells(slot),
      );
    const shown = look.unfolded.has(row.key) ? slots : some(slots, look.inputs);
    const more = slots.length - shown.length;
    return h(
      "div.ae-inputs-row",
      {},
      h("span.ae-caption", {}, row.code),
      shown.map(chip),
      more > 0 && button(`and ${more} more`, () => act.unfold(row.key), { class: "ae-more" }),
    );
  }

  function picker(row) {
    const options = row.pages.map((page, k) => [String(k), page.title]);
    const turn = (value) => act.turn(row, Number(value));
    if (options.length > 1) return menu(options, String(state.shownPage(row)), turn, "Go to");
    return h("span.ae-caption", {}, SIDES[options[0][1]] ?? options[0][1]);
  }

  /** Each iteration of an unrolled loop has formulas of its own, with its own indices. */
  function lead(loop) {
    if (!loop.pages[0]?.title) return "in the last iteration, for one:";
    return state.mode === "reverse" ? "in each iteration, the last one first:" : "in each iteration:";
  }

  function equations(row) {
    if (state.isOpen(row)) return picker(row);
    const own = row.pages.length ? [] : row.moves.filter((move) => cards(move)?.formula);
    const now = (move) => move === step?.moves[0] && "ae-this-rule";
    const lines = [
      ...row.formulas.map((formula) => equation(formula, look.typeset)),
      ...own.map((move) => equation(cards(move).formula, look.typeset, now(move))),
    ];
    if (row.repeats && lines.length) lines.unshift(h("span.ae-caption", {}, lead(row)));
    if (lines.length <= look.lines || look.unfolded.has(row.key) || around.has(row)) return lines;
    const more = `and ${plural(lines.length - look.lines + 1, "more line")}`;
    const rest = button(more, () => act.unfold(row.key), { class: "ae-more" });
    return [lines.slice(0, look.lines - 1), rest];
  }

  /** Where a mask changed a derivative on this run, the row says so. */
  function masks(row) {
    const reasons = state.isOpen(row) ? [] : [...row.masks];
    return reasons.length > 0 && h("span.ae-masked", { title: reasons.join(" ") }, "masked");
  }

  function opener(row) {
    if (!row.pages.length && !row.link) return h("span.ae-opener-gap");
    const isOpen = state.isOpen(row);
    const label = isOpen ? "Fold" : `Open ${OPENS[row.kind] ?? "its operations"}`;
    const attrs = { class: "ae-twisty", title: label, "aria-label": label, "aria-expanded": isOpen };
    return button(row.link ? "↳" : isOpen ? "▾" : "▸", () => act.toggle(row), attrs);
  }

  function statement(row, slots, depth) {
    // The rows of an open statement end with its value, and a recursion's are on each page.
    const isHeading = state.isOpen(row) && (!row.pages[0].title || row.kind === "call");
    if (isHeading) slots = [];
    const shown = look.unfolded.has(row.key) ? slots : some(slots, MOST_RESULTS);
    const more = slots.length - shown.length;
    const result = (slot) =>
      h(
        "div.ae-output",
        {},
        h("span.ae-label", {}, slots.length > 1 && h("span.ae-name", {}, slot.name), shape(slot)),
        wells(slot),
      );
    const ahead = step && row.first !== null && row.first >= state.made;
    return [
      h(
        "div.ae-forward-side",
        { style: `padding-left: ${Math.min(depth, 6) * 12}px` },
        opener(row),
        h("code", {}, row.kind === "effect" ? row.code : highlight(row.code), row.tag && h("span.ae-where", {}, row.tag)),
        h(
          "div.ae-outputs",
          {},
          shown.map(result),
          more > 0 && button(`and ${more} more`, () => act.unfold(row.key), { class: "ae-more" }),
        ),
      ),
      h(`div.ae-derived-side.${ahead ? "ae-ahead" : ""}`, {}, equations(row), masks(row)),
    ];
  }

  function one(row, depth) {
    const slots = row.slots.map((index) => state.slots[index]);
    const isInputs = row.kind === "inputs";
    const el = h(
      `article.ae-node.ae-walk-row.ae-is-${row.kind}.${row === step?.row ? "ae-current" : ""}`,
      { "data-row": row.index, subjects: isInputs ? null : row.subjects, tabindex: -1 },
      isInputs ? inputs(row, slots) : statement(row, slots, depth),
    );
    if (!state.isOpen(row)) return el;
    const inner = list(row.pages[state.shownPage(row)].rows, depth + 1, `${row.key} rows`);
    return h("div.ae-opened", {}, el, inner);
  }

  /** A list that is too long keeps its ends and the current step, and folds the rest. */
  function list(rows, depth, key) {
    const half = look.unfolded.has(key) ? Infinity : look.rows / 2;
    const here = rows.findIndex((row) => around.has(row));
    const isKept = (i) =>
      i <= half || i >= rows.length - half || (here >= 0 && Math.abs(i - here) <= 1);
    const drawn = [];
    for (let i = 0, end = 1; i < rows.length; i = end++) {
      while (!isKept(i) && !isKept(end)) end++;
      const fold = () => button(`⋮ ${end - i} more statements`, () => act.unfold(key));
      drawn.push(end - i > 1 ? h("div.ae-fold", {}, fold()) : one(rows[i], depth));
    }
    return drawn;
  }

  return list(state.top, 0, "rows");
}
