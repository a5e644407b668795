// The way in for `watch`: anywidget calls `render`.

import { fitIn, keepHearing, stopper } from "../guest.js";
import { GONE, onDeath } from "../host.js";
import { openPanel } from "./panel.js";
import { unpackRun } from "./run.js";

export async function render({ model, el }) {
  await keepHearing(model, model.get("_id"));
  const life = new AbortController();
  let alive = true;

  function send(message) {
    try {
      if (alive) return model.send(message);
    } catch {
      // Its channel is closed.
    }
    panel.failed(GONE);
  }

  const panel = openPanel((step) => send({ open: step }), life.signal);
  const show = () => panel.show(unpackRun(model.get("picture")));
  function hear({ opened, caution, failed }) {
    if (opened !== undefined) panel.opened(opened, caution);
    if (failed) panel.failed(failed);
  }

  fitIn(el, model.get("_id"), life.signal);
  el.append(stopper(model, life.signal), panel.el);
  onDeath(model, () => (alive = false), life.signal);
  model.on("change:picture", show);
  model.on("msg:custom", hear);
  show();
  return () => {
    life.abort();
    model.off("change:picture", show);
    model.off("msg:custom", hear);
    send({ removed: true });
  };
}
