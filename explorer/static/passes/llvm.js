// The end of the strip: LLVM's own passes on one kernel, each as a diff, and then its assembly.

import { Listing } from "../code.js";
import { Diff, tally } from "../diff.js";
import { asRemark, h, note, pane, plural, prose, put } from "../dom.js";
import { KernelList } from "../run/kernels.js";

const CALLER = { id: null, name: "The code that calls them", subjects: [] };
const CODEGEN = {
  name: "CodeGen",
  purpose: "Chooses this processor's instructions, puts them in order, and gives them registers.",
};

export function llvmForm(/** @type {App} */ app) {
  let chosen = null; // the name of the open pass
  let steps = []; // the passes that changed the kernel
  let turn = 0;
  const redraw = () => app.attempt(draw);
  const list = new KernelList(app, redraw);
  const strip = h("div.ae-strip.ae-llvm-strip", { role: "group", "aria-label": "LLVM's passes" });
  const { el, head, body } = pane("");
  const diff = new Diff(app, "What the pass changed", { unified: true });
  const [ir, assembly] = ["LLVM IR", "Assembly"].map((name) => new Listing(app, name));
  const both = h("div.ae-builds.ae-codegen", {}, ir.el, assembly.el);

  function chip(pass) {
    const isIdle = !steps.includes(pass);
    const attrs = {
      type: "button",
      disabled: isIdle,
      title: isIdle && `${pass.name} did nothing to this kernel`,
      "aria-current": pass.name === chosen,
      onclick: () => ((chosen = pass.name), redraw()),
    };
    return h(`button.ae-chip.${isIdle ? "ae-idle" : ""}`, attrs, pass.name);
  }

  async function draw() {
    const mine = ++turn;
    const kernel = list.kernels[list.current].id;
    const found = await app.request("run.llvm", { kernel }).catch(asRemark);
    if (mine !== turn) return;
    steps = found.passes ? [...found.passes.filter((pass) => pass.diff), CODEGEN] : [];
    const pass = steps.find(({ name }) => name === chosen) ?? steps[0];
    chosen = pass?.name ?? chosen;
    put(strip, found.passes && [...found.passes, CODEGEN].map(chip));
    put(head, pass ? [h("span", {}, prose(pass.purpose)), pass.diff && tally(pass.diff)] : note(found.remark));
    if (!pass) return put(body);
    if (body.firstChild !== (pass.diff ? diff.el : both)) put(body, pass.diff ? diff.el : both);
    if (pass.diff) return diff.show(pass.diff);
    const code = await app.request("run.code", { kernel, form: "assembly", bound: false });
    if (mine !== turn) return;
    ir.show(found.last, "llvm");
    assembly.show(code.lines, "assembly");
  }

  async function show() {
    const { kernels } = await app.request("run.kernels", {});
    const caller = kernels.length ? CALLER : { ...CALLER, name: "The scalar code" };
    list.show([...kernels, caller], () => null, ({ formula }) => formula && h("code", {}, formula));
    list.title = plural(kernels.length, "kernel");
    // A tiled product has no code of its own to open on.
    const first = Math.max(kernels.findIndex(({ tiled }) => !tiled), 0);
    list.choose(list.selected() ?? (chosen ? list.current : first));
    await draw();
  }

  /** To the next pass or the one before. Says whether there is one. */
  function move(by) {
    const next = steps[steps.findIndex(({ name }) => name === chosen) + by];
    if (next) (chosen = next.name), redraw();
    return Boolean(next);
  }

  function key(event) {
    const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (by) list.open(list.current + by);
    else if (event.key === "ArrowLeft" || event.key === "ArrowRight") move(event.key === "ArrowLeft" ? -1 : 1);
    else return false;
    return true;
  }

  const els = [h("div.ae-codes.ae-llvm", {}, list.el, h("div.ae-forms", {}, strip, el))];
  return { els, show, move, key };
}
