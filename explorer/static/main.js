// The two ways in: anywidget calls `render`, and an exported page calls `openPage`.

import { fitIn, keepHearing, stopper } from "./guest.js";
import { kernelHost, pageHost, unpack } from "./host.js";
import { openShell } from "./shell/shell.js";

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
