// The form that makes a step: its kind, and a control for each of its parameters.
//
//     [ split ▾ ]  [ i ▾ ]  factor [ 4 ]     →     split("i", 4)

import { button, h, menu, prose, put } from "../dom.js";

const isMany = (field) => field.at_least !== undefined;
const literal = (x) => (typeof x === "boolean" ? { true: "True", false: "False" }[x] : JSON.stringify(x));

/** As Python, without the arguments that are at their defaults. */
function written(kind, fields, values) {
  const parts = fields.flatMap((field) => {
    const value = values[field.name];
    if (!("default" in field)) return [value].flat().map(literal);
    return value === field.default ? [] : [`${field.name}=${literal(value)}`];
  });
  return `${kind}(${parts.join(", ")})`;
}

function firstValue(field, frame) {
  if (isMany(field)) return frame.loops.slice(1, 1 + field.at_least);
  if (field.names) return frame[field.names][0];
  return "default" in field ? field.default : field.first;
}

export function stepPicker(onstep, oncancel) {
  const el = h("form.ae-step-picker", { "aria-label": "Step", onsubmit: submit });
  const preview = h("code");
  let [kinds, frame, kind, values] = [{}, null, "split", {}];
  let [title, action] = ["", ""];

  const text = () => written(kind, kinds[kind].fields, values);

  function submit(event) {
    event.preventDefault();
    onstep(text());
  }

  function control(field) {
    const { name } = field;
    const value = values[name];
    const set = (next) => {
      values[name] = next;
      preview.textContent = text();
    };
    const offered = (frame[field.names] ?? field.values ?? []).map((x) => [String(x), String(x)]);
    if (isMany(field)) {
      const place = (k) => (chosen) => {
        set(value.toSpliced(k, 1, ...(chosen ? [chosen] : [])));
        draw();
      };
      const slots = value.length + 1 < frame.loops.length ? [...value, ""] : value;
      const options = (k) => (k < field.at_least ? offered : [["", "–"], ...offered]);
      return slots.map((chosen, k) => menu(options(k), chosen, place(k), `${name} ${k + 1}`));
    }
    if (field.names) return menu(offered, value, set, name);
    const labelled = (...content) => h("label", {}, content);
    if (field.values) {
      const pick = (chosen) => set(field.values.find((x) => String(x) === chosen));
      return labelled(name, menu(offered, String(value), pick, name));
    }
    if (typeof field.default === "boolean") {
      const onchange = (event) => set(event.target.checked);
      return labelled(h("input", { type: "checkbox", checked: Boolean(value), onchange }), name);
    }
    const oninput = ({ target }) => set(target.value === "" ? null : Number(target.value));
    return labelled(name, h("input", { type: "number", min: 1, value, required: !("default" in field), oninput }));
  }

  function choose(next, given = {}) {
    kind = next;
    const first = (field) => [field.name, given[field.name] ?? firstValue(field, frame)];
    values = Object.fromEntries(kinds[kind].fields.map(first));
    draw();
  }

  function draw() {
    const controls = () => [...el.querySelectorAll("select, input, button")];
    const focused = controls().indexOf(document.activeElement);
    if (!frame.loops.length) {
      return put(el, h("small", {}, "No loop is left. To write your own steps, press Clear."));
    }
    const { fields, purpose } = kinds[kind];
    const lacks = fields.some((field) => field.names && !frame[field.names].length);
    const names = Object.keys(kinds).map((name) => [name, name]);
    preview.textContent = lacks ? "" : text();
    put(
      el,
      h("div.ae-row", {}, h("b", {}, title), menu(names, kind, (next) => choose(next), "Kind of step")),
      h("small", {}, prose(purpose), lacks && " This kernel reads none."),
      !lacks && h("div.ae-row.ae-step-fields", {}, fields.map(control)),
      h(
        "div.ae-step-ready",
        {},
        preview,
        action === "Change" && button("Cancel", oncancel),
        h("button.ae-button.ae-primary", { type: "submit", disabled: lacks }, action),
      ),
    );
    controls()[focused]?.focus({ preventScroll: true });
  }

  return {
    el,
    /** A new step, on the loops of that frame. A draft stays while the frame does. */
    add(offered, after, count) {
      if (after === frame && action === "Add") return;
      [kinds, frame, title, action] = [offered, after, `New step ${count + 1}`, "Add"];
      choose(kind);
    },
    change(offered, before, step, count) {
      [kinds, frame, title, action] = [offered, before, `Step ${count}`, "Change"];
      choose(step.kind, step.arguments);
    },
  };
}
