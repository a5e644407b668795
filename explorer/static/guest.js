// Fitting into whichever page holds a widget, knowing nothing of its classes or its variables.

import { button, h, note, onResize } from "./dom.js";

const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
const isDark = ([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue < 128;

/** The first opaque background behind `el`. A frame may have none, and then its text tells. */
function paperBehind(el) {
  for (let at = el; at; at = at.parentElement ?? at.getRootNode().host) {
    const colour = getComputedStyle(at).backgroundColor;
    if (colour.startsWith("rgb(")) return colour;
  }
  return isDark(channels(getComputedStyle(el).color)) ? "rgb(255, 255, 255)" : "rgb(30, 30, 30)";
}

function followTheme(el, signal) {
  function read() {
    if (!el.isConnected) return;
    const paper = paperBehind(el);
    const dark = isDark(channels(paper));
    el.style.setProperty("--ae-page-paper", paper);
    el.style.setProperty("--ae-page-text", dark ? "#fff" : "#14181f");
    el.style.colorScheme = dark ? "dark" : "light";
  }

  // A new theme changes the colour of the text that this inherits, which starts a transition.
  const style = "position: absolute; transition: color 1ms";
  el.append(h("span", { style, ontransitionend: read }));
  onResize(el, signal, read);
}

/** The picture that a saved notebook keeps is another output, which hides while this one lives. */
function hideStill(id, signal) {
  const rule = h("style", {}, `.ae-of-${id} { display: none }`);
  document.head.append(rule);
  signal.addEventListener("abort", () => rule.remove());
}

export function fitIn(el, id, signal) {
  el.style.position = "relative";
  followTheme(el, signal);
  hideStill(id, signal);
}

/**
 * If a busy browser takes over 2 s to load a widget, anywidget still draws it, but drops all its
 * messages from then on. It is loaded by now, so in JupyterLab they go straight to the base class.
 */
export async function keepHearing({ widget_manager: manager }, id) {
  if (!manager?.kernel) return;
  const own = await manager.get_model(id);
  const base = Object.getPrototypeOf(own.constructor.prototype);
  own.comm?.on_msg(base._handle_comm_msg.bind(own));
}

/** Shown while the kernel is slow to answer, if Jupyter's own Interrupt cannot reach that work. */
export function stopper(model, signal) {
  const stop = button("Stop", () => model.send({ stop: true }));
  const bar = h("div.ae-theme.ae-stopper", { hidden: true }, note("Still working…"), stop);
  const hear = ({ slow }) => slow === undefined || bar.toggleAttribute("hidden", !slow);
  model.on("msg:custom", hear);
  signal.addEventListener("abort", () => model.off("msg:custom", hear));
  return bar;
}
