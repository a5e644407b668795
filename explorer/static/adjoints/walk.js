// The walk: the ladder, the card of the current step, and the stepper. It needs no kernel to step.

import { button, choice, failure, h, onResize, put, s, scrollWithin } from "../dom.js";
import { stepper } from "../stepper.js";
import { moveCard, overviewCard, statementCard, troubleNote } from "./card.js";
import { closeUp } from "./closeup.js";
import { marked, sentence, wrapEquations } from "./equations.js";
import { exhibits, ROOMS } from "./exhibits.js";
import { fit, ROOMY } from "./fit.js";
import { drawRows } from "./rows.js";
import { WalkState } from "./state.js";
import { drawWires } from "./wires.js";

const MOST_CRUMBS = 4;
const TITLES = {
  reverse: ["adjoint", "Backward ↑", "`v_adjoint` is ∂result/∂`v`"],
  forward: ["tangent", "Tangents ↓", "`v_tangent` is how fast `v` moves"],
};

export function walkPane(/** @type {App} */ app, onpin) {
  let state = null;
  let params = null; // what the walk was asked for with
  let pages = new Map(); // of cards, by number
  let turn = 0; // What arrives after a later step was taken is dropped.
  let behind = true; // whether the selection changed while the walk was out of sight
  let fitted = ""; // the room that the ladder was last fitted to
  let explaining = false; // whether the cause of a NaN is spelled out
  const open = new Set();
  const look = { ...ROOMY, typeset: false, unfolded: new Set(), isUsers: false };

  const steps = stepper({ play: true, onstep: (position) => change(() => state.go(position), false) });
  const tool = (label, title, action) => button(label, () => change(action), { title });
  const into = tool("Into", "Open this step (i)", stepInto);
  const over = tool("Over", "Skip the rest of this iteration or call (n)", stepOver);
  const out = tool("Out", "Close the row around this step (u)", () => stepOut(outer().at(-1)));
  const notation = choice({ code: "Code", maths: "Maths" }, "code", setNotation, "Notation");
  const [titles, alarm, rows] = [h("div.ae-walk-titles"), h("div.ae-trouble"), h("div")];
  const wires = s("svg.ae-strands", { "aria-hidden": true });
  const sheet = h("div.ae-walk-sheet", {}, rows, wires);
  const ladder = h("div.ae-walk-rows", {}, sheet);
  const card = h("div.ae-step-card", { "aria-live": "polite" });
  const crumbs = h("nav.ae-crumbs", { "aria-label": "Calls and iterations" });
  const cover = h("div.ae-cover");
  const controls = h("div.ae-walk-controls", {}, steps.el, crumbs, into, over, out);
  const el = h("div.ae-walk", {}, alarm, titles, h("div.ae-walk-stage", {}, ladder, cover), card, controls);

  const outer = () => state.chain(state.step?.row).filter((row) => state.isOpen(row));
  const pageNumber = (move) => Math.floor(move.index / state.page);
  const cardOf = (move) => pages.get(pageNumber(move))?.cards[move.index % state.page];

  const act = {
    pin: app.live && onpin,
    unfold: (key) => change(() => (look.unfolded.add(key), (look.isUsers = true))),
    toggle: (row) =>
      change(() => {
        look.isUsers = true;
        if (row.link) turnTo(state.rows[row.link[0]], row.link[1]);
        else state.setOpen([row], !state.isOpen(row));
      }),
    turn: (row, page) => change(() => turnTo(row, page)),
    cover(title, content) {
      const head = h("header", {}, h("b", {}, title), closer());
      put(cover, h("div.ae-close-up", { role: "dialog", "aria-label": title }, head, content));
    },
    closeUp(name, role, number, page) {
      const where = { ...params, page: page?.number ?? null, number };
      const finer = (index) => app.request("adjoints.close_up", { ...where, index });
      const made = closeUp(app, { name: marked(name), role, finer, summary: (page ?? state).shelf[number] }, closer());
      put(cover, made.el);
      app.attempt(made.show);
    },
  };

  const closer = () => button("Close", () => put(cover));

  /** The overview only turns the page. A walk that is under way goes there. */
  function turnTo(row, page) {
    const { first, leftOut } = row.pages[page];
    state.shown.set(row.index, page);
    if (first !== null && (state.step || leftOut)) state.goToMove(first);
  }

  function setNotation(value) {
    change(() => ((look.typeset = value === "maths"), (fitted = "")));
  }

  function stepInto() {
    if (state.step?.whole) state.setOpen([state.step.row], true);
    else state.go(state.position + 1);
    look.isUsers = true;
  }

  function stepOver() {
    const around = state.chain(state.step?.row);
    const row = around.findLast((x) => state.isOpen(x) && x.pages[state.shownPage(x)].title);
    if (row) state.goToMove(row.pages[state.shownPage(row)].last);
    state.go(state.position + 1);
  }

  function stepOut(row) {
    if (row) state.setOpen([row], false);
    look.isUsers = true;
  }

  function change(action, stops = true) {
    if (stops) steps.stop();
    explaining = false;
    action();
    return app.attempt(show);
  }

  /** A crumb closes what is open beneath it, and the walk stays where it is. */
  function showCrumbs() {
    const around = outer();
    const titleOf = (row) => row.pages[state.shownPage(row)].title;
    const named = [null, ...around.filter(titleOf)];
    const crumb = (row) =>
      button(row ? titleOf(row) : state.name, () => change(() => stepOut(around[around.indexOf(row) + 1])));
    const all = named.map(crumb);
    const shown = all.length > MOST_CRUMBS ? [all[0], "…", ...all.slice(-2)] : all;
    put(crumbs, named.length > 1 && shown.map((item, i) => [i > 0 && "›", item]));
  }

  function showTrouble() {
    const { trouble } = state;
    const go = () => {
      change(() => trouble.move !== null && state.reveal(trouble.move));
      look.isUsers = explaining = true;
      app.select(trouble.subjects);
      return app.attempt(show);
    };
    alarm.classList.toggle("ae-harmless", Boolean(trouble?.harmless));
    put(alarm, trouble && (explaining ? troubleNote(trouble) : [h("b", {}, trouble.summary), button(trouble.action, go)]));
  }

  function drawCard(room) {
    const show = exhibits(state, act, room);
    const [move] = state.step?.moves ?? [];
    if (!move) put(card, overviewCard(state, show));
    else if (state.step.whole) put(card, statementCard(state, show));
    else put(card, moveCard(state, show, cardOf(move), pages.get(pageNumber(move)), act));
    const { scrollWidth, scrollHeight, clientWidth, clientHeight } = card.lastChild;
    return scrollWidth <= clientWidth && scrollHeight <= clientHeight;
  }

  /** The cards of the step, and those whose formulas stand on the rows in sight. */
  async function fetchCards() {
    const inSight = (row) =>
      state.isOpen(row) ? row.pages[state.shownPage(row)].rows.flatMap(inSight) : row.pages.length ? [] : row.moves;
    const moves = [...state.top.flatMap(inSight), ...(state.step?.whole === false ? state.step.moves : [])];
    const mine = pages;
    const fetch = async (number) =>
      mine.set(number, { number, ...(await app.request("adjoints.page", { ...params, number })) });
    await Promise.all([...new Set(moves.map(pageNumber))].filter((n) => !mine.has(n)).map(fetch));
  }

  function draw() {
    const [width, height] = look.glyph;
    el.style.cssText = `--width: ${width}px; --height: ${height}px; --split: ${look.split}%`;
    card.classList.toggle("ae-brief", !state.step && !look.card);
    put(rows, drawRows(state, look, cardOf, act));
    if (look.typeset) wrapEquations(rows);
    return ladder.clientHeight - sheet.offsetHeight;
  }

  async function show() {
    const mine = ++turn;
    const problem = await fetchCards().then(
      () => null,
      (error) => failure(error, () => app.attempt(show)),
    );
    if (mine !== turn) return;
    const { step } = state;
    put(cover);
    showTrouble();
    if (!step) drawCard(ROOMS.at(-1)); // The ladder gets what its text leaves.
    const room = `${el.clientWidth} ${el.clientHeight}`;
    if (!step && !look.isUsers && fitted !== room && el.clientHeight) {
      fitted = room;
      fit(state, look, draw);
    } else draw();
    if (problem) put(card, problem);
    else ROOMS.some(drawCard);
    drawWires(wires, sheet, state);
    scrollWithin(ladder, rows.querySelector(".ae-current"));
    steps.set(state.position, state.steps.length);
    showCrumbs();
    into.setAttribute("aria-disabled", !step?.whole);
    out.setAttribute("aria-disabled", !outer().length);
    app.point(step?.row?.subjects ?? []);
  }

  /** Goes to a step that is about the selection, if possible on the pages that are in sight. */
  function followSelection() {
    const isChosen = (thing) => thing?.subjects.some((subject) => app.selection.has(subject));
    const reaches = ({ sets }) => sets.some(([slot]) => isChosen(state.slots[slot]));
    const isAbout = ({ row, moves }) => (row && !state.isOpen(row) && isChosen(row)) || moves.some(reaches);
    const isShown = ({ row }) =>
      state.chain(row).every((x) => x.parent === null || state.shownPage(state.rows[x.parent]) === x.page);
    if (state.step && (isAbout(state.step) || isChosen(state.step.row))) return false;
    const about = state.steps.filter(isAbout);
    const found = about.find(isShown) ?? about[0];
    if (found) state.go(state.steps.indexOf(found) + 1);
    return Boolean(found);
  }

  /** `place` is "start", "pinned", or nothing to stay at the same move. */
  async function load(walk, place, asked) {
    steps.stop();
    if (walk !== state?.walk) {
      const move = state?.step?.moves[0].index ?? -1;
      [state, params, pages, fitted] = [new WalkState(walk, open), asked, new Map(), ""];
      if (place === "pinned") state.reveal(walk.pinned);
      else if (place !== "start") state.goToMove(move);
    }
    const [noun, right, meaning] = TITLES[walk.mode];
    put(
      titles,
      h(
        "div.ae-forward-side",
        {},
        h("b", {}, "Forward ↓"),
        h("b.ae-value", {}, "value"),
        h("b.ae-derivative", {}, noun),
      ),
      h(
        "div.ae-derived-side",
        {},
        h("b", {}, right),
        h("span.ae-caption", {}, sentence(meaning)),
        notation,
      ),
    );
    if (behind && !place) followSelection();
    behind = false;
    await show();
  }

  // Choosing a row or a line, in any view, moves the walk to the step that is about it.
  app.onSelect((origin) => {
    behind = !state || !el.offsetParent;
    if (!behind && !explaining && !card.contains(origin) && followSelection()) change(() => {});
  });

  onResize(el, app.signal, () => state && el.offsetParent && app.attempt(show));

  function onKey(event) {
    const vertical = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const pressed = { i: into, o: state.step?.whole ? into : out, n: over, u: out }[event.key];
    if (event.key === "Escape" && cover.firstChild) put(cover);
    else if (vertical) steps.key({ key: vertical > 0 === (state.mode === "forward") ? "ArrowRight" : "ArrowLeft" });
    else if (pressed) pressed.click();
    else return steps.key(event);
    return true;
  }

  function hide() {
    steps.stop();
    app.point([]);
  }

  return { el, load, key: onKey, hide };
}
