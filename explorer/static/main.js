// The two ways in: anywidget calls `render`, and an exported page calls `openPage`.

import { fitIn } from "./guest.js";
import { button, h, note } from "./dom.js";
import { kernelHost, pageHost, unpack } from "./host.js";
import { openShell } from "./shell/shell.js";

/**
 * If a busy browser takes over 2 s to load a widget, anywidget still draws it, but drops all its
 * messages from then on. It is loaded by now, so in JupyterLab they go straight to the base class.
 */
async function keepHearing({ widget_manager: manager }, id) {
  if (!manager?.kernel) return;
  const own = await manager.get_model(id);
  const base = Object.getPrototypeOf(own.constructor.prototype);
  own.comm?.on_msg(base._handle_comm_msg.bind(own));
}

/** Shown while the kernel is slow to answer, if Jupyter's own Interrupt cannot reach that work. */
function stopper(model, signal) {
  const stop = button("Stop", () => model.send({ stop: true }));
  const bar = h("div.ae-theme.ae-stopper", { hidden: true }, note("Still working…"), stop);
  const hear = ({ slow }) => slow === undefined || bar.toggleAttribute("hidden", !slow);
  model.on("msg:custom", hear);
  signal.addEventListener("abort", () => model.off("msg:custom", hear));
  return bar;
}

export async function render({ model, el }) {
  await keepHearing(model, model.get("_id"));
  const life = new AbortController();
  fitIn(el, model.get("_id"), life.signal);
  el.append(stopper(model, life.signal), openShell(kernelHost(model, life.signal), life.signal));
  return () => {
    life.abort();
    try {
      model.send({ removed: true });
    } catch {
      // The kernel is gone, and its memory with it.
    }
  };
}

export async function openPage({ state, traits }, packed) {
  const host = pageHost({ state, traits, answers: await unpack(packed) });
  document.body.append(openShell(host, new AbortController().signal));
}
