// The source pane: the user's functions, where the selection shows as spans, and their editor.

import { highlight, walkLines } from "./code.js";
import { button, h, note, pane, put, scrollWithin } from "./dom.js";

/** The line, with a mark on each `[start, end, class]`. Columns count characters, as Python's do. */
function marked(text, spans) {
  if (!spans.length) return highlight(text || " ");
  const characters = [...text];
  const cuts = new Set([0, characters.length, ...spans.flatMap(([start, end]) => [start, end])]);
  const sorted = [...cuts].filter((cut) => cut >= 0).sort((a, b) => a - b);
  return sorted.slice(1).map((end, i) => {
    const start = sorted[i];
    const classes = spans.filter(([a, b]) => a <= start && end <= b).map((span) => span[2]);
    const part = highlight(characters.slice(start, end).join(""));
    return classes.length ? h(`mark.${classes.join(".")}`, {}, part) : part;
  });
}

function editor(app, close) {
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
    put(message, error && [note(text, "bad"), note("The views show the last text that compiled.")]);
  }

  const apply = () =>
    app.attempt(() =>
      app.host.command("edit", { text: area.value }).then(() => report(null), report),
    );

  area.addEventListener("scroll", placeBand);
  area.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey)) apply();
    else if (event.key === "Escape") close();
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
    ),
    message,
  );

  function open(text) {
    area.value = text;
    area.rows = Math.min(Math.max(text.split("\n").length + 1, 8), 22);
    report(null);
    area.focus({ preventScroll: true });
  }

  return { el, open };
}

export function sourcePane(app) {
  const toggle = button("Edit", () => setEditing(edit.el.hidden));
  const { el, body } = pane("Source", app.live && toggle);
  const text = h("div.ae-source", { tabindex: 0, role: "group", "aria-label": "Source lines" });
  const edit = editor(app, () => setEditing(false));
  let state = null;
  let rows = new Map(); // by "source:line"
  let pointed = [];

  function setEditing(on) {
    [edit.el.hidden, text.hidden] = [!on, on];
    toggle.textContent = on ? "Done" : "Edit";
    el.classList.toggle("ae-is-editing", on);
    if (on) edit.open(state.editable);
    else toggle.focus({ preventScroll: true });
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
  return { el, show, point };
}
