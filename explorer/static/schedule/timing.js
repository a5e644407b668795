// A kernel's time after each of its steps: how it is asked for, said in words, and put under the roof.

import { rooflinePlot } from "../cost/roofline.js";
import { percent } from "../cost/figures.js";
import { h, note, onResize, put } from "../dom.js";
import { showTime } from "../run/units.js";

/** Times are filed under the steps that led to them, so a change keeps those of the steps before. */
export function clock(/** @type {App} */ app, ontime) {
  const known = new Map();
  const keyOf = (kernel, texts) => JSON.stringify([kernel, texts]);
  let turn = 0;
  const times = {
    isOn: false,
    of: (kernel, texts) => known.get(keyOf(kernel, texts)),
    forget: () => known.clear(),
    interrupt: () => ++turn,
    /** One at a time, so that a change need not wait for them all. The open step is first. */
    async measure(kernel, texts, first) {
      const mine = ++turn;
      times.isOn = true;
      ontime();
      for (const count of new Set([first, ...Array(texts.length + 1).keys()])) {
        const key = keyOf(kernel, texts.slice(0, count));
        if (known.has(key)) continue;
        const found = await app.request("schedule.timing", { kernel, count }, { fresh: true }).catch((error) => {
          if (!error.answered) throw error;
          return { problem: error.message, interrupted: error.interrupted };
        });
        if (mine !== turn) return;
        known.set(key, found);
        ontime();
        if (found.interrupted) return;
      }
    },
  };
  return times;
}

const factor = (ratio) => `${Number(Math.max(ratio, 1 / ratio).toPrecision(2))}×`;

function against(speedup, rival) {
  const [least, most = least] = speedup;
  if (least < 1.15 && most > 1 / 1.15) return `about as fast as ${rival}`;
  const range = (least > 1 ? speedup : speedup.toReversed()).map(factor).join(" to ");
  return `${range} ${least > 1 ? "faster" : "slower"} than ${rival}`;
}

function untimed(found, isLive) {
  if (found?.limit) return note(`It cannot be timed in ${found.limit} s. Try a smaller example.`, "warn");
  if (found?.idle) return note("This kernel does not run on this example.");
  if (!isLive) return h("small", {}, "A page holds times only for steps that were written by hand.");
  return found?.problem && note(found.problem, "bad");
}

export function verdict(times, count, isOn, isLive) {
  const [found, plain] = [times[count], times[0]?.cost];
  if (!found?.cost) {
    const waiting = isOn ? note("Timing…") : h("small", {}, "Time measures the kernel after each step, beside the automatic schedule.");
    return untimed(found, isLive) || waiting;
  }
  const { cost, speedup, agrees } = found;
  const gain = count > 0 && plain && `${against([plain.seconds / cost.seconds], "the plain loops")}, and `;
  const result = agrees ? "The results agree." : "The results differ: the order of a sum matters here.";
  const remark = isLive ? speedup.length > 1 && "The machine is busy." : "Timed when this page was made.";
  const words = `${showTime(cost.seconds)}: ${gain || ""}${against(speedup, "the automatic schedule")}. ${result}`;
  return [note(words, agrees ? "good" : "warn"), remark && h("small", {}, remark)];
}

export function rooflineOf(/** @type {App} */ app, open) {
  const el = h("div.ae-roofline");
  let draw = () => {};
  onResize(el, app.signal, () => draw());

  function show(times, current, isLive) {
    const found = times[current];
    const dot = (each, count) => {
      const name = count ? `step ${count}` : "plain loops";
      const tag = count === current && each.cost?.roof ? `${name}: ${percent(each.cost.roof.fraction)} of the roof` : null;
      return { name, cost: each.cost, tag, onclick: () => open(count) };
    };
    draw = () => {
      const { clientWidth: width, clientHeight: height } = el;
      if (!found?.cost) return put(el, untimed(found, isLive) || note("Timing…"));
      if (!found.cost.roof || !found.cost.flops) return put(el, note("It does no arithmetic on floats, so it has no dot."));
      const dots = times.map((each, count) => each?.cost && dot(each, count));
      const rival = { name: "automatic", cost: found.automatic, isRival: true, tag: "automatic" };
      put(el, width > 0 && rooflinePlot([...dots.filter(Boolean), rival], dots[current], found.threads, width, height));
    };
    draw();
  }

  return { el, show };
}
