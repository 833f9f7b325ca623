// One audit's snapshot and alert status, which every view of it shares. Both are cheap to poll.

import { get, Refusal } from "./api.js";
import { every } from "./poll.js";

const SECONDS = 1;

export class Feed {
  snapshot = null;
  alerts = [];
  unchecked = null; // why the alert rules are not being checked
  silence = null;
  refusal = null; // why there is no snapshot, such as that there is no such audit
  #changes = new EventTarget();
  #life = new AbortController();
  #asked = 0;
  #shown = 0;

  constructor({ audit, swap }) {
    Object.assign(this, { audit, swap });
    every(SECONDS, this.#life.signal, () => this.refresh());
  }

  /** Call `draw` now, if there is anything to draw, and after each poll until `signal` is aborted. */
  watch(signal, draw) {
    this.#changes.addEventListener("change", () => draw(this), { signal });
    if (this.#shown) draw(this);
  }

  async refresh() {
    const turn = ++this.#asked;
    const read = (path, query) => get(`audits/${this.audit}/${path}`, query, this.#life.signal);
    let found;
    try {
      const snapshot = await read("snapshot", { swap: this.swap });
      const { open, reason, silence } = await read("alerts/status");
      found = { snapshot, alerts: open, unchecked: reason, silence, refusal: null };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      found = { snapshot: null, alerts: [], refusal: error };
    }
    if (turn < this.#shown) return;
    this.#shown = turn;
    Object.assign(this, found);
    this.#changes.dispatchEvent(new Event("change"));
  }

  stop() {
    this.#life.abort();
  }
}
