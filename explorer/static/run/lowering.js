// What the Passes view shows for `Schedule` and `PlanMemory`, in place of statements.

import { h, pane, plural, put } from "../dom.js";
import { buffersPicture } from "./buffers.js";
import { KernelList } from "./kernels.js";
import { nestPicture, nestSketch } from "./nest.js";

export function loweringForm(/** @type {App} */ app) {
  const [schedule, memory] = [schedulePicture(app), memoryPicture(app)];
  function show(at) {
    const isPlan = at.data.level === "buffers";
    schedule.el.hidden = isPlan;
    memory.el.hidden = !isPlan;
    return (isPlan ? memory : schedule).show(at);
  }
  return { els: [schedule.el, memory.el], show };
}

function schedulePicture(/** @type {App} */ app) {
  let data = null;
  let step = 0;
  let turn = 0;
  const list = new KernelList(app, () => ((step = 0), draw()));
  const [before, after] = ["Before", "After"].map((title) => pane(title));
  before.el.dataset.side = "before";
  after.el.dataset.side = "after";
  const sides = h("div.ae-nest-sides", {}, before.el, after.el);

  function draw() {
    list.el.hidden = before.el.hidden = Boolean(data.scalars);
    if (data.scalars) {
      after.head.firstChild.textContent = "No kernels: scalar code runs as it stands, in order";
      return put(after.body, nestPicture(data.scalars));
    }
    const rewrite = data.steps[step - 1];
    const kernel = data.kernels[list.current];
    sides.classList.toggle("ae-stepping", Boolean(rewrite));
    const nests = rewrite
      ? [data.nests[rewrite.before], data.nests[rewrite.after]]
      : [
          kernel ? [{ text: kernel.formula, isProse: true, subjects: kernel.subjects }] : [],
          data.nests[kernel?.nest] ?? [],
        ];
    const titles = rewrite
      ? [`Before rewrite ${step}`, `After rewrite ${step}`]
      : ["Before: what each entry is", "After: the loops, and how each one runs"];
    [before, after].forEach((side, i) => {
      side.head.firstChild.textContent = titles[i];
      put(side.body, nestPicture(nests[i], { since: rewrite && i ? nests[0] : null }));
    });
  }

  return {
    el: h("div.ae-codes", {}, list.el, sides),
    async show(at) {
      const mine = ++turn;
      const next = await app.request("run.nests", { stage: at.stage });
      if (mine !== turn) return;
      if (next !== data) list.show(next.kernels, ({ nest }) => nestSketch(next.nests[nest]));
      [data, step] = [next, at.step];
      if (step) list.choose(data.steps[step - 1]?.kernel ?? null);
      else list.choose(list.selected() ?? list.current ?? 0);
      list.title = plural(data.kernels.length, "kernel");
      draw();
    },
  };
}

function memoryPicture(/** @type {App} */ app) {
  const picture = buffersPicture(app);
  let turn = 0;
  return {
    el: picture.el,
    async show({ stage, step }) {
      const mine = ++turn;
      const plan = await app.request("run.buffers", { stage });
      if (mine === turn) picture.show(plan, step);
    },
  };
}
