// Code on the page: a little syntax colouring, and listings whose lines can be selected.
//
// The colouring is in weight and grey alone, since each hue means something in the explorer.

import { h, put, scrollWithin } from "./dom.js";

const words = (text) => `\\b(?:${text.replaceAll(" ", "|")})\\b`;
const STRING = `"(?:[^"\\\\\\n]|\\\\.)*"|'(?:[^'\\\\\\n]|\\\\.)*'`;
const grammar = (comment, keyword) => new RegExp(`(${STRING})|(${comment})|(${keyword})`, "gm");
const GRAMMARS = {
  python: grammar(
    "#.*",
    words(
      "def return for in if elif else while break continue lambda import from as match case " +
        "and or not with class",
    ),
  ),
  llvm: grammar(";.*", "^define|^declare|^[\\w.]+:|(?<=^\\s+(?:%\\S+ = )?)[a-z]+\\b"),
  ptx: grammar("//.*", "^[\\w.$]+:|(?<=^\\s+(?:@\\S+ )?)[A-Za-z][\\w.]*"),
  assembly: grammar("(?:# |//).*", "^[\\w.$]+:|(?<=^\\s+)[a-z][\\w.]*"),
};

export function highlight(text, language = "python") {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(GRAMMARS[language])) {
    const kind = found[1] ? "string" : found[2] ? "comment" : "keyword";
    parts.push(text.slice(end, found.index), h(`span.ae-${kind}`, {}, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

export function codeBlock(text, language = "python") {
  return h("pre.ae-code", {}, highlight(text, language));
}

/** Up and down move the focus among the lines of `box` that can be selected. */
export function walkLines(box, event) {
  const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!direction || event.target.matches("textarea")) return;
  const lines = [...box.querySelectorAll(".ae-line[data-subjects]")];
  const line = lines[Math.max(lines.indexOf(document.activeElement) + direction, 0)];
  if (line) {
    line.tabIndex = -1;
    line.focus({ preventScroll: true });
    scrollWithin(box, line);
  }
  event.preventDefault();
  event.stopPropagation();
}

/** The first of the lines that are most about the selection. A loop's header is about much else. */
export function closestTo(selection, lines) {
  let best = { fraction: 0 };
  for (const line of lines) {
    const subjects = line.dataset.subjects?.split(" ") ?? [];
    const fraction = subjects.filter((id) => selection.has(Number(id))).length / subjects.length;
    if (fraction > best.fraction) best = { line, fraction };
  }
  return best.line;
}

const CHUNK = 100; // Lines that the browser lays out together, and only once they are in sight.

/** Lines of code, each `{text, subjects, bindings}`. It scrolls to what is selected elsewhere. */
export class Listing {
  constructor(app, label) {
    this.el = h("div.ae-listing", { tabindex: 0, role: "group", "aria-label": label });
    this.el.addEventListener("keydown", (event) => walkLines(this.el, event));
    this.rows = [];
    this.app = app;
    app.onSelect((origin) => this.el.contains(origin) || this.reveal(".ae-lit"));
  }

  show(lines, language = "python") {
    if (lines === this.lines) return;
    this.lines = lines;
    this.rows = lines.map(({ text, subjects, adjoint }) => {
      const attrs = {
        subjects: subjects?.length ? subjects : null,
        class: adjoint && "ae-adjoint",
      };
      return h("div.ae-line", attrs, highlight(text || " ", language));
    });
    const chunks = [];
    for (let i = 0; i < lines.length; i += CHUNK) {
      chunks.push(h("div.ae-chunk", {}, this.rows.slice(i, i + CHUNK)));
    }
    put(this.el, chunks);
    this.el.classList.toggle("ae-long", chunks.length > 3);
    // The selection lights new lines a moment later, which is too late for `reveal`.
    this.mark("ae-lit", ({ subjects }) => subjects?.some((id) => this.app.selection.has(id)));
    this.el.scrollTo(0, 0);
    this.reveal(".ae-lit");
  }

  /** Gives the class to the lines that pass the test, and takes it from the others. */
  mark(name, test) {
    this.rows.forEach((row, i) => row.classList.toggle(name, Boolean(test(this.lines[i]))));
  }

  reveal(selector) {
    if (!this.el.offsetParent) return;
    const found = this.el.querySelectorAll(selector);
    scrollWithin(this.el, selector === ".ae-lit" ? closestTo(this.app.selection, found) : found[0]);
  }
}
