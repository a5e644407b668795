// The minimap of a ladder that is too long for its pane: a strip beside it, which covers nothing.

import { h, put } from "../dom.js";

// The first of these that a box has, or holds, gives it its colour on the map.
const COLOURS = {
  ".ae-lit": "selected",
  ".ae-fault-box": "bad",
  ".ae-added": "added",
  ".ae-removed": "removed",
  ".ae-adjoint": "adjoint-fill",
  ".ae-forward": "forward-fill",
};

export class Overview {
  constructor(viewport) {
    this.viewport = viewport;
    this.sight = h("div.ae-sight");
    this.el = h("div.ae-ladder-map", { "aria-hidden": true });
    viewport.addEventListener("scroll", () => this.place());
    for (const name of ["pointerdown", "pointermove"]) {
      this.el.addEventListener(name, (event) => event.buttons === 1 && this.steer(event));
    }
  }

  show() {
    const { scrollHeight, clientHeight, firstChild } = this.viewport;
    const isNeeded = scrollHeight > clientHeight + 1;
    this.el.classList.toggle("ae-needed", isNeeded);
    if (!isNeeded) return put(this.el);
    const whole = firstChild.getBoundingClientRect();
    const dots = [...this.viewport.querySelectorAll(".ae-cell > .ae-node")].map((el) => {
      const { top, left, width, height } = el.getBoundingClientRect();
      const mark = Object.keys(COLOURS).find((x) => el.matches(x) || el.querySelector(x));
      const percent = (length, of) => `${(100 * length) / of}%`;
      const style =
        `top: ${percent(top - whole.top, whole.height)}; height: ${percent(height, whole.height)};` +
        `left: ${percent(left - whole.left, whole.width)}; width: ${percent(width, whole.width)};` +
        `background: var(--ae-${COLOURS[mark]})`;
      return h("div", { style });
    });
    put(this.el, dots, this.sight);
    this.place();
  }

  place() {
    const { scrollTop, scrollHeight, clientHeight } = this.viewport;
    this.sight.style.top = `${(100 * scrollTop) / scrollHeight}%`;
    this.sight.style.height = `${(100 * clientHeight) / scrollHeight}%`;
  }

  steer(event) {
    const { top, height } = this.el.getBoundingClientRect();
    const { scrollHeight, clientHeight } = this.viewport;
    this.el.setPointerCapture(event.pointerId);
    this.viewport.scrollTop = ((event.clientY - top) / height) * scrollHeight - clientHeight / 2;
  }
}
