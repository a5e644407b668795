// The inputs pane: each argument's type, a slider for each size and scalar, and what was done to
// the example. A click on an axis makes it symbolic.

import { button, formatNumber, h, menu, note, pane, put } from "../dom.js";

/** For a narrow box, in which 0.000001 would be cut down to a zero. */
function briefly(x) {
  if (Number.isInteger(x)) return x;
  const rounded = Number(x.toPrecision(7));
  return Math.abs(x) < 1e-3 ? rounded.toExponential() : rounded;
}

export function inputsPane(/** @type {App} */ app) {
  const { el, body } = pane("Inputs");
  const rows = h("div.ae-arguments");
  const notes = h("div.ae-notes");
  let shape = null;
  let setters = [];
  let sending = false;
  let next = null;

  /** One command at a time: of those made meanwhile by a moving slider, only the last is sent. */
  function send(name, params) {
    next = [name, params];
    if (sending) return;
    sending = true;
    app.attempt(async () => {
      try {
        while (next) {
          const [name, params] = next;
          next = null;
          await app.host.command(name, params);
        }
      } finally {
        sending = false;
        next = null;
        setters.forEach((set) => set(app.host.state));
      }
    });
  }

  function slider(label, [min, max, step], read, change) {
    if (!app.live) return h("code", {}, formatNumber(read(app.host.state)));
    const moved = ({ target }) => {
      if (target.value === "") return;
      (target === range ? number : range).value = target.value;
      change(Number(target.value));
    };
    const range = h("input", {
      type: "range",
      min,
      max,
      step,
      "aria-label": label,
      oninput: moved,
    });
    const attrs = { type: "number", step: "any", "aria-label": `Value of ${label}` };
    const number = h("input", { ...attrs, onchange: moved });
    setters.push((state) => (range.value = number.value = briefly(read(state))));
    return h("span.ae-slider", {}, range, number);
  }

  function axis(path, { size, symbolic, free }, position) {
    if (!free || !app.live) return h(symbolic ? "b" : "span", {}, size);
    const title = `Make axis ${position} of ${path} ${symbolic ? "concrete" : "symbolic"}`;
    const toggle = () => send("toggle_axis", { path, axis: position });
    const attrs = { class: "ae-axis-switch", title, "aria-label": title, "aria-pressed": symbolic };
    return button(size, toggle, attrs);
  }

  function control({ path, dtype, axes, fixed, range }, i) {
    if (fixed !== undefined) return h("code", {}, fixed);
    if (range) {
      const change = (value) => send("set_scalar", { path, value });
      return slider(path, range, (state) => state.inputs[i].value, change);
    }
    const sizes = axes.map((item, position) => [position > 0 && ", ", axis(path, item, position)]);
    return h("code", {}, `${dtype}[`, sizes, "]");
  }

  function build(state) {
    setters = [];
    const inputs = state.inputs.map((input, i) => [
      h("code.ae-item", { subjects: input.subjects, title: input.path }, input.path),
      control(input, i),
    ]);
    const sizes = state.sizes.map(({ name, most }, i) => {
      const change = (size) => send("resize", { name, size });
      const read = (state) => state.sizes[i].value;
      const moved = slider(`size ${name}`, [0, most, 1], read, change);
      const others = state.sizes.filter((x) => x.name !== name).map((x) => [x.name, `= ${x.name}`]);
      if (app.live && state.ties && others.length) {
        const tie = (to) => send("tie", { name, to });
        const chooser = menu([["", "tie"], ...others], "", tie, `Tie ${name} to another size`);
        setters.push(() => (chooser.value = ""));
        moved.append(chooser);
      }
      return [h("code.ae-symbol", {}, name), moved];
    });
    const more = state.more_inputs > 0 && [h("span"), h("small", {}, `and ${state.more_inputs} more`)];
    const focused = [...rows.querySelectorAll("button")].indexOf(document.activeElement);
    put(rows, sizes, inputs, more);
    rows.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  }

  function show(state) {
    // The controls stay while only their values change, so a slider can be held through that.
    const now = JSON.stringify([state.inputs, state.sizes], (key, x) => (key === "value" ? 0 : x));
    const isNew = now !== shape;
    if (isNew) build(state);
    shape = now;
    if (isNew || !sending) setters.forEach((set) => set(state));
    const free = app.live && state.inputs.some(({ axes }) => axes?.some((item) => item.free));
    const hint = free && !state.sizes.length && h("small", {}, "Click a size to make it symbolic.");
    put(
      notes,
      state.notes.map((text) => note(text)),
      hint,
    );
  }

  el.classList.add("ae-inputs-pane");
  body.append(rows, notes);
  return { el, show };
}
