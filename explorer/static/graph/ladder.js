// A ladder: one row for each statement, in two columns that stay level with each other.
//
// The kernel sends the whole tree of rows once. Opening, closing and fitting happen here: the
// ladder gives up detail, in the order of FITS, until all of it is in sight. The room that is left
// goes to the first rows; and if nothing fits, the last rows are folded into one.

import { barred, box } from "./boxes.js";
import { h, note, onResize, plural, put, s, scrollWithin } from "../dom.js";
import { Overview } from "./overview.js";
import { wires } from "./wires.js";

const ALL = Infinity;
const MOST = 32; // lines in a box, or rows, that are tried one by one
const TIGHT = { packed: true, fold: true };
/** @type {Record<string, any>[]} */
const FITS = [
  { detail: ALL, roomy: true, grand: true }, // only when the window is filled
  { detail: ALL, roomy: true },
  { detail: ALL },
  { detail: ALL, packed: true },
  { detail: ALL, ...TIGHT },
  { detail: 0, ...TIGHT },
  { detail: 0, ...TIGHT, depth: 2 },
  { detail: 0, ...TIGHT, depth: 1 },
];
const ALONE = { detail: ALL, packed: true, alone: true }; // a step, with no room for its context

/** Gives each line that was removed the height of the line that took its place, or the reverse. */
function alignLines(body) {
  const pairs = [...body.querySelectorAll(".ae-rung:has(.ae-compared-box)")].flatMap((rung) => {
    const lines = (cell) => [...cell.querySelectorAll(".ae-heading, .ae-row-line")];
    const right = lines(rung.lastChild);
    return lines(rung.firstChild).map((el, i) => [el, right[i] ?? el]);
  });
  const heights = pairs.map((pair) => Math.max(...pair.map((el) => el.offsetHeight)));
  pairs.forEach((pair, i) => pair.forEach((el) => (el.style.minHeight = `${heights[i]}px`)));
}

/** The largest number up to `most` that passes a test which all smaller ones pass, or else 0. */
function largest(most, passes) {
  let least = 0;
  while (least < most) {
    const middle = Math.ceil((least + most) / 2);
    if (passes(middle)) least = middle;
    else most = middle - 1;
  }
  return least;
}

export class Ladder {
  /** `inside(row)` gives a promise of what the two cells of an opened statement hold. */
  constructor(app, { label = "Statements", inside = undefined } = {}) {
    this.app = app;
    this.inside = inside;
    this.picture = null;
    this.fit = FITS[0];
    this.titles = h("div.ae-rung.ae-titles");
    this.body = h("div.ae-rungs");
    this.wires = s("svg.ae-wires", { "aria-hidden": true });
    this.sheet = h("div.ae-sheet", {}, this.body, this.wires);
    const attrs = { tabindex: 0, role: "group", "aria-label": label };
    this.viewport = h("div.ae-scroller", attrs, this.sheet);
    this.overview = new Overview(this.viewport);
    const main = h("div.ae-ladder-main", {}, this.viewport, this.overview.el);
    this.legend = h("div.ae-ladder-legend");
    this.warnings = h("div.ae-notes.ae-ladder-warnings");
    this.el = h("div.ae-ladder", {}, this.titles, main, this.warnings, this.legend);
    this.viewport.addEventListener("keydown", (event) => this.key(event));
    for (const name of ["pointerover", "focusin"]) {
      this.viewport.addEventListener(name, ({ target }) => {
        const here = target.closest(".ae-cell > .ae-node");
        for (const el of this.wires.children) el.classList.toggle("ae-touched", el.ends.includes(here));
      });
    }
    // It has no size until it is on the page, and has a new one when the window changes.
    onResize(main, app.signal, () => {
      if (this.picture && this.room !== `${main.offsetWidth} ${main.offsetHeight}`) this.settle();
    });
    app.onSelect((origin) => {
      if (!this.el.contains(origin)) this.reveal(".ae-node.ae-lit");
      this.overview.show();
    });
  }

  /**
   * `rows` and `titles` are the kernel's. `focus` lists the rows that must be open and in sight;
   * with `only`, the others are mere context; with `whole`, unchanged rows stay too.
   * `cells(row, detail, isOpen)` draws a row, and
   * `paint(el, picture)` adds to all of them before they are fitted.
   */
  show(picture) {
    if (picture.rows !== this.picture?.rows || picture.paint !== this.picture.paint) {
      this.kept = new Map(); // the rows that the user opened or closed
      this.contents = new Map();
      this.children = Map.groupBy(picture.rows, (row) => row.parent);
    }
    this.picture = picture;
    this.chosen = picture.only ? new Map() : this.kept;
    this.focus = new Set((picture.focus ?? []).flatMap((index) => this.ancestry(index)));
    this.el.dataset.columns = picture.titles.length;
    this.el.classList.toggle("ae-upward", Boolean(picture.upward));
    this.el.classList.toggle("ae-lowering", Boolean(picture.lowers));
    put(this.legend, barred((picture.legend ?? []).join(" ")));
    put(this.warnings, (picture.only ? [] : (picture.warnings ?? [])).map((text) => note(text, "warn")));
    const [left, right] = picture.titles.map((title) => {
      const [words, remark] = [title].flat();
      return h("div.ae-title", {}, words, remark && h("small", {}, barred(remark)));
    });
    put(this.titles, left, right && [h("span"), right]);
    this.settle();
  }

