// The Adjoints view: the walk, the bindings side by side, and the gradient's size by layer.

import { button, choice, failure, h, menu, note, prose, put } from "../dom.js";
import { quotation } from "../quotes.js";
import { sizesPane } from "./sizes.js";
import { tablePane } from "./table.js";
import { walkPane } from "./walk.js";

export function mount(el, app) {
  let mode = app.options.mode ?? "reverse";
  let part = "walk";
  let pin = []; // a trip that the walk must not leave out
  let along = 0; // in forward mode, which input moves
  let asked = 0;
  let shownWalk = null;

  const redraw = (position) => app.attempt(() => draw(position));
  const panes = {
    walk: walkPane(app, (path) => ((pin = path), redraw("pinned"))),
    table: tablePane(app),
    sizes: sizesPane(),
  };
  const names = { walk: "Walk", table: "Bindings", sizes: "Gradient sizes" };
  const parts = choice(names, part, (value) => ((part = value), redraw()), "Show");
  const setMode = (value) => (([mode, pin] = [value, []]), redraw(0));
  const modes = choice({ reverse: "Reverse mode", forward: "Forward mode" }, mode, setMode, "Mode");
  const direction = h("label.ae-direction");
  const alarm = h("div.ae-alarm-box");
  const body = h("div.ae-adjoints-body");
  el.append(
    h("div.ae-adjoints", {}, h("div.ae-adjoints-bar", {}, parts, direction, modes), alarm, body),
  );

  function showTrouble(trouble) {
    if (!trouble) return put(alarm);
    const more = h("div.ae-why", { hidden: true });
    const go = async () => {
      put(
        more,
        h("p", {}, h("b", {}, prose(trouble.headline)), " ", prose(trouble.explanation)),
        h(
          "div.ae-evidence",
          {},
          quotation(trouble),
          trouble.arithmetic && h("code", {}, trouble.arithmetic),
        ),
      );
      more.hidden = false;
      parts.choose((part = "walk"));
      app.select(trouble.subjects);
      await draw(trouble.position);
    };
    const find = button(trouble.action, () => app.attempt(go));
    const head = h("div.ae-trouble-head", {}, h("b", {}, trouble.summary), find);
    put(alarm, h(`div.ae-trouble.${trouble.harmless ? "ae-harmless" : ""}`, {}, head, more));
  }

  function showDirections(walk) {
    const pick = (value) => ((along = Number(value)), redraw());
    const options = walk.directions
      .slice(0, app.live ? undefined : walk.exported)
      .map((name, i) => [String(i), name]);
    const shown = options.length > 1 && part !== "sizes";
    put(direction, shown && ["Along ", menu(options, String(along), pick, "Direction")]);
  }

  /** The last numbers must not stay, since they belong to another example or another mode. */
  function showOnly(message) {
    shownWalk = null;
    panes.walk.hide();
    put(alarm);
    put(direction);
    put(body, message);
  }

  async function draw(position) {
    const ticket = ++asked;
    const params = {
      mode: part === "sizes" ? "reverse" : mode,
      along: mode === "forward" && part !== "sizes" ? along : 0,
    };
    const question = { ...params, pin: part === "walk" ? pin : [] };
    let walk, data;
    try {
      walk = data = await app.request("adjoints.walk", question);
      if (part !== "walk" && !("absent" in walk)) {
        data = await app.request(`adjoints.${part}`, part === "sizes" ? {} : params);
      }
    } catch (error) {
      return ticket === asked && showOnly(failure(error, () => redraw(position)));
    }
    if (ticket !== asked) return;
    if (params.along && params.along >= walk.directions?.length)
      return ((along = 0), draw(position));
    modes.hidden = part === "sizes";
    if (part !== "walk") panes.walk.hide();
    if ("absent" in walk) return showOnly(note(walk.absent));
    if (walk !== shownWalk) showTrouble(walk.trouble);
    shownWalk = walk;
    showDirections(walk);
    if (body.firstChild !== panes[part].el) put(body, panes[part].el);
    await panes[part].load(data, position === "pinned" ? walk.pinned : position, question);
  }

  return {
    refresh: () => ((pin = []), draw()),
    key: (event) => part === "walk" && body.contains(panes.walk.el) && panes.walk.key(event),
    hide: () => panes.walk.hide(),
  };
}
