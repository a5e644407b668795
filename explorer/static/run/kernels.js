// The list of a program's kernels, of which one is open. It follows the shared selection.

import { h, pane, put, scrollWithin } from "../dom.js";

/** The position of the kernel that has most in common with these subjects, if any has. */
function likeliest(kernels, subjects) {
  const scores = kernels.map((kernel) => {
    const common = kernel.subjects.filter((id) => subjects.has(id)).length;
    return common / (kernel.subjects.length + subjects.size - common || 1);
  });
  const best = Math.max(0, ...scores);
  return best ? scores.indexOf(best) : null;
}

/** The position of the selection's kernel: for a source line, the forward one. */
export function selectedAmong(app, kernels) {
  const { chosen, selection, host } = app;
  const forward = chosen.filter((id) => host.state.subjects[id]?.forward === undefined);
  return likeliest(kernels, new Set(forward.length ? forward : chosen)) ?? likeliest(kernels, selection);
}

export class KernelList {
  /** `onchange` hears when the user opens another kernel, here or by a selection elsewhere. */
  constructor(app, onchange) {
    const { el, head, body } = pane("Kernels");
    this.box = h("div.ae-kernels", { role: "group", "aria-label": "Kernels" });
    this.app = app;
    this.el = el;
    this.head = head;
    this.onchange = onchange;
    this.kernels = [];
    this.current = 0;
    body.append(this.box);
    app.onSelect((origin) => {
      if (!el.checkVisibility() || el.parentElement.contains(origin)) return;
      const position = this.selected();
      if (position !== null && position !== this.current) this.open(position);
    });
  }

  set title(text) {
    this.head.firstChild.textContent = text;
  }

  /** `detail(kernel)` gives what stands beside its name, and `more(kernel)` a second line. */
  show(kernels, detail, more = (_kernel) => null) {
    const focused = [...this.box.children].indexOf(document.activeElement);
    this.kernels = kernels;
    const row = (kernel, position) =>
      h(
        `button.ae-item.ae-kernel-row.${kernel.adjoint ? "ae-adjoint" : "ae-forward"}`,
        {
          type: "button",
          subjects: kernel.subjects.length ? kernel.subjects : null,
          title: kernel.formula,
          onclick: () => this.open(position),
        },
        h("b", {}, kernel.name),
        detail(kernel),
        more(kernel),
      );
    put(this.box, kernels.map(row));
    this.box.children[focused]?.focus({ preventScroll: true });
    this.choose(this.current);
  }

  selected() {
    return selectedAmong(this.app, this.kernels);
  }

  /** Marks that kernel, or none for null. */
  choose(position) {
    const last = this.kernels.length - 1;
    this.current = position === null ? null : Math.max(Math.min(position, last), 0);
    [...this.box.children].forEach((row, i) =>
      row.setAttribute("aria-current", i === this.current),
    );
    scrollWithin(this.box, this.box.children[this.current]);
  }

  open(position) {
    this.choose(position);
    this.onchange();
  }
}
