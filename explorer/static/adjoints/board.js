// The forward graph with a value and a derivative on each node, as they stand at one step.

import { h, s } from "../dom.js";
import { GraphPane } from "../graph.js";
import { glyph } from "./numbers.js";

const ROOM = 34; // The kernel leaves this much under the words of each node.

/** Inside its loop a carried variable has a prime, since the loop's result has the same name. */
function keysOf(node) {
  const primed = node.vars.map((name) => `${name}'`);
  return { carried: primed, group: [...primed, ...node.vars] }[node.kind] ?? node.vars;
}

function slot(name, x, width, content) {
  return s(
    `g.ae-slot.${name}`,
    { transform: `translate(${x} 1)` },
    s("rect.ae-well", { width, height: ROOM - 7, rx: 4 }),
    s("g", { transform: "translate(3 3)" }, content(width - 6, ROOM - 13)),
  );
}

const word = (text) => (width, height) =>
  s("text.ae-figure", { x: width / 2, y: height / 2 + 5, "text-anchor": "middle" }, text);

function slots(node, name, value, derivative, state, saved) {
  const width = Math.min((node.w - 16) / 2, 84);
  const left = (node.w - 2 * width - 4) / 2;
  const picture = (summary) => (w, tall) => glyph(summary, w, tall);
  const alone = state === "none";
  return s(
    "g.ae-slots",
    { "data-name": name, "data-state": state },
    slot("ae-value", alone ? (node.w - width) / 2 : left, width, picture(value)),
    !alone &&
      slot(
        `ae-derivative.ae-${state}`,
        left + width + 4,
        width,
        derivative ? picture(derivative) : word("?"),
      ),
    saved && tapeBadge(node),
  );
}

function tapeBadge(node) {
  return s(
    "g.ae-saved",
    { transform: `translate(-8 ${ROOM - node.h - 11})` },
    s("title", {}, "Saved on the tape for the backward sweep"),
    s("rect", { width: 40, height: 16, rx: 8 }),
    s("text", { x: 20, y: 12, "text-anchor": "middle" }, "tape"),
  );
}

export function boardKey(mode) {
  const item = (name, sample, text) => h("span", {}, h(`span.ae-swatch.${name}`, {}, sample), text);
  return h(
    "div.ae-legend.ae-board-key",
    {},
    item("ae-value", "", "value"),
    item("ae-derivative", "", mode === "reverse" ? "adjoint" : "tangent"),
    item("ae-partial", "", "sum so far"),
    item("ae-waiting", "?", "not reached yet"),
  );
}

export class Board {
  constructor(app, oncall) {
    this.app = app;
    this.toggled = [];
    const ontoggle = (key) => {
      const others = this.toggled.filter((other) => other !== key);
      const toggled = others.length < this.toggled.length ? others : [...others, key];
      app.attempt(async () => {
        await app.request("adjoints.graph", { function: this.function, toggled });
        this.toggled = toggled;
        await this.show(...this.last);
      });
    };
    this.graph = new GraphPane(app, {
      title: "",
      ontoggle: app.live ? ontoggle : undefined,
      oncall,
    });
    this.el = this.graph.el;
  }

  async show(state, position) {
    const { walk } = state;
    const last = (this.last = [state, position]);
    const step = walk.steps[position - 1];
    const name = walk.frames[step?.frame ?? 0].function;
    const picture = await this.app.request("adjoints.graph", {
      function: name,
      toggled: this.toggled,
    });
    if (last !== this.last) return; // The user has stepped on meanwhile.
    if (picture !== this.picture || state !== this.state) {
      Object.assign(this, { picture, state, function: name, drawn: new Map() });
      this.graph.show(picture);
    }
    if (picture.failed) return;
    this.fill(state, position, step);
    this.point(walk, step);
  }

  fill(state, position, step) {
    const { walk } = state;
    const visible = state.visible(position);
    const known = state.derivatives(position);
    const saved = new Set(walk.saved[this.function]);
    this.graph.unmark("ae-faint");
    for (const node of this.graph.shown) {
      if (["stub", "output"].includes(node.kind) || !node.vars.length) continue;
      // A closed group shows what the step is about, or else its last value.
      const names = keysOf(node).filter((name) => visible.has(name));
      const active = names.filter((name) => state.reached.has(`${visible.get(name)} ${name}`));
      const name = names.find((name) => name === step?.target) ?? active.at(-1) ?? names.at(-1);
      const frame = visible.get(name);
      const found = known.get(`${frame} ${name}`);
      const waiting = active.includes(name) ? "waiting" : "none";
      const status = found ? (found.final ? "final" : "partial") : waiting;
      if (!name && node.kind !== "input") this.graph.mark(node, "ae-faint");
      const signature = [frame, name, found?.number, status].join();
      if (this.drawn.get(node) === signature) continue;
      this.drawn.set(node, signature);
      const value = name && walk.shelf[walk.frames[frame].values[name]];
      const onTape = names.some((name) => saved.has(name));
      const overlay = value && slots(node, name, value, walk.shelf[found?.number], status, onTape);
      this.graph.overlay(node, overlay || null);
    }
  }

  point(walk, step) {
    const { graph } = this;
    const flow = walk.mode === "reverse" ? "ae-flow" : "ae-flow-on";
    for (const name of ["ae-current", "ae-receiving", "ae-flow", "ae-flow-on"]) graph.unmark(name);
    const named = (name) => name && graph.shown.find((node) => keysOf(node).includes(name));
    if (!step) {
      const start = walk.mode === "reverse" ? graph.shown.filter((n) => n.kind === "output") : [];
      return graph.reveal(start.length ? start : graph.shown.slice(0, 1));
    }
    const current = step.binding !== null && graph.node({ binding: step.binding });
    const target = named(step.target);
    const operands = step.along.map(named).filter(Boolean);
    if (current) graph.mark(current, "ae-current");
    const handedOn = !step.target && step.sets.length > 0;
    const receivers = handedOn ? this.receivers(step).map(named).filter(Boolean) : [target];
    for (const node of receivers)
      if (node !== current || !handedOn) graph.mark(node, "ae-receiving");
    // An adjoint that crosses the edge of a region flows in or out through the region's own nodes.
    for (const from of handedOn && walk.mode === "reverse" ? receivers : []) {
      for (const to of graph.shown.filter((node) => this.passesOn(node, step))) {
        for (const edge of graph.edges({ from, to })) graph.mark(edge, flow);
      }
    }
    for (const from of current ? operands : []) {
      for (const edge of graph.edges({ from, to: current })) graph.mark(edge, flow);
    }
    const inSight = handedOn ? [...receivers, current] : [current, target, ...operands];
    graph.reveal(inSight.filter(Boolean));
  }

  /** The variables of this graph that a step sets. */
  receivers(step) {
    const { frames } = this.state.walk;
    return step.sets
      .filter(([frame]) => frames[frame].function === this.function)
      .map(([, name]) => name);
  }

  passesOn(node, step) {
    if (step.kind === "skip" || step.kind === "call") return false;
    if (step.kind === "enter") return node.kind === "output";
    const fromNextTrip =
      step.kind === "trip" && this.state.walk.steps[this.last[1] - 2].kind !== "loop";
    if (fromNextTrip || step.kind === "return") return node.kind === "carried";
    return node.kind === "join" && node.bindings.includes(step.binding);
  }
}