  rowOf(binding) {
    return this.picture.rows.find((row) => row.bindings?.includes(binding));
  }

  ancestry(index) {
    const found = [];
    for (let at = index; at >= 0; at = this.picture.rows[at].parent) found.push(at);
    return found;
  }

  settle() {
    const { viewport } = this;
    let tried = null; // Each try costs a layout, so the one that is there already stays.
    const fits = (fit) => {
      if (fit.grand && !this.el.closest(":popover-open")) return false;
      this.draw((tried = fit));
      return !viewport.clientHeight || this.body.offsetHeight <= viewport.clientHeight;
    };
    const best = this.chosen.size && !this.picture.only ? this.wholeFit : this.bestFit(fits);
    if (best !== tried) this.draw(best);
    if (!this.picture.only) this.wholeFit = this.fit;
    this.room = `${viewport.parentElement.offsetWidth} ${viewport.parentElement.offsetHeight}`;
    this.finish();
    this.reveal(".ae-rung.ae-focus");
  }

  bestFit(fits) {
    if (this.picture.only) return FITS.filter((x) => x.detail === ALL).find(fits) ?? ALONE;
    const found = FITS.find(fits);
    if (found?.detail === ALL) return found;
    const search = (fit, name) => ({
      ...fit,
      [name]: largest(MOST, (n) => fits({ ...fit, [name]: n })),
    });
    if (found) return search(search(found, "detail"), "rich");
    const cut = search(FITS.at(-1), "most");
    return { ...cut, most: Math.max(cut.most, 1) };
  }

  reveal(selector) {
    if (this.el.offsetParent) scrollWithin(this.viewport, this.body.querySelector(selector));
  }

  isOpen(row, depth) {
    const isParent = this.children.has(row.index);
    if (isParent && this.focus.has(row.index) && !this.picture.focus.includes(row.index)) {
      return true;
    }
    const unasked = isParent && row.open && depth < (this.fit.depth ?? Infinity);
    return this.chosen.get(row.index) ?? Boolean(unasked);
  }

  draw(fit) {
    this.fit = fit;
    this.rungs = new Map(); // by row; the rows of a folded run share one
    for (const name of ["grand", "roomy", "packed"]) {
      this.el.classList.toggle(`ae-${name}`, Boolean(fit[name]));
    }
    this.drawn = 0;
    const ends = !this.picture.only && this.picture.ends;
    const { rows, focus } = this.picture;
    const drawn = fit.alone ? this.row(rows[focus[0]], 0) : this.level(-1, 0);
    put(this.body, ends && this.rung(ends.map((x) => box(x))), drawn);
    this.picture.paint?.(this.body, this.picture);
    if (!fit.packed) alignLines(this.body);
  }

  level(parent, depth) {
    const { fold, most = Infinity } = this.fit;
    const mayFold = (row) =>
      row && fold && !this.focus.has(row.index) && !this.chosen.has(row.index) &&
      (this.picture.only || (row.quiet && !this.picture.whole) || this.drawn >= most);
    const rows = this.children.get(parent) ?? [];
    const made = [];
    for (let start = 0, end = 1; start < rows.length; start = end++) {
      while (mayFold(rows[start]) && mayFold(rows[end])) end++;
      made.push(end - start > 1 ? this.folded(rows.slice(start, end)) : this.row(rows[start], depth));
      this.drawn++;
    }
    return made;
  }

  folded(run) {
    const count = run.reduce((sum, row) => sum + (row.weight ?? 1), 0);
    const noun = this.picture.noun ?? "statement";
    const isSame = !this.picture.only && run.every((row) => row.quiet);
    const what = isSame ? `${plural(count, noun)}, unchanged` : plural(count, `more ${noun}`);
    const cell = (side) => ({
      side: run[0].cells.find(Boolean)?.side ?? "forward",
      head: this.picture.noun && !side ? "what they were made of" : what,
      looks: ["quiet", "folded"],
      subjects: run.flatMap((row) => row.cells[side]?.subjects ?? []),
    });
    const unfold = () => this.change(() => run.forEach(({ index }) => this.chosen.set(index, null)));
    const sides = this.picture.titles.map((_, side) => box(cell(side)));
    const el = this.rung(sides, this.opener(false, what, unfold));
    el.classList.toggle("ae-unchanged", isSame);
    for (const row of run) this.rungs.set(row.index, el);
    return el;
  }

