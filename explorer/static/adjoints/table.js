// Each forward binding beside its adjoint bindings, with its value and its gradient.

import { h, put, scrollWithin } from "../dom.js";
import { wrappedCode } from "../quotes.js";
import { tile } from "./numbers.js";

export function tablePane(app) {
  const el = h("div.ae-pairs", { tabindex: 0, role: "group", "aria-label": "Bindings" });
  const reveal = () => el.offsetParent && scrollWithin(el, el.querySelector(".ae-lit"));
  app.onSelect((origin) => el.contains(origin) || reveal());

  function load({ mode, functions, shelf }) {
    const noun = mode === "reverse" ? "Adjoint" : "Tangent";
    const code = (name, text, depth) =>
      wrappedCode(text, { class: name, style: `margin-left: ${depth * 14}px` });
    const figures = (row, which, role, absent) =>
      h(
        "div",
        {},
        row.results.map((result) => {
          const name = row.results.length > 1 && result.name;
          const missing = result.value === null ? "did not run" : absent;
          return tile(name, shelf[result[which]], role, { room: 140, absent: missing });
        }),
      );
    const pair = (row) =>
      h(
        "div.ae-item.ae-pair",
        { subjects: row.subjects, tabindex: 0 },
        code("ae-forward-code", row.forward, row.depth),
        figures(row, "value", "value", ""),
        figures(row, "derivative", "derivative", "not needed"),
        row.derived ? code("ae-derived-code", row.derived, 0) : h("span"),
        row.loops &&
          h(
            "div.ae-wide",
            {},
            h("b", {}, "The gradient's kernels, as loops"),
            code("ae-derived-code", row.loops, 0),
          ),
      );
    const section = ({ name, note, rows, more }) => [
      (functions.length > 1 || note) && h("h4", {}, h("code", {}, name), h("span", {}, note)),
      rows.map(pair),
      more > 0 && h("p", {}, `${more} more bindings are in the listing of the Passes view.`),
    ];
    const titles = ["Forward", "Value", noun, `${noun} bindings`];
    put(
      el,
      h(
        "div.ae-pair.ae-titles",
        {},
        titles.map((t) => h("span", {}, t)),
      ),
      functions.map(section),
    );
    requestAnimationFrame(reveal);
  }

  return { el, load };
}
