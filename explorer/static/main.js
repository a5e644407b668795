// The two ways in: anywidget calls `render`, and an exported page calls `openPage`.

import { kernelHost, pageHost, unpack } from "./host.js";
import { openShell } from "./shell.js";

export function render({ model, el }) {
  const life = new AbortController();
  el.append(openShell(kernelHost(model, life.signal), life.signal));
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
