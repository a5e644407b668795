// Where answers come from: the kernel behind a widget, or the table inside an exported page.
//
// A host has `state` (what the shell shows of the session), `request` to ask about that session,
// `command` to replace it by another, and `get`, `set` and `on` for the open view and stage.
// `on("dead", f)` hears when the kernel is gone; from then on `alive` is false.

export const GONE = "The kernel that made this explorer is gone. Run its cell again.";
const REST_MS = 800; // After so long with no change, the kernel renews the notebook's still picture.

function sorted(value) {
  if (Array.isArray(value)) return `[${value.map(sorted).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  return `{${keys.sort().map((key) => `${JSON.stringify(key)}:${sorted(value[key])}`)}}`;
}

function keyOf(name, params) {
  return name + sorted(params);
}

function unwrap(answer) {
  if (answer.error) throw Object.assign(new Error(), answer.error, { answered: true });
  return answer.value;
}

/** Where the front end does not show its kernel, only the first message that fails tells of its end. */
export function onDeath(model, die, signal) {
  const kernel = model.widget_manager?.kernel;
  const watch = (_, status) => /restarting|terminating|dead/.test(status) && die();
  kernel?.statusChanged.connect(watch);
  kernel?.disposed.connect(die);
  signal.addEventListener("abort", () => {
    kernel?.statusChanged.disconnect(watch);
    kernel?.disposed.disconnect(die);
  });
}

export function kernelHost(model, signal) {
  const prefix = Math.random().toString(36).slice(2); // One model may be on the page twice.
  const waiting = new Map();
  const mourners = [];
  let alive = true;
  let sent = 0;
  let state, answers;

  function load() {
    const snapshot = JSON.parse(model.get("_snapshot"));
    state = snapshot.state;
    answers = new Map(Object.entries(snapshot.answers));
  }

  function listen(event, handler) {
    model.on(event, handler);
    signal.addEventListener("abort", () => model.off(event, handler));
  }

  function send(message) {
    const id = `${prefix}-${sent++}`;
    return new Promise((resolve) => {
      waiting.set(id, resolve);
      try {
        if (alive) return model.send({ id, ...message });
      } catch {
        // Its channel is closed.
      }
      die();
    });
  }

  function die() {
    for (const resolve of waiting.values()) resolve({ error: { message: GONE } });
    waiting.clear();
    if (!alive) return;
    alive = false;
    for (const mourner of mourners) mourner();
  }

  load();
  listen("change:_snapshot", load);
  onDeath(model, die, signal);
  let resting;
  for (const name of ["_snapshot", "stage", "view"]) {
    listen(`change:${name}`, () => {
      clearTimeout(resting);
      resting = setTimeout(() => alive && !signal.aborted && model.send({ rested: true }), REST_MS);
    });
  }
  listen("msg:custom", ({ id, answer }) => {
    waiting.get(id)?.(JSON.parse(answer));
    waiting.delete(id);
  });

  return {
    live: true,
    get alive() {
      return alive;
    },
    get state() {
      return state;
    },
    async request(name, params, { fresh = false } = {}) {
      const key = keyOf(name, params);
      if (fresh || !answers.has(key)) answers.set(key, send({ request: name, params }));
      const answer = await answers.get(key);
      if (answer.error?.interrupted) answers.delete(key); // It may well succeed the next time.
      return unwrap(answer);
    },
    command: async (name, params) => unwrap(await send({ command: name, params })),
    get: (name) => model.get(name),
    set(name, value) {
      model.set(name, value);
      model.save_changes();
    },
    on(name, handler) {
      if (name === "dead") mourners.push(handler);
      else listen(`change:${name === "state" ? "_snapshot" : name}`, handler);
    },
  };
}

/** The answers of an exported page, by key: see `_Archive` in export.py. */
export async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const answers = new Map();
  for (const line of (await new Response(stream).text()).split("\n").slice(0, -1)) {
    const [key, answer] = JSON.parse(line);
    answers.set(key, answers.get(answer) ?? answer);
  }
  return answers;
}

export function pageHost({ state, answers, traits }) {
  const handlers = [];
  const missing =
    "This page does not hold that. Open the explorer in a notebook, or write a complete page.";
  return {
    live: false,
    alive: true,
    state,
    request: async (name, params) =>
      unwrap(answers.get(keyOf(name, params)) ?? { error: { message: missing } }),
    command: async () => unwrap({ error: { message: missing } }),
    get: (name) => traits[name],
    set(name, value) {
      if (traits[name] === value) return;
      traits[name] = value;
      for (const [watched, handler] of handlers) if (watched === name) handler();
    },
    on: (name, handler) => handlers.push([name, handler]),
  };
}
