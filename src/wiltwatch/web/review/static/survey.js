// The page's copy of the survey. Decisions show at once and are sent in order, one at a time.
// A box is [west, south, east, north] in metres; a plot is [column, row].

import { Refusal, ask } from "./server.js";

const POLL_MILLISECONDS = 2000;

export const overlap = (a, b) => a[0] < b[2] && a[2] > b[0] && a[1] < b[3] && a[3] > b[1];
export const middle = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
export const span = (box) => Math.max(box[2] - box[0], box[3] - box[1]);

/** Sends `change` when anything has changed, and `unsaved` with each decision that was not stored. */
export class Survey extends EventTarget {
  trees = new Map();
  online = true;
  /** Decisions on their way to the server, each with the function that takes it off the page. */
  pending = [];
  #line = Promise.resolve();

  constructor({ name, bounds, lookAlikes, plotSide, plots, tiles, trouble, ...state }) {
    super();
    Object.assign(this, { name, bounds, lookAlikes, plotSide, plots, tiles, trouble });
    this.tab = sessionStorage.tab ??= crypto.randomUUID();
    this.#take(state);
    this.#poll();
  }

  /** Whether a tree is on the list; the server has the same rule. */
  listed(tree, threshold = this.threshold) {
    const wanted = tree.score >= threshold || tree.kept || tree.review === "accepted";
    return wanted && tree.review !== "rejected" && !this.lookAlikes.includes(tree.name);
  }

  shown(tree) {
    return tree.review !== "" || this.listed(tree);
  }

  shownIn(box) {
    const found = [];
    for (const tree of this.trees.values()) {
      if (overlap(tree.box, box) && this.shown(tree)) found.push(tree);
    }
    return found;
  }

  plotBox([column, row]) {
    return [column, row, column + 1, row + 1].map((edge) => edge * this.plotSide);
  }

  isSearched(plot) {
    return this.searched.has(String(plot));
  }

  /** Store a decision. Resolves to the server's answer, or to nothing if it was not stored. */
  decide(decision) {
    this.pending.push({ decision, revert: this.#show(decision) });
    this.dispatchEvent(new Event("change"));
    return this.#inTurn(async () => {
      const query = { since: this.batch, tab: this.tab };
      const answer = await ask("decide", query, decision).catch((error) => error);
      const failed = answer instanceof Error;
      this.online = !failed || answer instanceof Refusal;
      this.#settle(failed ? {} : answer, 1);
      if (!failed) return answer;
      this.dispatchEvent(new CustomEvent("unsaved", { detail: { decision, error: answer } }));
    });
  }

  /** Resolves when every decision made so far has been answered. */
  settled() {
    return this.#line;
  }

  #inTurn(work) {
    const result = this.#line.then(work);
    this.#line = result.catch(() => {});
    return result;
  }

  /** Hear of what other tabs and commands have recorded. */
  #poll() {
    const check = async () => {
      const changes = await ask("changes", { since: this.batch }).catch(() => null);
      const changed = changes?.trees || this.online !== Boolean(changes);
      this.online = Boolean(changes);
      if (changed) this.#settle(changes ?? {}, 0);
    };
    setTimeout(() => this.#inTurn(check).finally(() => this.#poll()), POLL_MILLISECONDS);
  }

  /** Take the server's word, then show again the decisions that it has not yet answered. */
  #settle(changes, answered) {
    for (const { revert } of [...this.pending].reverse()) revert();
    if (changes.trees) this.#take(changes);
    this.pending = this.pending
      .slice(answered)
      .map(({ decision }) => ({ decision, revert: this.#show(decision) }));
    this.dispatchEvent(new Event("change"));
  }

  /** Apply a decision to this copy, and return the function that takes it back. */
  #show(decision) {
    const tree = this.trees.get(decision.tree);
    if (tree) {
      const before = { ...tree };
      tree.review = decision.state;
      tree.name = decision.name ?? tree.name;
      tree.box = decision.box ?? tree.box;
      return () => Object.assign(tree, before);
    }
    if (decision.do === "search" && !this.isSearched(decision.plot)) {
      this.searched.set(String(decision.plot), decision.plot);
      return () => this.searched.delete(String(decision.plot));
    }
    if (decision.do === "threshold") {
      const before = this.threshold;
      this.threshold = decision.value;
      return () => (this.threshold = before);
    }
    return () => {};
  }

  #take({ batch, threshold, classes, sample, recent, searched, trees, removed = [] }) {
    Object.assign(this, { batch, threshold, classes, sample, recent });
    this.searched = new Map(searched.map((plot) => [String(plot), plot]));
    const kept = new Set(trees.kept);
    trees.id.forEach((id, row) => {
      const fresh = {
        id,
        box: trees.box.slice(4 * row, 4 * row + 4),
        name: trees.name[row],
        score: trees.score[row] ?? NaN,
        review: trees.review[row],
        kept: kept.has(row),
      };
      if (this.trees.has(id)) Object.assign(this.trees.get(id), fresh);
      else this.trees.set(id, fresh);
    });
    for (const id of removed) this.trees.delete(id);
  }
}
