// The frame around the views: tabs, the source and the inputs, search, and the keyboard.
//
// A view is a module with `mount(el, app, banner)`. It draws in `el`, and has its row of controls
// in `banner`, beside the tabs; `app` is all that it knows of the rest.

import { mount as adjoints } from "../adjoints/view.js";
import { mount as check } from "../check/view.js";
import { mount as compare } from "../compare/view.js";
import { button, h, note, onResize, put, s } from "../dom.js";
import { fullWindow, keepFocus } from "./frame.js";
import { GONE } from "../host.js";
import { inputsPane } from "./inputs.js";
import { mount as passes } from "../passes/view.js";
import { mount as run } from "../run/view.js";
import { mount as schedule } from "../schedule/view.js";
import { Selection } from "../selection.js";
import { sourcePane } from "./source.js";

const MOUNTS = { passes, adjoints, check, run, schedule, compare };

const WIDE = 1200; // From this many pixels on, the source has room beside the picture.

const SETTLED_MS = 300; // A slider that has not moved for so long is at rest.

const KEYS = [
  ["← →", "previous and next step"],
  ["[ ]", "previous and next pass"],
  ["1 – 6", "views"],
  ["↑ ↓", "move among the nodes or lines of a pane"],
  ["Enter", "select"],
  ["O", "open or close a group"],
  ["S", "source and inputs"],
  ["F", "fill the window"],
  ["/", "search"],
  ["Esc", "clear the selection"],
];

/** Drawn, since few fonts have this sign. */
const corners = () =>
  s(
    "svg",
    { width: 12, height: 12, fill: "none", stroke: "currentcolor", "stroke-width": 1.5 },
    s("path", { d: "M1 4.5V1H4.5M7.5 1H11V4.5M11 7.5V11H7.5M4.5 11H1V7.5" }),
  );

const pushpin = () =>
  s(
    "svg",
    { width: 12, height: 13, fill: "none", stroke: "currentcolor", "stroke-width": 1.4 },
    s("path", { d: "M2.5 1H9.5M4 1V5L1.5 8H10.5L8 5V1M6 8V13", "stroke-linejoin": "round" }),
  );

