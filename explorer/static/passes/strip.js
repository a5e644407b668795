// The pipeline as a row of passes, and the table in which they are switched and reordered.

import { button, h, note, put } from "../dom.js";

export const LLVM = "llvm"; // in the place of a stage's index

function chip({ name, stage, idle = false, on = true }, choose) {
  const ran = stage !== undefined;
  const why = !ran ? (on ? "did not run" : "switched off") : idle && "did nothing";
  return h(
    `button.ae-chip.${!ran ? "ae-off" : idle ? "ae-idle" : ""}`,
    {
      type: "button",
      "data-stage": stage,
      "aria-label": why ? `${name}, ${why}` : name,
      title: why && `${name} ${why}`,
      disabled: !ran,
      onclick: () => choose(stage),
    },
    name,
  );
}

function setting(/** @type {App} */ app, { name, position, on, lock }, movable) {
  const send = (command, params) =>
    app.attempt(() => app.host.command(command, { position, ...params }));
  const mover = (sign, word, to) =>
    button(sign, () => send("move_pass", { to }), {
      "aria-label": `Run ${name} ${word}`,
      title: `Run ${name} ${word}`,
      disabled: to < 0 || to >= movable,
    });
  const box = h("input", {
    type: "checkbox",
    checked: on,
    disabled: Boolean(lock),
    "aria-label": `Run ${name}`,
    onchange: () => send("switch_pass", { on: box.checked }),
  });
  const rest =
    position < movable
      ? h("span", {}, mover("↑", "earlier", position - 1), mover("↓", "later", position + 1))
      : h("small", {}, lock ? `Locked. ${lock}` : "It works on kernels, so it keeps its place.");
  return h("div.ae-setting", {}, h("label", {}, box, name), rest);
}

export function passStrip(/** @type {App} */ app, choose) {
  const row = h("div.ae-strip", { role: "group", "aria-label": "Passes" });
  const settings = h("div.ae-settings", { hidden: true });
  const notes = h("div.ae-notes");
  const flip = () => opener.setAttribute("aria-pressed", !(settings.hidden = !settings.hidden));
  const opener = button("Arrange", flip, { title: "Switch passes off, or reorder them" });
  let shown = null;
  let current = null;

  function draw({ chips, movable, failure, llvm }) {
    const { no_gradient } = app.host.state;
    put(
      row,
      chips.map((item) => chip(item, choose)),
      llvm && chip({ name: "LLVM", stage: LLVM }, choose),
    );
    const focused = settings.contains(document.activeElement) && document.activeElement.ariaLabel;
    const own = chips.filter(({ position }) => position !== undefined);
    put(
      settings,
      own.map((item) => setting(app, item, movable)),
    );
    const controls = [...settings.querySelectorAll(":enabled")];
    if (focused) (controls.find((el) => el.ariaLabel === focused) ?? opener).focus();
    put(
      notes,
      no_gradient ? note(no_gradient, "warn") : null,
      failure ? note(failure, "bad") : null,
    );
  }

  function show(data, stage = current) {
    if (data === shown && stage === current) return;
    if (data !== shown) draw(data);
    [shown, current] = [data, stage];
    for (const el of row.querySelectorAll("[data-stage]")) {
      const isCurrent = el.dataset.stage === String(stage);
      el.setAttribute("aria-current", isCurrent);
      if (isCurrent) row.scrollLeft = el.offsetLeft - row.offsetLeft - row.clientWidth / 2;
    }
  }

  return { el: row, opener, settings, notes, show };
}
