// A row for each layer or weight, with its sizes at one step as bars: the gradient's way back.

import { h, put, scrollWithin } from "../dom.js";
import { sizeScale } from "./plots.js";
import { amount, count } from "./run.js";

export function layersPane(choose) {
  const ruler = h("div.ae-layer-row.ae-layer-ruler");
  const list = h("div.ae-layer-list", { role: "listbox", "aria-label": "What is watched" });
  const more = h("small.ae-layer-more");
  const el = h("section.ae-pane.ae-layers", {}, ruler, list);
  let rows = new Map(); // They outlast a new picture, so that a click is not lost to it.
  let shown, scales;

  function rowFor({ key }) {
    const bar = (look) => h(`span.ae-layer-bar.${look}`, {}, h("i"), h("span"));
    const attrs = { role: "option", onclick: () => choose(key) };
    return h("div.ae-layer-row", attrs, h("span.ae-layer-name"), bar("ae-of-value"), bar("ae-of-gradient"));
  }

  function load(series, hidden) {
    const before = [...rows.keys()].join("\n");
    shown = series;
    rows = new Map(series.map((one) => [one.key, rows.get(one.key) ?? rowFor(one)]));
    if ([...rows.keys()].join("\n") !== before) put(list, [...rows.values()], more);
    put(more, hidden > 0 && `${count(hidden)} more are left out, evenly. Python has their sizes.`);
    scales = [0, 1].map((side) => sizeScale(series.flatMap((one) => one.sizes[side])));
    for (const { key, code, where, dead } of series) {
      const name = rows.get(key).firstChild;
      const share = dead >= 0.005 && h(`small.${dead >= 0.5 ? "ae-alarm" : ""}`, {}, `${Math.round(100 * dead)}% dead`);
      name.title = `${key}: ${code}\n${where}`;
      put(name, h("code", {}, key), h("code.ae-layer-code", {}, code), share);
    }
  }

  function point(position, step, words) {
    put(ruler, h("span", {}, `At step ${count(step)}`), words.map((word) => h("span", {}, word)));
    el.classList.toggle("ae-at-latest", position === shown[0].sizes[0].length - 1); // Only there are the dead counted.
    for (const one of shown) {
      one.sizes.forEach((sizes, side) => {
        const [x, bar] = [sizes[position], rows.get(one.key).children[side + 1]];
        const broken = x !== null && !Number.isFinite(x);
        bar.classList.toggle("ae-not-finite", broken);
        bar.firstChild.style.setProperty("--ae-length", broken ? 1 : x > 0 ? Math.max(scales[side].at(x), 0.02) : 0);
        put(bar.lastChild, amount(x));
      });
    }
  }

  function mark(key, scroll) {
    for (const [own, row] of rows) row.setAttribute("aria-selected", own === key);
    if (scroll) scrollWithin(list, rows.get(key));
  }

  return { el, load, point, mark };
}
