// Beneath the picture: one rewrite with its rule's source, or a whole pass with its refusals.

import { barred } from "../graph/boxes.js";
import { codeBlock } from "../code.js";
import { h, plural, prose } from "../dom.js";

export function rewriteCard({ rule, identity, rows, graphs }, code) {
  const isUnseen = rows?.length === 0;
  return [
    h(
      "div.ae-column",
      {},
      h("div.ae-rule-name", {}, h("b", {}, rule), h("span.ae-identity", {}, prose(identity))),
      isUnseen && h("small", {}, "It changes no statement in the picture."),
      graphs?.[0] && !graphs[1] && h("small", {}, "It needs no new operation."),
    ),
    h(
      "div.ae-column",
      {},
      code ? codeBlock(code) : h("small", {}, "The rule's source is not known."),
    ),
  ];
}

function refusal({ names, reason, subjects, times }) {
  const words = prose(reason).map((part) =>
    part.textContent ? h("code", {}, barred(part.textContent)) : barred(part),
  );
  const which = h("code", {}, barred(`${names.join(" → ")}:`));
  return h("div.ae-item.ae-refusal", { subjects, tabindex: 0 }, which, words, times > 1 && h("small", {}, ` ×${times}`));
}

export function stageCard(stage, isSource, jump) {
  const { purpose, failure, tally, dropped, refusals, more_refusals: more } = stage;
  const often = tally.toSorted((a, b) => b.count - a.count).slice(0, 3);
  const rest = tally.length - often.length;
  const rules = tally.filter((x) => often.includes(x)).map(({ rule, first, count }) =>
    h(
      "button.ae-tally",
      { type: "button", title: "Go to its first use", onclick: () => jump(first) },
      rule,
      count > 1 && h("small", {}, ` ×${count}`),
    ),
  );
  const idle = !isSource && !tally.length && " It found nothing to rewrite here.";
  const names = dropped.map((name) => `\`${name}\``).join(", ");
  const gone = names && ` It drops ${names}, which nothing calls now.`;
  const said = failure ?? [purpose, idle, gone].filter(Boolean).join("");
  return [
    h("div.ae-column", {}, prose(said), rules.length > 0 && h("small", {}, " Rules:"), rules, rest > 0 && h("small", {}, ` and\u00a0${rest}\u00a0more`)),
    refusals.length > 0 &&
      h(
        "div.ae-column.ae-refusals",
        {},
        h("b", {}, `What it left alone, and why: ${plural(refusals.length + more, "case")}`),
        refusals.map(refusal),
        more > 0 && h("small", {}, `and ${more} more`),
      ),
  ];
}
