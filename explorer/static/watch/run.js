// The picture that the kernel sends, unpacked: see picture.py.

import { formatNumber } from "../dom.js";

const NO_VALUE = -1e4;
const QUANTILES = 5;

const bytesOf = (view) =>
  view.buffer ? view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength) : view;

/** Each series gets its `sizes` and `bands`: those of its value, and those of its gradient. */
export function unpackRun(picture) {
  const logarithms = new Float32Array(bytesOf(picture.sizes));
  const fractions = new Float32Array(bytesOf(picture.quantiles));
  const part = (all, k, length) => [...all.subarray(k * length, (k + 1) * length)];
  const series = picture.series.map((one, i) => ({
    ...one,
    sizes: [0, 1].map((side) =>
      part(logarithms, 2 * i + side, picture.steps.length).map((x) => (x === NO_VALUE ? null : 10 ** x)),
    ),
    bands: [0, 1].map((side) =>
      Array.from({ length: QUANTILES }, (_, q) =>
        part(fractions, (2 * i + side) * QUANTILES + q, picture.sampled.length).map((x) => x * one.scales[side]),
      ),
    ),
  }));
  return { ...picture, series, losses: [...new Float64Array(bytesOf(picture.losses))] };
}

/** The position of the one among `steps` that is closest. */
export function nearest(steps, step) {
  let best = 0;
  steps.forEach((other, k) => {
    if (Math.abs(other - step) < Math.abs(steps[best] - step)) best = k;
  });
  return best;
}

export const count = (step) => step.toLocaleString("en");

export function amount(x) {
  if (x === null) return "–";
  return Number.isFinite(x) ? formatNumber(x, 3) : String(x).replace("Infinity", "∞");
}
