// The one selection: a set of subjects (see provenance.py). Any element that lists one of them in
// `data-subjects` is lit, whichever view it is in and whenever it was added.

export function subjectsOf(el) {
  return el.dataset.subjects ? el.dataset.subjects.split(" ").map(Number) : [];
}

export class Selection {
  constructor(root, signal) {
    this.root = root;
    this.listeners = [];
    this.chosen = [];
    this.subjects = new Set();
    const observer = new MutationObserver(() => this.subjects.size && this.light());
    observer.observe(root, { childList: true, subtree: true });
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Takes a session's table. A new program has new subjects, so the names carry the choice over. */
  load(table) {
    const names = new Set(this.chosen.map((id) => this.table[id]?.name).filter(Boolean));
    const kept = this.chosen.every((id) => id in table);
    this.table = table;
    this.adjoints = new Map();
    for (const [id, { forward }] of Object.entries(table)) {
      if (!this.adjoints.has(forward)) this.adjoints.set(forward, []);
      this.adjoints.get(forward).push(Number(id));
    }
    this.set(kept ? this.chosen : this.where(({ name }) => names.has(name)));
  }

  where(test) {
    return Object.keys(this.table)
      .filter((id) => test(this.table[id]))
      .map(Number);
  }

  /** A forward binding brings its adjoints with it, and an adjoint its forward binding. */
  set(chosen, origin = null) {
    const related = (id) => [id, this.table[id]?.forward ?? id, ...(this.adjoints.get(id) ?? [])];
    this.chosen = chosen;
    this.subjects = new Set(chosen.flatMap(related));
    this.light();
    for (const listener of this.listeners) listener(origin);
  }

  /** Selects what an element shows, or lets go if just that is selected already. */
  pick(el) {
    const chosen = subjectsOf(el);
    this.set(String(chosen) === String(this.chosen) ? [] : chosen, el);
  }

  /** Selects by name, or else by any part of the text. Returns how many were found. */
  search(query) {
    const part = query.trim().toLowerCase();
    const named = this.where(({ name }) => name === query.trim());
    const found = ({ name, text }) => (text ?? name).toLowerCase().includes(part);
    this.set(!part ? [] : named.length ? named : this.where(found));
    return this.chosen.length;
  }

  get names() {
    const forward = this.chosen.filter((id) => this.table[id]?.forward === undefined);
    const names = (forward.length ? forward : this.chosen).map((id) => this.table[id]?.name);
    return [...new Set(names.filter(Boolean))];
  }

  light() {
    for (const el of this.root.querySelectorAll("[data-subjects]")) {
      const lit = this.subjects.size > 0 && subjectsOf(el).some((id) => this.subjects.has(id));
      el.classList.toggle("ae-lit", lit);
    }
  }
}
