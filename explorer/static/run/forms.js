// One form of a kernel: a listing, a loop nest, or its threads' accesses.

import { Listing } from "../code.js";
import { h, note, pane, plural, put } from "../dom.js";
import { nestPicture, revealSelection } from "./nest.js";
import { threadsPicture } from "./threads.js";
import { showBytes } from "./units.js";

function resources({ registers, shared_bytes, spilled_bytes, architecture, several }) {
  const figures = [
    `${plural(registers, "register")} a thread`,
    shared_bytes ? `${showBytes(shared_bytes)} of shared memory a block` : "no shared memory",
    spilled_bytes > 0 && `${showBytes(spilled_bytes)} spilled`,
  ];
  const words = `${several ? "At most " : ""}${figures.filter(Boolean).join(", ")}`;
  return h("p.ae-facts", {}, h("b", {}, words), h("small", {}, ` by ptxas, for ${architecture}`));
}

function schedule(steps) {
  const each = (step, i) => [h("code", {}, step, i < steps.length - 1 && ","), " "];
  return h("p.ae-facts", {}, h("small", {}, steps.length ? "Steps: " : "No steps."), steps.map(each));
}

export function codePane(app, name) {
  const listing = new Listing(app, `${name} code`);
  const { el, head, body } = pane(name);
  app.onSelect(
    (origin) => el.contains(origin) || revealSelection(app, body.querySelector(".ae-nest")),
  );
  el.dataset.code = name.toLowerCase();

  function pictureOf(form, finding) {
    if (form.nest) return nestPicture(form.nest, { finding });
    if (form.accesses) return threadsPicture(form);
    return form.lines && listing.el;
  }

  return {
    el,
    show(title, form, finding = null) {
      const { lines, language, remark, uses, steps } = form;
      head.firstChild.textContent = title;
      const picture = pictureOf(form, finding);
      const above = [remark && note(remark), uses && resources(uses), steps && schedule(steps)];
      // A listing that stays where it is keeps its focus and its place.
      if (above.some(Boolean) || body.firstChild !== picture) put(body, above.filter(Boolean), picture);
      if (!lines) return revealSelection(app, picture);
      listing.show(lines, language);
      listing.reveal(".ae-lit");
    },
  };
}
