// What a run gave beside what NumPy gave, and the time that each took.

import { formatNumber, h, note, plural, prose } from "../dom.js";
import { showBytes, showTime } from "./units.js";

const NAMES = { native: "Native code", bound: "Native, sizes bound", numpy: "NumPy" };

export function bar(fraction) {
  return h("span.ae-meter", {}, h("span", { style: `width: ${Math.max(100 * fraction, 0.5)}%` }));
}

function speed({ speedup }) {
  const times = (ratio) => `${Number(Math.max(ratio, 1 / ratio).toPrecision(2))}×`;
  const [least, most = least] = speedup;
  const unsure = speedup.length > 1 ? " The machine is busy: run again for a closer figure." : "";
  if (least < 1.1 && most > 1 / 1.1) return `Native code and NumPy are about as fast.${unsure}`;
  const range = (least > 1 ? speedup : speedup.toReversed()).map(times).join(" to ");
  return `Native code is ${range} ${least > 1 ? "faster" : "slower"} than NumPy.${unsure}`;
}

function found({ problem, source }) {
  const where = source && [`${source.where}: `, h("code", {}, source.text), ". "];
  const said = note([where, prose(problem)], "warn");
  said.classList.add("ae-found");
  return said;
}

/** One line, which stays in sight whatever else is open. */
export function verdict(run) {
  if (run.finding) return found(run.finding);
  if (!run.agreement) return note(run.no_numpy, "warn");
  const agree = run.agreement === "good";
  const said = agree ? "The results agree with NumPy's." : "The results differ from NumPy's.";
  const untimed = run.emulated
    ? "The emulator found no race. Its speed is not a GPU's, so it is not timed."
    : "It was stopped before it was timed.";
  return note(`${said} ${run.speedup ? speed(run) : untimed}`, agree ? "good" : "warn");
}

export function results(run) {
  const times = Object.entries(run.times ?? {});
  const longest = Math.max(...times.map(([, seconds]) => seconds));
  const tape = run.tape ? `, of which the tape took ${showBytes(run.tape)}` : "";
  const columns = ["", run.emulated ? "Emulator" : "Native code", ...(run.agreement ? ["NumPy", "Largest gap"] : [])];
  return h(
    "div.ae-results",
    { tabindex: 0, role: "group", "aria-label": "Results" },
    h(
      "div.ae-times",
      {},
      times.map(([name, seconds]) => [
        h("span", {}, NAMES[name]),
        bar(seconds / longest),
        h("b", {}, showTime(seconds)),
      ]),
    ),
    h(
      "small",
      {},
      run.speedup &&
        "The best of many calls, taken in turns. NumPy runs the same module, as printed before Legalize. ",
      run.workspace !== undefined && `Native code used ${showBytes(run.workspace)} of workspace${tape}.`,
    ),
    h(
      "table.ae-values",
      {},
      h(
        "tr",
        {},
        columns.map((title) => h("th", {}, title)),
      ),
      run.results.map(({ name, shape, ours, numpy, gap }) =>
        h(
          "tr",
          {},
          h("th", {}, h("code", {}, name), " ", h("small", {}, shape)),
          [ours, numpy, run.agreement && (gap === null ? "" : formatNumber(gap, 2))]
            .slice(0, columns.length - 1)
            .map((text) => h("td", {}, h("code", {}, text))),
        ),
      ),
    ),
    run.more > 0 && h("small", {}, `And ${plural(run.more, "more result")}.`),
  );
}
