// The Run button, which is a Stop button while the example runs, and the line that says how it went.

import { button, h, note, put } from "../dom.js";
import { verdict } from "./results.js";

const LONG_LIMIT = 120; // seconds

/** `onrun(outcome)` hears of each run's end, and of its start with null: old numbers must go. */
export function runner(/** @type {App} */ app, isBound, onrun) {
  let turn = 0;
  let running = false;
  let stop = false;
  const status = h("div.ae-outcome", { "aria-live": "polite" });
  const press = () => (running ? (stop = true) : app.attempt(() => run({ pressed: true })));
  const el = button("Run", press, { class: "ae-primary ae-run", hidden: !app.live });

  function setRunning(value) {
    running = value;
    stop = false;
    el.classList.toggle("ae-running", running);
    el.textContent = running ? "Stop" : "Run";
  }

  async function ask(mine, limit) {
    if (!app.live) return app.request("run.measure", {});
    let outcome = await app.request("run.start", { bound: isBound(), limit }, { fresh: true });
    while (outcome.running && mine === turn) {
      outcome = await app.request("run.wait", { stop }, { fresh: true });
    }
    return outcome;
  }

  function stopped(limit) {
    if (!limit) return note("Stopped.");
    const longer = () => app.attempt(() => run({ limit: LONG_LIMIT }));
    return [
      note(
        `Stopped after ${limit} s. For these inputs it is slow, or a loop in it never ends.`,
        "warn",
      ),
      app.live && limit < LONG_LIMIT && button(`Allow ${LONG_LIMIT} s`, longer),
    ];
  }

  async function run({ limit = undefined, pressed = false } = {}) {
    const mine = ++turn;
    setRunning(true);
    put(status, note("Running…"));
    onrun(null, pressed);
    const outcome = await ask(mine, limit).catch((error) => ({ error }));
    if (mine !== turn) return;
    setRunning(false);
    if (!outcome.results && !outcome.finding) onrun({ unfinished: true }, false);
    if (outcome.error) {
      if (!outcome.error.answered) throw outcome.error;
      return put(status, note(outcome.error.message, app.live ? "bad" : "info"));
    }
    if (!outcome.results && !outcome.finding) return put(status, stopped(outcome.stopped));
    put(status, verdict(outcome), !app.live && outcome.times && h("small", {}, "Timed when this page was made."));
    onrun(outcome, false);
  }

  put(status, h("small", {}, "Run gives the example's results and time, beside NumPy's."));
  // Once it has run, each change of the example runs it again.
  return { el, status, rerun: (always) => (always || turn > 0 || !app.live) && run() };
}
