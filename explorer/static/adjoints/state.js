// Where a walk stands. The kernel sends a tree of rows, and the sweep as a flat list of moves, each
// of which belongs to a row and sets some derivatives (see ladder.py).
//
// What is open decides what a step is: all the moves under a closed row are one step, and any other
// move is a step of its own. An open row shows one of its pages: an iteration, a layer or a call.

export class WalkState {
  // From the kernel, among others.
  mode;
  rows;
  slots;
  moves;

  /** `open` holds keys, which the copies of a row in other iterations and other walks share. */
  constructor(walk, open) {
    Object.assign(this, walk);
    this.walk = walk;
    this.open = open;
    this.shown = new Map();
    this.position = 0;
    const { rows, slots, moves } = walk;
    this.top = [];
    rows.forEach((row, index) => {
      Object.assign(row, { index, moves: [], masks: new Set() });
      for (const page of row.pages) {
        Object.assign(page, { rows: [], first: page.moves[0] ?? null, last: page.moves[1] });
      }
    });
    for (const row of rows) (this.pageOf(row)?.rows ?? this.top).push(row);
    for (const slot of slots) {
      slot.history = [];
      const name = `${slot.name}_old`;
      slot.old = { ...slot, name, derivative: `${name}_${this.noun}` };
    }
    moves.forEach((move, index) => {
      move.index = index;
      rows[move.row]?.moves.push(move);
      if (move.mask) for (const row of this.chain(rows[move.row])) row.masks.add(move.mask);
      for (const [slot, total] of move.sets) slots[slot].history.push([index, total]);
    });
    this.regroup(0);
  }

  get noun() {
    return this.mode === "reverse" ? "adjoint" : "tangent";
  }

  pageOf(row) {
    return this.rows[row.parent]?.pages[row.page];
  }

  /** The rows from the outermost down to this one. */
  chain(row) {
    return row ? [...this.chain(this.rows[row.parent]), row] : [];
  }

  isOpen(row) {
    return row.pages.length > 0 && this.open.has(row.key);
  }

  /** The row that stands for this one: itself, or the closed row that hides it. */
  standIn(row) {
    return this.chain(row).find((outer) => !this.isOpen(outer)) ?? row;
  }

  /** Makes the steps anew, and stands on the one that holds move number `made`, from 1. */
  regroup(made) {
    this.steps = [];
    for (const move of this.moves) {
      const row = this.standIn(this.rows[move.row]);
      const whole = Boolean(row?.pages.length) && !this.isOpen(row);
      const last = this.steps.at(-1);
      if (whole && last?.row === row) last.moves.push(move);
      else this.steps.push({ row, whole, moves: [move] });
    }
    this.goToMove(made - 1);
  }

  /** Position 0 is the overview, which shows the sweep complete. */
  go(position) {
    this.position = Math.min(position, this.steps.length);
    if (!this.step) return;
    const { row, page } = this.step.moves[0];
    for (const inner of this.chain(this.rows[row])) this.shown.set(inner.parent, inner.page);
    if (page !== null) this.shown.set(row, page);
  }

  goToMove(index) {
    this.go(index < 0 ? 0 : this.steps.findLastIndex((step) => step.moves[0].index <= index) + 1);
  }

  get step() {
    return this.steps[this.position - 1];
  }

  /** How many moves are made. */
  get made() {
    return this.step ? this.step.moves.at(-1).index + 1 : this.moves.length;
  }

  /** Opens or closes rows, and keeps the walk at the first move of its step. */
  setOpen(rows, isOpen, move = this.step?.moves[0].index ?? -1) {
    for (const row of rows) this.open[isOpen ? "add" : "delete"](row.key);
    this.regroup(move + 1);
  }

  /** Opens whatever hides this move, and stands on it. */
  reveal(index) {
    this.setOpen(this.chain(this.rows[this.moves[index].row]), true, index);
  }

  /** Until the walk or the user turns it, the page that the sweep comes to first. */
  shownPage(row) {
    const starts = row.pages.map((page) => page.first ?? Infinity);
    return this.shown.get(row.index) ?? starts.indexOf(Math.min(...starts));
  }

  /** A slot's derivative after that many moves, and whether it is "final", "partial", "waiting"
   * or, if it never gets one, "none". */
  derivative({ history }, made = this.made) {
    const last = history.findLastIndex(([index]) => index < made);
    if (last < 0) return { status: history.length ? "waiting" : "none" };
    return { status: last < history.length - 1 ? "partial" : "final", total: history[last][1] };
  }

  /** Of the slots with these numbers, those that have a derivative by now. */
  reached(numbers) {
    return numbers.map((number) => this.slots[number]).filter((x) => "total" in this.derivative(x));
  }

  /** What the current step does to derivatives outside its row: slot → the moves that set it. */
  changes() {
    const { row, whole, moves } = this.step;
    const found = new Map();
    for (const move of moves) {
      for (const slot of move.sets.map(([index]) => this.slots[index])) {
        if (whole && this.chain(this.rows[slot.row]).includes(row)) continue;
        found.set(slot, [...(found.get(slot) ?? []), move]);
      }
    }
    return found;
  }
}
