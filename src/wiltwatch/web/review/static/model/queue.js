// What a tab of the page works through, in order. A stop is {tree}, {plot} or {photo}.

import { isJudged, isShown } from "./survey.js";

export const ORDERS = {
  "highest score first": (a, b) => (b.score || 0) - (a.score || 0),
  "lowest score first": (a, b) => (a.score || 0) - (b.score || 0),
  "north to south": (a, b) => b.box[3] - a.box[3],
};

const waiting = (tree) => tree.state === "waiting";

/** The choices of the tabs that list trees. Each tells which trees it holds. */
export const FILTERS = {
  waiting,
  "newly listed": (tree, survey) => survey.isNewlyListed(tree),
  new: (tree) => waiting(tree) && tree.change === "new",
  accepted: (tree) => tree.review === "accepted",
  rejected: (tree) => tree.review === "rejected",
  "field results": (tree) => tree.result !== "",
  candidates: (tree) => tree.state === "low score",
  gone: (tree) => tree.state === "gone",
};
const LOOKING_AGAIN = ["accepted", "rejected", "field results"];

export class Queue {
  stops = [];
  #at = 0;
  #listed;
  #progress;

  /** `choice` is one of FILTERS, or "not judged" for the plots of that ground. */
  constructor(survey, mode, choice, order) {
    Object.assign(this, { survey, mode, choice, order });
    /** A queue of things to do comes round to those skipped. A list to look through ends. */
    this.goesRound = mode !== "photos" && !LOOKING_AGAIN.includes(choice);
    this.#list();
    if (mode === "plots") this.#at = survey.firstPlot;
  }

  /** The plots to outline on the map. None can be searched without the imagery. */
  get plots() {
    const { survey, mode, choice } = this;
    if (mode === "sample") return (survey.tiles && survey.sample?.plots) || [];
    if (choice === "not judged") return survey.unjudgedPlots;
    return mode === "plots" ? survey.plots : [];
  }

  /** Return the next open stops, leaving out the one that is being looked at. */
  ahead(count, current = {}) {
    return this.#openIndices(count, current).map((index) => this.stops[index]);
  }

  /** Move to the next open stop and return it. The current one comes again if it alone is open. */
  next(current = {}) {
    const [index] = this.#openIndices(1, current);
    if (index !== undefined) return this.stops[(this.#at = index)];
    return (this.goesRound && this.ahead(1)[0]) || {};
  }

  /** Go on from a stop, if it is one of this queue's. */
  moveTo(stop) {
    const index = this.#list().findIndex((other) => isSame(other, stop));
    if (index >= 0) this.#at = index;
  }

  /** {done, all} for the trees and for the plots. */
  get progress() {
    if (this.#progress?.version === this.survey.version) return this.#progress;
    const [trees, plots] = [0, 1].map(() => ({ done: 0, all: 0 }));
    for (const stop of this.#list()) {
      if (stop.photo !== undefined || (stop.tree && !this.#counts(stop.tree))) continue;
      const tally = stop.tree ? trees : plots;
      tally.done += stop.tree ? isJudged(stop.tree) : this.survey.isSearched(stop.plot);
      tally.all++;
    }
    return (this.#progress = { version: this.survey.version, trees, plots });
  }

  #counts(tree) {
    if (this.mode === "sample") return true;
    if (this.mode === "misses") return FILTERS[this.choice](tree) || tree.review !== "";
    return waiting(tree) || (isShown(tree) && isJudged(tree));
  }

  #isOpen({ tree, plot }) {
    if (plot) return !this.survey.isSearched(plot);
    if (!tree) return true;
    if (this.mode === "sample") return !isJudged(tree);
    return FILTERS[this.choice](tree, this.survey);
  }

  #openIndices(count, current) {
    const [stops, found] = [this.#list(), []];
    const steps = this.goesRound ? stops.length : stops.length - this.#at;
    for (let step = 0; step < steps && found.length < count; step++) {
      const index = (this.#at + step) % stops.length;
      if (this.#isOpen(stops[index]) && !isSame(stops[index], current)) found.push(index);
    }
    return found;
  }

  /** Return all stops, open or not. They are listed anew only when they may have changed. */
  #list() {
    const { trees, sample, threshold, photos } = this.survey;
    const causes = { plots: "", photos: "", sample: JSON.stringify(sample) };
    const cause = causes[this.mode] ?? `${trees.size} ${threshold}`;
    if (cause === this.#listed) return this.stops;
    const before = this.stops[this.#at];
    this.stops = [
      ...this.#trees().map((tree) => ({ tree })),
      ...this.plots.map((plot) => ({ plot })),
      ...(this.mode === "photos" ? photos.map((_, photo) => ({ photo })) : []),
    ];
    this.#listed = cause;
    this.#at = 0;
    if (before) this.moveTo(before);
    return this.stops;
  }

  #trees() {
    const { survey, mode, choice } = this;
    if (mode === "sample") return survey.sample?.trees.map((id) => survey.trees.get(id)) ?? [];
    if (mode === "plots" || mode === "photos" || choice === "not judged") return [];
    const all = [...survey.trees.values()];
    if (mode !== "misses") return all.sort(ORDERS[this.order]);
    if (choice === "gone") return all.filter(FILTERS.gone);
    return all.filter((tree) => tree.score < survey.threshold).sort(ORDERS["highest score first"]);
  }
}

function isSame(stop, other) {
  if (stop.plot) return `${stop.plot}` === `${other.plot}`;
  return stop.tree ? stop.tree === other.tree : stop.photo === other.photo;
}
