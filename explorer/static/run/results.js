// What a run gave, and its time beside NumPy's.

import { h } from "../dom.js";
import { showTime } from "./units.js";

export function bar(share, kind = "") {
  return h(
    "span.ae-meter",
    {},
    h(`span.${kind}`, { style: `width: ${Math.max(100 * share, 0.5)}%` }),
  );
}

export function results(general, bound) {
  const times = [
    ["Native code", general.native],
    ["Native, sizes bound", bound?.native],
    ["NumPy", general.numpy, "The same module, as printed before Legalize, under plain NumPy"],
  ].filter(([, seconds]) => seconds !== undefined);
  const longest = Math.max(...times.map(([, seconds]) => seconds));
  const ratio = general.numpy / general.native;
  const factor = Number(Math.max(ratio, 1 / ratio).toPrecision(2));
  const verdict = `Native code is ${factor}× ${ratio >= 1 ? "faster" : "slower"} than the printed module under NumPy.`;
  return [
    h(
      "div.ae-times",
      {},
      times.map(([name, seconds, title]) => [
        h("span", { title }, name),
        bar(seconds / longest),
        h("b", {}, showTime(seconds)),
      ]),
      h("small", {}, general.numpy === undefined ? general.untimed : verdict),
    ),
    h(
      "div.ae-values",
      { tabindex: 0, role: "group", "aria-label": "Results" },
      general.results.map(({ name, text }) => [
        h("code", { title: name }, h("b", {}, name)),
        h("code", { title: text }, text),
      ]),
    ),
  ];
}