  row(row, depth) {
    const isOpen = this.isOpen(row, depth);
    const isParent = this.children.has(row.index);
    const isRich = this.drawn < this.fit.rich;
    const detail = isOpen && !isParent ? ALL : this.fit.detail + isRich;
    const own = (isOpen && row.opened) || row.cells;
    const cells = this.picture.cells?.(row, detail, isOpen) ?? own.map((x) => box(x, detail));
    const opens = isParent || (this.inside && row.operations);
    const opener = opens && this.opener(isOpen, row.name, () => this.toggle(row, !isOpen));
    const el = this.rung(cells, opener);
    el.dataset.row = row.index;
    el.classList.toggle("ae-focus", this.picture.focus?.[0] === row.index);
    el.classList.toggle("ae-unchanged", Boolean(row.quiet));
    this.rungs.set(row.index, el);
    if (!isOpen) return el;
    if (isParent) return h("div.ae-group", {}, el, this.level(row.index, depth + 1));
    this.contents.get(row.index)?.forEach((content, side) => content && cells[side]?.append(content));
    return el;
  }

  rung([left, right], opener) {
    const sides = this.picture.upward ? ["forward", "adjoint"] : ["before", "after"];
    if (opener) (left ?? right).prepend(opener);
    const cell = (content, i) => h("div.ae-cell", { "data-side": sides[i] }, content);
    const link = h(`span.${left && right ? "ae-link" : ""}`, { "aria-hidden": true });
    const isSingle = this.picture.titles.length < 2;
    return h("div.ae-rung", {}, cell(left, 0), !isSingle && [link, cell(right, 1)]);
  }

  opener(isOpen, name, onclick) {
    const label = `${isOpen ? "Close" : "Open"} ${name ?? ""}`.trim();
    const attrs = { type: "button", "aria-label": label, title: `${label} (O)`, tabindex: -1 };
    return h("button.ae-opener", { ...attrs, "aria-expanded": isOpen, onclick });
  }

  toggle(row, open) {
    return this.app.attempt(async () => {
      const { rows } = this.picture;
      const isLeaf = !this.children.has(row.index);
      const content = open && isLeaf && (await this.inside(row));
      if (rows !== this.picture.rows) return;
      if (content) this.contents.set(row.index, content);
      this.change(() => this.chosen.set(row.index, open));
      const el = this.rungs.get(row.index);
      el?.querySelector(".ae-node").focus({ preventScroll: true });
      const whole = el?.parentElement.matches(".ae-group") && !isLeaf ? el.parentElement : el;
      whole?.scrollIntoView({ block: "nearest", container: "nearest" });
    });
  }

  /** What the user opens does not make the rest jump: the detail stays as it is. */
  change(action) {
    action();
    this.draw(this.fit);
    this.finish();
  }

  finish() {
    const origin = this.sheet.getBoundingClientRect();
    const scale = origin.width / this.sheet.offsetWidth || 1;
    const place = (el) => {
      const { left, top, right, bottom } = el.getBoundingClientRect();
      const [x0, x1] = [left, right].map((x) => (x - origin.left) / scale);
      const [y0, y1] = [top, bottom].map((y) => (y - origin.top) / scale);
      const side = el.matches(".ae-adjoint") ? "adjoint" : "forward";
      return { left: x0, right: x1, top: y0, bottom: y1, side, el };
    };
    const whole = place(this.body);
    const columns = this.picture.titles.map((_, side) => {
      const boxOf = (rung) => rung?.children[2 * side].firstChild;
      const els = [...new Set(this.rungs.values())].map(boxOf).filter(Boolean);
      const position = (index) => {
        const shown = this.ancestry(index).find((at) => this.rungs.has(at));
        return els.indexOf(boxOf(this.rungs.get(shown)));
      };
      const pairs = new Map();
      for (const { index, reads } of this.picture.rows) {
        for (const source of reads?.[side] ?? []) {
          const pair = [position(source), position(index)];
          if (pair[0] !== pair[1] && !pair.includes(-1)) pairs.set(String(pair), pair);
        }
      }
      return wires(els.map(place), pairs.values(), {
        edge: side ? whole.right : whole.left,
        outward: side ? 1 : -1,
        forward: side && this.picture.upward ? -1 : 1,
      });
    });
    put(this.wires, columns);
    this.wires.classList.toggle("ae-crowded", this.wires.querySelectorAll(".ae-round").length > 8);
    this.overview.show();
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const here = event.target.closest(".ae-node");
    if (direction) {
      const nodes = [...this.body.querySelectorAll(".ae-node")];
      const next = nodes[Math.max(nodes.indexOf(here) + direction, 0)];
      next?.focus({ preventScroll: true });
      scrollWithin(this.viewport, next);
    } else if (event.key === "o" && here) {
      const within = here.matches("g") ? here : here.closest(".ae-rung");
      within.querySelector(".ae-opener")?.dispatchEvent(new Event("click"));
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
