// The source pane: the user's functions, where the selection shows as spans, and their editor.

import { highlight, walkLines } from "../code.js";
import { button, h, note, pane, put, scrollWithin } from "../dom.js";

/** The line, with a mark on each `[start, end, class]`. Columns count characters, as Python's do. */
function marked(text, spans) {
  if (!spans.length) return highlight(text || " ");
  const characters = [...text];
  const cuts = new Set([0, characters.length, ...spans.flatMap((span) => span.slice(0, 2))]);
  const sorted = [...cuts].filter((cut) => cut >= 0).sort((a, b) => a - b);
  return sorted.slice(1).map((end, i) => {
    const start = sorted[i];
    const classes = spans.filter(([a, b]) => a <= start && end <= b).map((span) => span[2]);
    const part = highlight(characters.slice(start, end).join(""));
    return classes.length ? h(`mark.${classes.join(".")}`, {}, part) : part;
  });
}

/** What was typed outlives the editor, and a cell that is run again, for as long as the tab does. */
const drafts = {
  key: ({ unedited }) => `adjoint-explorer draft of ${unedited}`,
  get: (state) => sessionStorage.getItem(drafts.key(state)),
  set(state, text) {
    if (text === state.unedited) sessionStorage.removeItem(drafts.key(state));
    else sessionStorage.setItem(drafts.key(state), text);
  },
};

function editor(/** @type {App} */ app, close) {
  const area = h("textarea.ae-editor", {
    spellcheck: "false",
    wrap: "off",
    "aria-label": "Source",
  });
  const band = h("div.ae-error-line", { hidden: true });
  const message = h("div.ae-edit-message");
  let line = null;

  function placeBand() {
    band.hidden = !line;
    band.dataset.line = line;
    band.style.translate = `0 calc(${line - 1} * var(--ae-line-height) - ${area.scrollTop}px)`;
  }

  function report(error) {
    line = error?.line ?? null;
    placeBand();
    const text = error && `${line ? `Line ${line}: ` : ""}${error.message}`;
    const { editable, no_gradient: why } = app.host.state;
    put(
      message,
      error && [note(text, "bad"), note("The views show the text as it was before.")],
      !error && area.value !== editable && note("This draft is not applied yet.", "warn"),
      !error && why && note(why, "warn"),
    );
  }

  function apply() {
    area.focus({ preventScroll: true });
    return app.attempt(() =>
      app.host.command("edit", { text: area.value }).then(() => report(null), report),
    );
  }

  function copy() {
    area.select();
    document.execCommand("copy"); // Unlike `navigator.clipboard`, it needs no https.
    put(message, note("Copied. Paste it into a cell.", "good"));
  }

  function revert() {
    area.select();
    document.execCommand("insertText", false, app.host.state.unedited); // Ctrl+Z undoes it.
    apply();
  }

  area.addEventListener("scroll", placeBand);
  area.addEventListener("input", () => drafts.set(app.host.state, area.value));
  area.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey)) return;
    if (event.key === "Escape") close();
    else if (event.key === "Enter") {
      const before = area.value.slice(0, area.selectionStart).split("\n").at(-1);
      const indent = before.match(/^\s*/)[0] + (before.trimEnd().endsWith(":") ? "    " : "");
      document.execCommand("insertText", false, `\n${indent}`); // It keeps the undo history.
    } else return;
    event.preventDefault();
    event.stopPropagation();
  });

  const el = h(
    "div.ae-editing",
    { hidden: true },
    h("div.ae-editor-frame", {}, area, band),
    h(
      "div.ae-row",
      {},
      button("Apply", apply, { class: "ae-primary" }),
      h("small", {}, "Shift+Enter"),
      button("Copy to a cell", copy),
      button("Revert", revert, { title: "Go back to the text of your own cell" }),
    ),
    message,
  );

  function open(state) {
    const text = (area.value = drafts.get(state) ?? state.editable);
    area.rows = Math.min(Math.max(text.split("\n").length + 1, 8), 22);
    report(null);
    area.focus({ preventScroll: true });
  }

  /** Selects the first line that holds those words. */
  function find(words) {
    const start = area.value.indexOf(words);
    if (start >= 0) area.setSelectionRange(start, start + words.length);
  }

  return { el, open, apply, find };
}

export function sourcePane(/** @type {App} */ app) {
  const toggle = button("Edit", () => setEditing(edit.el.hidden));
  const { el, body } = pane("Source", app.live && toggle);
  const text = h("div.ae-source", { tabindex: 0, role: "group", "aria-label": "Source lines" });
  const edit = editor(app, () => setEditing(false));
  let state = null;
  let rows = new Map(); // by "source:line"
  let pointed = [];

  function setEditing(on) {
    [edit.el.hidden, text.hidden] = [!on, on];
    label();
    el.classList.toggle("ae-is-editing", on);
    if (on) edit.open(state);
    else toggle.focus({ preventScroll: true });
  }

  function label() {
    const hasDraft = app.live && (drafts.get(state) ?? state.editable) !== state.editable;
    toggle.textContent = !edit.el.hidden ? "Done" : hasDraft ? "Edit the draft" : "Edit";
  }

  /** Shift+Enter applies an open editor's text, wherever the focus is. Says whether it did. */
  function apply() {
    const isOpen = edit.el.checkVisibility();
    if (isOpen) edit.apply();
    return isOpen;
  }

  function editAt(words) {
    setEditing(true);
    edit.find(words);
  }

  function markSpans() {
    const spans = new Map();
    for (const [subjects, name] of [
      [app.selection, "ae-span"],
      [pointed, "ae-pointed"],
    ]) {
      for (const id of subjects) {
        const [source, line, start, end] = state.subjects[id]?.span ?? [];
        const key = `${source}:${line}`;
        if (!rows.has(key)) continue;
        if (!spans.has(key)) spans.set(key, []);
        spans.get(key).push([start, end ?? rows.get(key).text.length, name]);
      }
    }
    for (const [key, row] of rows) {
      const wanted = spans.get(key) ?? [];
      if (String(wanted) !== row.marks) put(row.code, marked(row.text, wanted));
      row.marks = String(wanted);
    }
  }

  function show(next) {
    state = next;
    toggle.hidden = state.editable === null;
    label();
    rows = new Map();
    const blocks = state.sources.map(({ file, lines }, i) => [
      file !== state.sources[i - 1]?.file ? h("div.ae-file-name", {}, file) : h("div.ae-gap"),
      lines.map(({ number, text, subjects }) => {
        // A line that wraps goes on beneath its own start.
        const code = h("code", { style: `--ae-indent: ${text.match(/^ */)[0].length + 2}ch` });
        rows.set(`${i}:${number}`, { text, code });
        const attrs = { subjects: subjects?.length ? subjects : null };
        return h("div.ae-line", attrs, h("span.ae-number", {}, String(number)), code);
      }),
    ]);
    put(text, blocks);
    markSpans();
  }

  function point(subjects) {
    pointed = subjects;
    markSpans();
    scrollWithin(text, text.querySelector(".ae-pointed"));
  }

  app.onSelect((origin) => {
    markSpans();
    const target = text.querySelector(".ae-span") ?? text.querySelector(".ae-lit");
    if (!text.contains(origin)) scrollWithin(text, target);
  });
  text.addEventListener("keydown", (event) => walkLines(text, event));
  el.classList.add("ae-source-pane");
  body.append(text, edit.el);
  return { el, show, point, apply, editAt };
}
