// The page's copy of the survey. Decisions show at once and are sent in order, one at a time.
// The server says what state each tree is in. A plot is [column, row].

import { Refusal, ask } from "../server.js";
import { overlap } from "./boxes.js";

const POLL_MILLISECONDS = 2000;
const TO_VISIT = new Set(["waiting", "accepted", "reported", "earlier"]);
const UNLISTED = new Set(["low score", "look-alike"]);

export const toVisit = (tree) => TO_VISIT.has(tree.state);
export const isShown = (tree) => !UNLISTED.has(tree.state) || tree.review !== "";
export const isJudged = (tree) => tree.review !== "" || tree.result !== "";

/** Sends `change` when anything has changed. */
export class Survey extends EventTarget {
  trees = new Map();
  online = true;
  /** Decisions on their way to the server, each with the function that takes it off the page. */
  pending = [];
  /** Goes up with every change, so that what is worked out from the trees can be kept till then. */
  version = 0;
  #line = Promise.resolve();
  #tally;

  constructor(opening) {
    super();
    const { trees, searched, ...facts } = opening;
    Object.assign(this, facts);
    this.tab = sessionStorage.tab ??= crypto.randomUUID();
    this.#take(opening);
    this.#poll();
  }

  /** Return a tree's id as crews see it. */
  label(id) {
    return `${this.prefix}${id}`;
  }

  /** Return the tree that someone means by T40, #40, 40 or their own label. */
  find(text) {
    const plain = text.normalize("NFKC").trim();
    const number = plain.match(/^[t#]?\s*(\d+)$/i)?.[1];
    const own = Object.hasOwn(this.ownIds, plain) && this.trees.get(this.ownIds[plain]);
    return (/^t/i.test(plain) && this.trees.get(+number)) || own || this.trees.get(+number);
  }

  shownIn(box) {
    const found = [];
    for (const tree of this.trees.values()) {
      if (overlap(tree.box, box) && isShown(tree)) found.push(tree);
    }
    return found;
  }

  /** Whether a tree waits only because the threshold has been lowered. */
  isNewlyListed(tree) {
    return tree.state === "waiting" && tree.score < this.firstThreshold;
  }

  /** Return the ground of a plot, or the part of it that a plain picture fills. */
  plotBox(plot) {
    const [column, row] = plot;
    const square = [column, row, column + 1, row + 1].map((edge) => edge * this.plotSide);
    return this.pictures[plot]?.box ?? square;
  }

  isSearched(plot) {
    return this.searched.has(String(plot));
  }

  /** The number of trees in each state, of marked trees in each class, and of trees to visit. */
  get tally() {
    if (this.#tally?.version === this.version) return this.#tally;
    const tally = { version: this.version, states: new Map(), classes: new Map(), toVisit: 0 };
    const count = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);
    for (const tree of this.trees.values()) {
      if (!isShown(tree)) continue;
      count(tally.states, this.isNewlyListed(tree) ? "newly listed" : tree.state);
      if (toVisit(tree) || tree.state === "look-alike") count(tally.classes, tree.name);
      if (toVisit(tree)) tally.toVisit++;
    }
    return (this.#tally = tally);
  }

  /** Store a decision. Resolves to the server's answer, and rejects if it was not stored. */
  decide(decision) {
    this.pending.push({ decision, revert: this.#show(decision) });
    this.version++;
    return this.#inTurn(async () => {
      const query = { since: this.batch, tab: this.tab };
      const answer = await ask("decide", query, decision).catch((error) => error);
      const failed = answer instanceof Error;
      this.online = !failed || answer instanceof Refusal;
      this.#settle(failed ? await this.#news() : answer, 1);
      if (failed) throw answer;
      return answer;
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

  #news() {
    return ask("changes", { since: this.batch }).catch(() => null);
  }

  /** Hear of what other windows and commands have recorded. */
  #poll() {
    const check = async () => {
      const changes = await this.#news();
      const changed = changes?.trees || this.online !== Boolean(changes);
      this.online = Boolean(changes);
      if (changed) this.#settle(changes, 0);
    };
    setTimeout(() => this.#inTurn(check).finally(() => this.#poll()), POLL_MILLISECONDS);
  }

  /** Take the server's word, then show again the decisions that it has not yet answered. */
  #settle(changes, answered) {
    for (const { revert } of [...this.pending].reverse()) revert();
    if (changes?.trees) this.#take(changes);
    this.pending = this.pending
      .slice(answered)
      .map(({ decision }) => ({ decision, revert: this.#show(decision) }));
    this.version++;
    this.dispatchEvent(new Event("change"));
  }

  /** Apply a decision to this copy, and return the function that takes it back. */
  #show(decision) {
    if (decision.do === "search" && !this.isSearched(decision.plot)) {
      this.searched.set(String(decision.plot), decision.plot);
      return () => this.searched.delete(String(decision.plot));
    }
    const verdicts = [
      ...(decision.do === "judge" ? [[decision.tree, decision.state]] : []),
      ...(decision.accept ?? []).map((id) => [id, "accepted"]),
      ...(decision.reject ?? []).map((id) => [id, "rejected"]),
    ].filter(([id]) => this.trees.has(id));
    const before = verdicts.map(([id]) => [this.trees.get(id), { ...this.trees.get(id) }]);
    for (const [id, review] of verdicts) {
      const tree = this.trees.get(id);
      const [name, box] = [decision.name ?? tree.name, decision.box ?? tree.box];
      Object.assign(tree, { review, name, box, state: tree.result ? tree.state : review });
    }
    return () => before.forEach(([tree, old]) => Object.assign(tree, old));
  }

  #take({ batch, threshold, classes, sample, steps, redo, searched, trees, removed = [] }) {
    Object.assign(this, { batch, threshold, classes, sample, steps, redo });
    this.searched = new Map(searched.map((plot) => [String(plot), plot]));
    trees.id.forEach((id, row) => {
      const fresh = {
        id,
        box: trees.box.slice(4 * row, 4 * row + 4),
        name: trees.name[row],
        score: trees.score[row] ?? NaN,
        state: trees.state[row],
        review: trees.review[row],
        result: trees.result[row],
        change: trees.change[row],
      };
      if (this.trees.has(id)) Object.assign(this.trees.get(id), fresh);
      else this.trees.set(id, fresh);
    });
    for (const id of removed) this.trees.delete(id);
  }
}
