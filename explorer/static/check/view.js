// The Check view: the verdict and why, the statement and the rule at fault, and the plots.

import { failure, h, note, put } from "../dom.js";
import { comparisons } from "./comparisons.js";
import { findings, verdict } from "./findings.js";

export function mount(el, /** @type {App} */ app) {
  const root = h("div.ae-check");
  const plots = comparisons(app, (point) => found.mark(point.input));
  const found = findings(app, plots.feature);
  el.append(root);
  let asked = 0;

  async function refresh() {
    const ticket = ++asked;
    if (!root.children.length) put(root, note("Checking the gradient…"));
    const report = await app.request("check.report", {}).catch((error) => ({ error }));
    if (ticket !== asked) return;
    // The last verdict must not stay, since it is about another example.
    if (report.error) return put(root, failure(report.error, () => app.attempt(refresh)));
    if ("absent" in report) return put(root, note(report.absent));
    put(root, verdict(report), found.el, report.featured && plots.el);
    found.show(report);
    if (report.featured) await plots.show(report);
  }

  return { refresh, key: (event) => root.contains(plots.el) && plots.key(event) };
}
