// The two forms in which a stage is shown: its ladder of statements, and the compiler's listings.
//
// Each has `show({stage, data, step, rewrite})`. `rewrite` is there while the user steps.

import { box } from "../graph/boxes.js";
import { Listing, codeBlock } from "../code.js";
import { dataflow } from "../graph/dataflow.js";
import { h, pane, put } from "../dom.js";
import { Ladder } from "../graph/ladder.js";

export function ladderForm(/** @type {App} */ app) {
  let shown = null;
  const ladder = new Ladder(app, {
    async inside({ index }) {
      const { stage } = shown;
      const graphs = await app.request("passes.operations", { stage, row: index });
      return graphs.map((graph, side) => graph && openable(graph, Math.max(stage - 1 + side, 0)));
    },
  });
  const whole = h("div.ae-whole");

  /** Operations, of which a kernel opens on its loops as they stand at that stage. */
  function openable(graph, stage) {
    let open = null;
    const loops = h("div");
    const toggle = ({ loops: ids }) =>
      app.attempt(async () => {
        open = open === ids ? null : ids;
        const lines = await app.request("passes.listing", { stage });
        const own = lines.filter(({ binding }) => open?.includes(binding));
        const indent = Math.min(...own.map(({ text }) => text.search(/\S/)));
        put(loops, open && codeBlock(own.map(({ text }) => text.slice(indent)).join("\n")));
        ladder.finish();
      });
    return h("div.ae-inside", {}, dataflow(graph, toggle), loops);
  }

  /** The rewrite's graphs open in its statement. The others shrink to their headings. */
  function stepping({ picture }, { rows, graphs }, step) {
    const cell = (row, side, _detail, isOpen) => {
      const own = ((isOpen && row.opened) || row.cells)[side];
      const graph = row.index === rows[0] && graphs[side];
      if (!own && !graph) return null;
      const looks = rows.includes(row.index) ? ["current"] : ["quiet"];
      const { side: sweep = "adjoint", tag, subjects } = own ?? {};
      const lead = picture.upward && side ? "backward through" : own?.lead;
      const head = own?.head || row.name;
      const made = box({ side: sweep, lead, head, tag, subjects, looks: [...looks, "compared"] });
      if (graph) made.append(h("div.ae-inside", {}, dataflow(graph)));
      return made;
    };
    const sides = picture.upward ? ["Forward", "Backward"] : ["Before", "After"];
    return {
      ...picture,
      titles: sides.map((side) => [side, `rewrite ${step}`]),
      cells: (row, ...how) => [0, 1].map((side) => cell(row, side, ...how)),
      focus: rows.slice(0, 4),
      only: true,
      legend: picture.legend.filter((sentence) => sentence.includes("_adjoint")),
      lowers: false,
    };
  }

  function show(next) {
    const { data, step, rewrite, painter } = (shown = next);
    whole.hidden = !data.overview;
    put(whole, data.overview && [h("div.ae-title", {}, "Dataflow"), dataflow(data.overview)]);
    painter?.graphs(whole);
    const painted = painter && { ...data.picture, paint: painter.ladder, legend: painter.legend };
    ladder.show(rewrite?.rows.length ? stepping(data, rewrite, step) : painted || data.picture);
  }

  return { els: [ladder.el, whole], show };
}

export function listingForm(/** @type {App} */ app) {
  let turn = 0;
  const sides = ["Before", "After"].map((title) => {
    const made = { ...pane(title), listing: new Listing(app, `${title}: listing`), title };
    made.el.dataset.side = title.toLowerCase();
    made.body.append(made.listing.el);
    return made;
  });

  async function show({ stage, data, rewrite }) {
    const mine = ++turn;
    const stages = [Math.max(stage - 1, 0), stage];
    const texts = await Promise.all(stages.map((at) => app.request("passes.listing", { stage: at })));
    if (mine !== turn) return;
    sides[0].el.hidden = stage === 0;
    sides.forEach(({ head, listing, title }, side) => {
      const change = ["removed", "added"][side];
      const ids = new Set((rewrite ?? data)[change]);
      head.firstChild.textContent = stage ? `${title} ${data.name}` : "Listing";
      listing.show(texts[side]);
      listing.mark(`ae-${change}`, (line) => ids.has(line.binding));
      listing.reveal(rewrite || !app.chosen.length ? `.ae-${change}` : ".ae-lit");
    });
  }

  return { els: sides.map((side) => side.el), show };
}
