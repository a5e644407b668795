// The three measures of a cost, and how they are written.

import { h } from "../dom.js";
import { showBytes, showFlops, showTime } from "../run/units.js";

export const MEASURES = {
  flops: { name: "operations", show: showFlops },
  bytes: { name: "bytes", show: showBytes },
  seconds: { name: "time", show: showTime },
};

export const ESTIMATE = "≈ marks an estimate: data decide how often something runs, or what it reads.";

export function figure(cost, measure) {
  const isRough = cost.exact === false && measure !== "seconds";
  return `${isRough ? "≈" : ""}${MEASURES[measure].show(cost[measure])}`;
}

/** Those measures in a row, with the `chosen` one in bold. */
export function figures(cost, measures = Object.keys(MEASURES), chosen = null) {
  return measures.map((name) => h(name === chosen ? "b" : "span", {}, figure(cost, name)));
}

export function percent(fraction) {
  return fraction < 0.005 ? "under 1%" : `${Math.round(100 * fraction)}%`;
}
