// One array, large, a slice at a time. With a kernel, a slice is fetched in finer detail.

import { h, put } from "../dom.js";
import { drawnSlice } from "./heat.js";
import { isPooled, picture, shapeOf } from "./numbers.js";

/** How NumPy reads slice number `k`, such as `[4, :, :]`. */
function subscript({ shape, axes }, k) {
  const parts = shape.map(() => ":");
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (!axes.includes(axis)) [parts[axis], k] = [k % shape[axis], Math.floor(k / shape[axis])];
  }
  return `[${parts.join(", ")}]`;
}

/** `finer(k)` asks the kernel for a slice; a page that has none shows the slices that it holds. */
export function closeUp(app, { name, summary, role, finer }, closer) {
  const fetches = app.live && isPooled(summary);
  const count = fetches ? summary.full[0] : summary.grid[0];
  const body = h("div.ae-close-picture");
  const where = h("code");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: count - 1,
    value: 0,
    "aria-label": "Slice",
    oninput: () => app.attempt(show),
  });

  async function show() {
    const k = Number(slider.value);
    const slice = fetches ? await finer(k) : drawnSlice(summary, k);
    if (k !== Number(slider.value)) return;
    const [first, next] = [k, k + 1].map((n) => Math.floor((n * summary.full[0]) / count));
    const ends = [...new Set([first, next - 1])].map((n) => subscript(summary, n));
    put(where, summary.full[0] > 1 && ends.join(" to "), ends.length > 1 && ", pooled");
    put(body, picture(slice, body.clientWidth - 20, body.clientHeight - 50));
  }

  const head = h(
    "header",
    {},
    h("b", {}, name),
    h("span.ae-shape", {}, shapeOf(summary)),
    count > 1 && slider,
    where,
    closer,
  );
  const attrs = { role: "dialog", "aria-label": "Close-up" };
  return { el: h(`div.ae-close-up.ae-${role}`, attrs, head, body), show };
}
