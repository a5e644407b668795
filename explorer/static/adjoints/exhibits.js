// The numbers on a card: groups of tiles, drawn as large as lets them all be seen.

import { button, h } from "../dom.js";
import { tile } from "./numbers.js";

const MOST_TERMS = 3; // of a sum that is shown term by term
const LARGE = [136, 84];
const MEDIUM = [104, 68];
const SMALL = [84, 52];

/** The size of a picture, how many tiles a group may have, and whether a sum shows its terms,
 * from the most generous down. */
export const ROOMS = [
  ...[LARGE, MEDIUM, SMALL].map((size) => ({ size, most: 24, terms: true })),
  ...[LARGE, MEDIUM].map((size) => ({ size, most: 24 })),
  ...[24, 16, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1].map((most) => ({ size: SMALL, most })),
];

/** Each of `value`, `derivative`, `sum` and `other` gives a function from a size to a tile. */
export function exhibits(state, act, room) {
  const other = (name, number, role, page) => (size) =>
    tile(name, (page ?? state).shelf[number], role, size, () => act.closeUp(name, role, number, page));

  const value = (slot) => other(slot.name, slot.value, "value");

  function derivative(slot) {
    const { status, total } = state.derivative(slot);
    return other(slot.derivative + (status === "partial" ? " so far" : ""), total, "derivative");
  }

  /** Where a value has several readers, the sum is spelled out. */
  function sum(slot, moves) {
    const before = state.derivative(slot, state.step.moves[0].index).total;
    const known = moves.filter((move) => move.sets.length === 1 && move.contribution !== null);
    const terms = [
      ...(before === undefined ? [] : [other("before", before, "derivative")]),
      ...known.map((move) => other(`via ${move.through}`, move.contribution, "derivative")),
    ];
    const isWhole = known.length === moves.length && terms.length <= MOST_TERMS;
    if (terms.length < 2 || !isWhole || !room.terms) return derivative(slot);
    return (size) => {
      const signed = (term, i) => [term(size), h("span.ae-operator", {}, terms[i + 1] ? "+" : "=")];
      return h("div.ae-sum", {}, terms.map(signed), derivative(slot)(size));
    };
  }

  function group(title, items) {
    const drawn = (some, size) => h("div.ae-exhibits", {}, some.map((item) => item(size)));
    const more = items.length - room.most;
    const all = () => act.cover(title, drawn(items, LARGE));
    const rest = more > 0 && [" ", button(`and ${more} more`, all, { class: "ae-more" })];
    const head = (title || rest) && h("div.ae-caption", {}, title, rest);
    const shown = drawn(items.slice(0, room.most), room.size);
    return items.length > 0 && h("div.ae-exhibit-group", {}, head || null, shown);
  }

  return { value, derivative, sum, other, group };
}
