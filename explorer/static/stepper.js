// ◀ step 2 of 6 ▶, with a slider and the arrow keys. Position 0 is before the first step.

import { button, h, plural } from "./dom.js";

const PLAY_MS = 1100;

export function stepper({ noun = "step", onstep, play = false, start = undefined }) {
  let at = 0;
  let count = 0;
  let timer = null;

  const control = (sign, label, target) =>
    button(sign, () => jump(target()), { "aria-label": label, title: label });
  const back = control("◀", `Previous ${noun}`, () => at - 1);
  const next = control("▶", `Next ${noun}`, () => at + 1);
  const player = play && button("Play", () => (timer ? stop() : begin()));
  const label = h("span.ae-position", { "aria-live": "polite" });
  const slider = h("input", {
    type: "range",
    min: 0,
    "aria-label": noun,
    oninput: () => jump(Number(slider.value)),
  });

  function set(position, total = count) {
    [at, count] = [position, total];
    label.textContent = at ? `${noun} ${at} of ${count}` : (start?.(count) ?? plural(count, noun));
    slider.max = count;
    slider.value = at;
    slider.disabled = !count;
    // Not `disabled`: a button that is disabled while it has the focus takes the keyboard with it.
    back.setAttribute("aria-disabled", at === 0);
    next.setAttribute("aria-disabled", at === count);
  }

  function go(position) {
    if (position < 0 || position > count || position === at) return;
    set(position);
    onstep(at);
  }

  function jump(position) {
    stop();
    go(position);
  }

  function begin() {
    go(at === count ? 0 : at + 1);
    player.textContent = "Pause";
    timer = setInterval(() => (at < count ? go(at + 1) : stop()), PLAY_MS);
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    if (player) player.textContent = "Play";
  }

  function key(event) {
    const target = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: count }[event.key];
    if (target !== undefined) jump(target);
    else if (player && event.key === "p") player.click();
    else return false;
    return true;
  }

  set(0, 0);
  return { el: h("div.ae-stepper", {}, back, label, next, player, slider), set, key, stop };
}
