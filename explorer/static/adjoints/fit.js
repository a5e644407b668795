// How much of the ladder is shown when it opens: as much as is wholly in sight.

// The size of a picture; whether the card keeps its room; the forward column's percentage of the
// width; and at most how many formulas to a row, rows to a list, and inputs.
export const ROOMY = { glyph: [40, 34], card: true, split: 54, lines: 12, rows: 24, inputs: 12 };
const LARGE = { ...ROOMY, glyph: [56, 46] };
const COMPACT = { ...ROOMY, glyph: [36, 22] };
const TIGHT = { ...COMPACT, card: false, inputs: 8 };
const SETTINGS = [
  LARGE,
  ROOMY,
  COMPACT,
  { ...ROOMY, card: false },
  TIGHT,
  ...[9, 7, 6, 5, 4, 3].map((lines) => ({ ...TIGHT, lines })),
  ...[18, 14, 12, 10, 8, 6, 4, 2].map((rows) => ({ ...TIGHT, lines: 3, rows, inputs: 4 })),
];
const SPLITS = [54, 58, 62, 48];
const MOST_TRIES = 12;

/** Sets `look`, and opens the rows that hold statements while there is room. `draw` gives the
 * pixels that are to spare. */
export function fit(state, look, draw) {
  const spare = (setting) => draw(Object.assign(look, setting));
  const waiting = [...state.top];
  state.open.clear();
  for (let tries = 0; waiting.length && tries < MOST_TRIES; ) {
    const row = waiting.shift();
    if (!row.opensFirst || state.isOpen(row)) continue;
    tries += 1;
    state.open.add(row.key);
    if (spare(TIGHT) >= 0) waiting.push(...row.pages[state.shownPage(row)].rows);
    else state.open.delete(row.key);
  }
  state.regroup(0);
  const spares = SPLITS.map((split) => spare({ ...TIGHT, split }));
  const split = SPLITS[spares.indexOf(Math.max(...spares))];
  SETTINGS.some((setting) => spare({ ...setting, split }) >= 0);
}
