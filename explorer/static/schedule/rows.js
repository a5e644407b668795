// The list of a kernel's steps, each with the time that the kernel takes once it has been taken.

import { button, h, put, scrollWithin } from "../dom.js";
import { bar } from "../run/results.js";
import { showTime } from "../run/units.js";

/** `times` has an entry for each frame that is timed. With `edit`, a step can be changed. */
export function stepRows(el, frames, current, times, open, edit) {
  const automatic = times.findLast((each) => each?.automatic)?.automatic;
  const longest = Math.max(automatic?.seconds ?? 0, ...times.map((each) => each?.cost?.seconds ?? 0));
  const timed = ({ seconds }) => h("span.ae-step-time", {}, bar(seconds / longest), showTime(seconds));
  const tool = (sign, label, action) => button(sign, action, { class: "ae-icon", title: label, "aria-label": label });

  function row({ text }, count) {
    const { cost, limit } = times[count] ?? {};
    const name = count ? h("code", {}, text) : h("span", {}, "plain loops");
    const time = cost ? timed(cost) : limit && h("span.ae-step-time", {}, h("span"), "too slow");
    return h(
      "div.ae-step-row",
      { "aria-current": count === current },
      h("button.ae-step-name", { type: "button", onclick: () => open(count) }, h("small", {}, count || ""), name, time),
      count > 0 &&
        edit && [
          tool("✎", `Change step ${count}`, () => edit.change(count)),
          tool("✕", `Remove step ${count}`, () => edit.remove(count)),
        ],
    );
  }

  const buttons = () => [...el.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const isMoved = el.dataset.current !== `${current} ${frames.length}`;
  const rival = automatic && h("div.ae-step-name", {}, h("small"), h("span", {}, "the automatic schedule"), timed(automatic));
  el.dataset.current = `${current} ${frames.length}`;
  el.classList.toggle("ae-editable", Boolean(edit));
  put(el, frames.map(row), rival && h("div.ae-step-row.ae-rival", {}, rival));
  buttons()[focused]?.focus({ preventScroll: true });
  if (isMoved) scrollWithin(el, el.children[current]);
}
