// What a check found: the verdict, each input, and where it goes wrong.

import { button, choice, formatNumber, h, pane, prose, put } from "../dom.js";
import { Ladder } from "../graph/ladder.js";
import { quotation, wrappedCode } from "../quotes.js";

const VERDICTS = { pass: ["✓", "Pass"], fail: ["✗", "Fail"], inconclusive: ["?", "Inconclusive"] };
const COLUMNS = ["", "Input", "Type", "Largest error", "Finding"];

export function verdict({ verdict, headline, remarks, where }) {
  const [sign, word] = VERDICTS[verdict];
  // A statement that is marked below need not be quoted too.
  const marked = new Set(where?.focus.flatMap((index) => where.rows[index].bindings));
  const remark = (r) => [h("p", {}, prose(r.text)), !marked.has(r.subjects[0]) && quotation(r)];
  return h(
    `div.ae-verdict.ae-${verdict}`,
    { role: "status" },
    h("div.ae-headline", {}, h("b", {}, `${sign} ${word}`), headline),
    remarks.map(remark),
  );
}

function inputRow(input, open) {
  return h(
    `tr.ae-${input.verdict}`,
    { tabindex: 0, onclick: open, onkeydown: (event) => event.key === "Enter" && open() },
    h("td.ae-verdict-sign", { title: input.verdict }, VERDICTS[input.verdict][0]),
    h("td", {}, h("code", {}, input.name)),
    h("td.ae-checked-type", {}, input.type.replace("[()]", "")),
    h("td.ae-largest", {}, input.error === null ? "" : formatNumber(input.error, 3)),
    h("td", {}, input.summary),
  );
}

function written(app, rules) {
  const heading = app.live && rules.find((rule) => rule.heading)?.heading;
  const edit = heading ? button("Edit the rule", () => app.edit(heading)) : null;
  const box = pane(rules.length > 1 ? "The rules as they are written" : "The rule as it is written", edit);
  put(box.body, rules.map((rule) => wrappedCode(rule.source)));
  box.el.classList.add("ae-blamed");
  return box.el;
}

/** `oninput(i)` hears of a click on an input. */
export function findings(app, oninput) {
  const el = h("div.ae-findings");
  const ladder = new Ladder(app, { label: "Where it goes wrong" });
  let rows = [];

  function show({ inputs, where, rules }) {
    rows = inputs.map((input, i) => inputRow(input, () => oninput(i)));
    const head = h("thead", {}, h("tr", {}, COLUMNS.map((name) => h("th", {}, name))));
    const table = h("div.ae-checked", {}, h("table", {}, head, h("tbody", {}, rows)));
    el.classList.toggle("ae-faults", Boolean(where));
    if (!where) return put(el, table, rules.length > 0 && written(app, rules));
    const turn = (part) => put(box.body, part === "where" ? ladder.el : table);
    const box = pane("", choice({ where: "Where it goes wrong", inputs: "By input" }, "where", turn, "Findings"));
    put(el, box.el, rules.length > 0 && written(app, rules));
    turn("where");
    ladder.show(where);
  }

  const mark = (input) => rows.forEach((row, i) => row.classList.toggle("ae-open", i === input));
  return { el, show, mark };
}
