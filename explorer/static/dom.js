// Elements from plain calls. A string child is always text, so users' names never become markup.
//
//     h("div.ae-item", { subjects: [12], onclick: open }, "h = ", h("b", {}, name))

const SVG = "http://www.w3.org/2000/svg";

function fill(el, classes, attrs, children) {
  for (const [name, value] of Object.entries(attrs ?? {})) {
    if (value == null || (value === false && !name.startsWith("aria-"))) continue;
    if (name.startsWith("on")) el.addEventListener(name.slice(2), value);
    else if (name === "subjects") el.dataset.subjects = value.join(" ");
    else el.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  el.classList.add(...classes.filter(Boolean));
  return put(el, children);
}

/** Replaces the children of `el`. Arrays are flattened, and null and false are left out. */
export function put(el, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child);
  }
  el.replaceChildren(fragment);
  return el;
}

export function h(selector, attrs, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, attrs, children);
}

export function s(selector, attrs, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, attrs, children);
}

export function button(label, onclick, attrs = {}) {
  return h("button.ae-button", { type: "button", onclick, ...attrs }, label);
}

/** A row of buttons of which one is pressed. `el.choose(value)` moves it without a callback. */
export function choice(labels, current, onchange, ariaLabel) {
  const el = h("span.ae-choice", { role: "group", "aria-label": ariaLabel });
  el.choose = (value) => {
    for (const b of el.children) b.setAttribute("aria-pressed", b.value === String(value));
  };
  for (const [value, label] of Object.entries(labels)) {
    const pick = () => {
      el.choose(value);
      onchange(value);
    };
    el.append(button(label, pick, { value }));
  }
  el.choose(current);
  return el;
}

export function menu(labels, current, onchange, ariaLabel) {
  const options = labels.map(([value, label]) =>
    h("option", { value, selected: value === current }, label),
  );
  const changed = (event) => onchange(event.target.value);
  return h("select.ae-menu", { "aria-label": ariaLabel, onchange: changed }, options);
}

/** A sentence, in which `name` between backticks is set as code. */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

const SIGNS = { info: "i", good: "✓", warn: "!", bad: "✗" };

export function note(text, kind = "info") {
  const sign = h("span.ae-sign", { "aria-hidden": true }, SIGNS[kind]);
  const words = h("span", {}, kind === "bad" || typeof text !== "string" ? text : prose(text));
  return h(`div.ae-note.ae-${kind}`, { role: kind === "bad" && "alert" }, sign, words);
}

/** An error from the kernel, in the place of what was asked for. Any other is thrown on. */
export function failure(error, retry) {
  if (!error.answered) throw error;
  const again = error.interrupted && button("Try again", retry);
  return h("div.ae-problem", {}, note(error.message, "bad"), again);
}

export function pane(title, ...tools) {
  const head = h("header.ae-head", {}, h("span.ae-title", {}, title), tools);
  const body = h("div.ae-body");
  return { el: h("section.ae-pane", {}, head, body), head, body };
}

/** NaN and the infinities arrive as text, since JSON cannot hold them. */
export const isNumber = (x) => typeof x === "number";

export function formatNumber(x, digits = 4) {
  if (!isNumber(x)) return { nan: "NaN", inf: "∞", "-inf": "−∞" }[x] ?? String(x);
  const size = Math.abs(x);
  const text =
    size !== 0 && (size < 1e-3 || size >= 1e6)
      ? x.toExponential(digits - 2).replace(/\.?0*e\+?/, "e")
      : String(Number.isInteger(x) ? x : Number(x.toPrecision(digits)));
  return text.replaceAll("-", "−");
}

export function plural(count, noun, many = `${noun}s`) {
  return `${count} ${count === 1 ? noun : many}`;
}

/** Scrolls `box`, and never the notebook around it, until `el` can be seen. */
export function scrollWithin(box, el) {
  if (!el) return;
  const outer = box.getBoundingClientRect();
  const inner = el.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 3;
  }
}

export function download(name, type, text) {
  const url = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

/** The kernel's refusal, as an answer that holds only a `remark`. */
export function asRemark(error) {
  if (!error.answered) throw error;
  return { remark: error.message };
}

export function onResize(el, signal, action) {
  const observer = new ResizeObserver(action);
  observer.observe(el);
  signal.addEventListener("abort", () => observer.disconnect());
  return observer;
}
