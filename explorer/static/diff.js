// Two listings with their differences marked (see views/diff.py): side by side, or one above the
// other. Long stretches that are the same are folded.

import { closestTo, highlight, walkLines } from "./code.js";
import { h, plural, put, scrollWithin } from "./dom.js";

const CONTEXT = 3; // unchanged lines that stay in sight around a change
const MOST_ROWS = 600; // that are drawn before the user asks for more

const words = (text) => text.match(/[\w.%]+|\s+|./g) ?? [];

/** The line, with a mark on what stands between the words that the other line has at both ends. */
export function against(text, other, language) {
  const [own, theirs] = [words(text), words(other ?? "")];
  const most = Math.min(own.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === theirs[head]) head++;
  while (head + tail < most && own.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const [before, middle, after] = [[0, head], [head, own.length - tail], [own.length - tail]].map(
    (ends) => own.slice(...ends).join(""),
  );
  const shorter = Math.min(text.trim().length, other?.trim().length ?? Infinity);
  if (2 * (before + after).trim().length < shorter) return highlight(text, language);
  return [highlight(before, language), middle && h("mark", {}, middle), after];
}

export function tally({ removed, added }) {
  const count = (name, sign, n) => h(`span.ae-${name}`, {}, `${sign}${n}`);
  return h("span.ae-tally-of-lines", {}, count("removed", "−", removed), " ", count("added", "+", added));
}

export class Diff {
  constructor(app, label, { unified = false } = {}) {
    this.app = app;
    this.unified = unified;
    const attrs = { tabindex: 0, role: "group", "aria-label": label };
    this.el = h(`div.ae-listing.ae-diff.${unified ? "" : "ae-split"}`, attrs);
    this.el.addEventListener("keydown", (event) => walkLines(this.el, event));
    app.onSelect((origin) => this.el.contains(origin) || this.reveal());
  }

  show(diff) {
    if (diff === this.diff) return;
    this.diff = diff;
    const { rows } = diff;
    const isAllSame = !diff.removed && !diff.added;
    const isNear = (i) => rows.slice(Math.max(i - CONTEXT, 0), i + CONTEXT + 1).some((x) => !x[2]);
    let room = MOST_ROWS;
    this.open = rows.map((_, i) => (isAllSame || isNear(i)) && room-- > 0);
    this.draw();
    this.el.scrollTo(0, 0);
    this.reveal();
  }

  line(row, side) {
    if (!row[side]) return h("div.ae-line.ae-absent");
    const { text, subjects } = row[side];
    const { language } = this.diff;
    const mark = row[2] ? "" : ["ae-removed", "ae-added"][side];
    const indent = `--ae-indent: ${text.search(/\S|$/) + 2}ch`;
    const content = row[2] ? highlight(text || " ", language) : against(text, row[1 - side]?.text, language);
    const attrs = { subjects: subjects?.length ? subjects : null, "data-side": ["left", "right"][side] };
    return h(`div.ae-line.${mark}`, attrs, h("span", { style: indent }, content));
  }

  stretch(rows) {
    if (!this.unified) return rows.map((row) => [this.line(row, 0), this.line(row, 1)]);
    const of = (side) => rows.filter((row) => row[side]).map((row) => this.line(row, side));
    return rows[0][2] ? of(1) : [of(0), of(1)];
  }

  draw() {
    const { rows } = this.diff;
    const kind = (i) => (this.open[i] ? rows[i][2] : "folded");
    const made = [];
    for (let start = 0, end = 1; start < rows.length; start = end++) {
      while (end < rows.length && kind(end) === kind(start)) end++;
      const own = rows.slice(start, end);
      const isFolded = !this.open[start] && own.length > CONTEXT;
      made.push(isFolded ? this.fold(own, start) : this.stretch(own));
    }
    put(this.el, made);
  }

  fold(rows, start) {
    const unfold = () => {
      this.open.fill(true, start, start + rows.length);
      this.draw();
    };
    const noun = rows.every((row) => row[2]) ? "unchanged line" : "more line";
    return h("button.ae-fold", { type: "button", onclick: unfold }, plural(rows.length, noun));
  }

  reveal() {
    if (this.el.offsetParent) scrollWithin(this.el, closestTo(this.app.selection, this.el.children));
  }
}