export function openShell(host, signal) {
  const root = h("div.ae-explorer.ae-theme", { tabindex: 0, "aria-label": "Adjoint Explorer" });
  const selection = new Selection(root, signal);
  const problem = h("div.ae-problem");
  const gone = h("div.ae-gone");
  const mismatch = h("div.ae-mismatch");
  const views = new Map();
  let current = null;
  let busy = 0;

  async function attempt(work) {
    root.setAttribute("aria-busy", ++busy > 0);
    try {
      return await work();
    } catch (error) {
      // An error from the kernel is for the user to read; any other is a fault of these scripts.
      if (!error.answered) reportError(error);
      if (!host.alive) return;
      put(
        problem,
        note(error.message, "bad"),
        button("Dismiss", () => put(problem)),
      );
    } finally {
      root.setAttribute("aria-busy", --busy > 0);
    }
  }

  const app = {
    live: host.live,
    host,
    signal,
    attempt,
    options: host.state.options,
    request: (name, params = {}, options = {}) => host.request(name, params, options),
    get selection() {
      return selection.subjects;
    },
    get chosen() {
      return selection.chosen; // without the adjoints and forward bindings that came along
    },
    select: (subjects) => selection.set(subjects),
    onSelect: (listener) => selection.listeners.push(listener),
    point: (subjects) => source.point(subjects),
    showInputs: () => showAside(true),
    /** Opens the editor on the first place that holds those words. */
    edit(words) {
      showAside(true);
      source.editAt(words);
    },
    has: (name) => views.has(name) && !views.get(name).tab.hidden,
    show(name) {
      if (app.has(name)) host.set("view", name);
      return app.has(name);
    },
  };

  const source = sourcePane(app);
  const inputs = inputsPane(app);

  for (const [name, title] of [...host.state.tabs, ["compare", "Compare"]]) {
    const tab = h("button.ae-tab", { role: "tab", onclick: () => app.show(name) }, title);
    const el = h(`div.ae-view.ae-${name}-view`, { role: "tabpanel", hidden: true });
    views.set(name, { name, tab, el, banner: h("div.ae-banner"), stale: true });
  }

  function showView() {
    const view = views.get(host.get("view"));
    if (view !== current) current?.mounted?.hide?.();
    current = view;
    for (const other of views.values()) {
      other.el.hidden = other.banner.hidden = other !== view;
      other.tab.setAttribute("aria-selected", other === view);
    }
    put(problem);
    mismatch.hidden = view.name === "check"; // Its verdict says it.
    app.point([]);
    return attempt(async () => {
      view.mounted ??= MOUNTS[view.name](view.el, app, view.banner);
      const stale = view.stale;
      view.stale = false;
      try {
        await (stale ? view.mounted.refresh() : view.mounted.show?.());
      } catch (error) {
        view.stale = true; // It is drawn in part at best, so it starts afresh the next time.
        throw error;
      }
      // What was selected meanwhile, in another view, is brought into sight.
      if (selection.chosen.length) selection.set(selection.chosen);
    });
  }

  function load() {
    views.get("compare").tab.hidden = !host.state.pinned;
    pinButton.hidden = host.state.pinned || !host.live;
    source.show(host.state);
    inputs.show(host.state);
    selection.load(host.state.subjects);
    for (const view of views.values()) view.stale = true;
    const { state } = host;
    put(mismatch);
    showView().then(() => setTimeout(compareWithPython, SETTLED_MS, state));
  }

  /** Last of all, so that it delays no picture. The views show any error of the example. */
  async function compareWithPython(state) {
    if (state !== host.state || signal.aborted) return;
    const text = await host.request("check.python", {}).catch(() => null);
    const advice = "What is shown here is the compiled function.";
    if (text && state === host.state) put(mismatch, note(`${text} ${advice}`, "warn"));
  }

  const chosen = h("span.ae-chosen", { "aria-live": "polite" });
  app.onSelect(() => {
    const names = selection.names;
    const text = names.slice(0, 3).join(", ") + (names.length > 3 ? ` +${names.length - 3}` : "");
    const clear = { title: "Clear the selection (Esc)" };
    put(chosen, names.length > 0 && button(`${text} ✕`, () => app.select([]), clear));
  });

  const search = h("input.ae-search", {
    type: "search",
    placeholder: "Find a name or an op",
    "aria-label": "Search",
    onkeydown(event) {
      if (event.key !== "Escape" && event.key !== "Enter") return;
      event.preventDefault();
      showHelp(false);
    },
    oninput() {
      if (!selection.search(search.value) && search.value.trim()) put(chosen, "Nothing found");
    },
  });

  const keys = KEYS.map(([keys, use]) => h("div", {}, h("dt", {}, keys), h("dd", {}, use)));
  const help = h(
    "div.ae-help",
    { hidden: true },
    h("div.ae-row", {}, search, chosen),
    h("dl.ae-keys", {}, keys),
  );
  const aside = h("aside.ae-aside", { hidden: true }, source.el, inputs.el);
  const icon = (sign, label, action) =>
    button(sign, () => action(), { class: "ae-icon", title: label, "aria-label": label });
  const pin = () => attempt(() => host.command("pin", {}));
  const pinButton = icon(pushpin(), "Pin this, to compare it with what you change", pin);
  const asideButton = icon("{ }", "Source and inputs", showAside);
  const helpButton = icon("?", "Search and keys", showHelp);
  const fullButton = icon(corners(), "Fill the window", fill);
  const toggleFull = fullWindow(root, signal);
  // Until the user says otherwise, the source shows if the picture loses nothing by it.
  const sizing = onResize(root, signal, () => setAside(root.offsetWidth >= WIDE));

  function setAside(on) {
    aside.hidden = !on;
    asideButton.setAttribute("aria-pressed", on);
  }

  function showAside(on = aside.hidden) {
    sizing.disconnect();
    setAside(on);
  }

  function showHelp(on = help.hidden) {
    help.hidden = !on;
    helpButton.setAttribute("aria-pressed", on);
    if (on) search.focus({ preventScroll: true });
  }

  function fill(on) {
    fullButton.setAttribute("aria-pressed", toggleFull(on));
  }

  function key(event) {
    if (!host.alive && !["s", "f", "Escape"].includes(event.key)) return false;
    const picked = event.key === "Enter" && event.target.closest("[data-subjects]");
    const tab = /^[1-9]$/.test(event.key) && [...views.keys()][event.key - 1];
    if (picked && !event.target.matches("button")) selection.pick(picked);
    else if (tab) app.show(tab);
    else if (event.key === "/") showHelp(true);
    else if (event.key === "s") showAside();
    else if (event.key === "f") fill();
    else if (event.key === "Escape" && selection.chosen.length) app.select([]);
    else if (event.key === "Escape" && root.popover) fill(false);
    else return current.mounted?.key?.(event);
    return true;
  }

  root.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    const runsCell = event.key === "Enter" && (event.shiftKey || modified);
    if (runsCell && source.apply()) {
      event.preventDefault(); // To run the cell again would undo the edit.
      return event.stopPropagation();
    }
    if (!typing && !modified && !runsCell && key(event)) event.preventDefault();
    // JupyterLab would take the rest for its own commands: `d d` deletes the cell.
    const leaves = event.key === "Escape" && !event.defaultPrevented;
    if (!runsCell && !leaves && (typing || !modified)) event.stopPropagation();
  });

  root.addEventListener("click", (event) => {
    const el = event.target.closest("[data-subjects]");
    const control = event.target.closest("button, input, select, summary, .ae-opener");
    if (el && (!control || control.contains(el))) selection.pick(el);
    if (!help.contains(event.target) && event.target !== helpButton) showHelp(false);
    if (!root.contains(document.activeElement)) root.focus({ preventScroll: true });
  });

  const tabs = [...views.values()].map((view) => view.tab);
  put(
    root,
    h(
      "header.ae-top",
      {},
      h("div.ae-tabs", { role: "tablist" }, tabs),
      [...views.values()].map((view) => view.banner),
      pinButton,
      asideButton,
      helpButton,
      fullButton,
    ),
    help,
    gone,
    mismatch,
    problem,
    h(
      "div.ae-main",
      {},
      aside,
      [...views.values()].map((view) => view.el),
    ),
  );

  keepFocus(root, signal);
  host.on("state", load);
  host.on("view", showView);
  host.on("dead", () => {
    // What is on the page stays to be read, and a draft to be copied.
    put(gone, note(GONE, "bad"));
    root.classList.add("ae-dead");
    for (const { el, tab, banner } of views.values()) el.inert = tab.inert = banner.inert = true;
    inputs.el.inert = pinButton.inert = true;
  });
  signal.addEventListener("abort", () => current?.mounted?.hide?.());
  load();
  return root;
}
