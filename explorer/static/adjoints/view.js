// The Adjoints view: the walk of a sweep, and the gradient's size by layer.

import { choice, failure, h, menu, note, put } from "../dom.js";
import { sizesPane } from "./sizes.js";
import { walkPane } from "./walk.js";

export function mount(el, /** @type {App} */ app, banner) {
  let part = app.options.mode ?? "reverse"; // a mode of the walk, or "sizes"
  let pin = []; // an iteration or a call that the walk must not leave out
  let along = 0; // in forward mode, which input moves
  let asked = 0;

  const redraw = (place) => app.attempt(() => draw(place));
  const walk = walkPane(app, (path) => ((pin = path), redraw("pinned")));
  const sizes = sizesPane();
  const names = { reverse: "Reverse mode", forward: "Forward mode", sizes: "Gradient sizes" };
  const parts = choice(names, part, (value) => (([part, pin] = [value, []]), redraw("start")), "Show");
  const direction = h("label.ae-direction");
  const body = h("div.ae-adjoints");
  el.append(body);
  banner.append(parts, direction);

  function showDirections({ directions = [], exported }) {
    const pick = (value) => ((along = Number(value)), redraw());
    const held = (i) => app.live || i < exported;
    const options = directions.map((name, i) => [String(i), name]).filter((_, i) => held(i));
    const list = menu(options, String(along), pick, "Direction");
    const more = directions.length - options.length;
    if (more) list.append(h("option", { disabled: true }, `and ${more} more in a notebook`));
    put(direction, directions.length > 1 && ["along ", list]);
  }

  /** The last numbers must not stay, since they belong to another example or another mode. */
  function showOnly(message) {
    walk.hide();
    put(body, message);
  }

  async function draw(place) {
    const ticket = ++asked;
    const question = { mode: part, along: part === "forward" ? along : 0, pin };
    let data;
    try {
      data = await (part === "sizes" ? app.request("adjoints.sizes") : app.request("adjoints.walk", question));
    } catch (error) {
      return ticket === asked && showOnly(failure(error, () => redraw(place)));
    }
    if (ticket !== asked) return;
    if (question.along && question.along >= data.directions?.length) return ((along = 0), draw(place));
    showDirections(data);
    if ("absent" in data) return showOnly(note(data.absent));
    /** @type {any} */
    const pane = part === "sizes" ? sizes : walk;
    if (body.firstChild !== pane.el) showOnly(pane.el);
    await pane.load(data, place, question);
  }

  return {
    refresh: () => ((pin = []), draw()),
    key: (event) => body.contains(walk.el) && walk.key(event),
    hide: () => walk.hide(),
  };
}
