// The frame around the views: tabs, the source and the inputs, search, and the keyboard.
//
// A view is a module with `mount(el, app, banner)`. It draws in `el`, beside the source, and in
// `banner`, above both; `app` is all that it knows of the rest.

import { mount as adjoints } from "./adjoints/view.js";
import { mount as check } from "./check/view.js";
import { button, h, note, put } from "./dom.js";
import { inputsPane } from "./inputs.js";
import { mount as passes } from "./passes/view.js";
import { mount as run } from "./run/view.js";
import { Selection } from "./selection.js";
import { sourcePane } from "./source.js";

const MOUNTS = { passes, adjoints, check, run };

const KEYS = [
  ["← →", "previous and next step"],
  ["[ ]", "previous and next pass"],
  ["1 – 4", "views"],
  ["↑ ↓", "move among the nodes or lines of a pane"],
  ["Enter", "select"],
  ["O", "open or close a group"],
  ["+ − 0", "zoom in, out, and to fit"],
  ["/", "search"],
  ["Esc", "clear the selection"],
];

export function openShell(host, signal) {
  const root = h("div.ae-explorer.ae-theme", { tabindex: 0, "aria-label": "Adjoint Explorer" });
  const selection = new Selection(root, signal);
  const problem = h("div.ae-problem");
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
    has: (name) => views.has(name),
    show(name) {
      if (views.has(name)) host.set("view", name);
      return views.has(name);
    },
  };

  const source = sourcePane(app);
  const inputs = inputsPane(app);

  for (const [name, title] of host.state.tabs) {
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
    app.point([]);
    attempt(async () => {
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
    source.show(host.state);
    inputs.show(host.state);
    aside.style.setProperty("--ae-source-width", source.width());
    selection.load(host.state.subjects);
    for (const view of views.values()) view.stale = true;
    showView();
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
    oninput() {
      if (!selection.search(search.value) && search.value.trim()) put(chosen, "Nothing found");
    },
  });

  const help = h(
    "dl.ae-keys",
    { hidden: true },
    KEYS.map(([keys, meaning]) => h("div", {}, h("dt", {}, keys), h("dd", {}, meaning))),
  );
  const aside = h("aside.ae-aside", {}, source.el, inputs.el);
  const switcher = (label, el, title) => {
    const flip = () => made.setAttribute("aria-pressed", !(el.hidden = !el.hidden));
    const made = button(label, flip, { "aria-pressed": !el.hidden, title });
    return made;
  };

  function key(event) {
    const picked = event.key === "Enter" && event.target.closest("[data-subjects]");
    const tab = /^[1-9]$/.test(event.key) && [...views.keys()][event.key - 1];
    if (picked && !event.target.matches("button")) selection.pick(picked);
    else if (tab) app.show(tab);
    else if (event.key === "/") search.focus();
    else if (event.key === "Escape" && selection.chosen.length) app.select([]);
    else return current.mounted?.key?.(event);
    return true;
  }

  root.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    const runsCell = event.key === "Enter" && (event.shiftKey || modified);
    if (!typing && !modified && !runsCell && key(event)) event.preventDefault();
    // JupyterLab would take the rest for its own commands: `d d` deletes the cell.
    const leaves = event.key === "Escape" && !event.defaultPrevented;
    if (!runsCell && !leaves && (typing || !modified)) event.stopPropagation();
    // A control that a key replaced must not take the keyboard away with it.
    if (!event.target.isConnected || !event.target.checkVisibility()) root.focus();
  });

  root.addEventListener("click", (event) => {
    const el = event.target.closest("[data-subjects]");
    const control = event.target.closest("button, input, select, summary, .ae-opener");
    if (el && (!control || control.contains(el))) selection.pick(el);
    if (!root.contains(document.activeElement)) root.focus({ preventScroll: true });
  });

  const tabs = [...views.values()].map((view) => view.tab);
  put(
    root,
    h(
      "header.ae-top",
      {},
      h("div.ae-tabs", { role: "tablist" }, tabs),
      chosen,
      search,
      switcher("Source", aside, "Show or hide the source and the inputs"),
      switcher("Keys", help, "Show the keyboard's shortcuts"),
    ),
    help,
    problem,
    [...views.values()].map((view) => view.banner),
    h(
      "div.ae-main",
      {},
      aside,
      [...views.values()].map((view) => view.el),
    ),
  );

  host.on("state", load);
  host.on("view", showView);
  signal.addEventListener("abort", () => current?.mounted?.hide?.());
  load();
  return root;
}
