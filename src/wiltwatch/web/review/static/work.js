// What the reviewer is looking at, and what comes next. A stop is {tree} or {plot}.

const ORDERS = {
  high: (a, b) => (b.score || 0) - (a.score || 0),
  low: (a, b) => (a.score || 0) - (b.score || 0),
  place: (a, b) => b.box[3] - a.box[3],
};

export class Work {
  filter = "";
  order = "high";
  /** The selected tree and the open plot; either may be missing. */
  tree;
  plot;
  #stops = [];
  #at = 0;
  #trail = [];
  #made = "";

  constructor(survey) {
    this.survey = survey;
  }

  /** Begin at the first unfinished stop of `crowns`, `sample` or `plots`. */
  start(mode = this.mode) {
    this.mode = mode;
    this.#made = "";
    this.#list();
    this.#at = 0;
    this.#go(this.#ahead(1, 0)[0]);
    this.#trail = [];
  }

  /** Move on after a decision. A plot stays open until it has been searched. */
  advance() {
    if (this.plot) this.tree = this.waitingInPlot()[0];
    else this.#go(this.#ahead(1, this.filter && this.mode === "crowns" ? 1 : 0)[0]);
  }

  skip() {
    this.#go(this.#ahead(1, 1)[0]);
  }

  back() {
    const last = this.#trail.pop();
    if (last) [this.#at, this.tree, this.plot] = last;
  }

  /** Look at something out of turn. */
  visit({ tree, plot }) {
    this.#trail.push([this.#at, this.tree, this.plot]);
    const index = plot ? this.#list().findIndex((stop) => `${stop.plot}` === `${plot}`) : -1;
    if (index >= 0) this.#at = index;
    this.plot = plot;
    this.tree = tree ?? this.waitingInPlot()[0];
  }

  upcoming(count) {
    return this.#ahead(count + 1, 1)
      .map((index) => this.#stops[index])
      .filter((stop) => (stop.plot ? stop.plot !== this.plot : stop.tree !== this.tree))
      .slice(0, count);
  }

  waitingInPlot() {
    const trees = this.plot ? this.survey.shownIn(this.survey.plotBox(this.plot)) : [];
    return trees.filter((tree) => !tree.review).sort(ORDERS.place);
  }

  /** The plots to outline on the map. */
  get grid() {
    return { crowns: [], sample: this.#samplePlots, plots: this.survey.plots }[this.mode];
  }

  /** Without imagery no plot can be searched, and the sample ends with its crowns. */
  get #samplePlots() {
    return (this.survey.tiles && this.survey.sample?.plots) || [];
  }

  /** Return [done, all] for the trees, and for the plots. */
  progress() {
    const [trees, plots] = [
      [0, 0],
      [0, 0],
    ];
    for (const { tree, plot } of this.#list()) {
      if (tree && !this.#counts(tree)) continue;
      const tally = tree ? trees : plots;
      tally[0] += tree ? tree.review !== "" : this.survey.isSearched(plot);
      tally[1] += 1;
    }
    return { trees, plots };
  }

  #counts(tree) {
    return this.mode === "sample" || this.survey.shown(tree);
  }

  #open({ tree, plot }) {
    if (plot) return !this.survey.isSearched(plot);
    return this.#counts(tree) && tree.review === (this.mode === "crowns" ? this.filter : "");
  }

  /** Return the indices of the next open stops, going round so that skipped ones come again. */
  #ahead(count, from) {
    const [stops, found] = [this.#list(), []];
    for (let step = from; step < stops.length + from && found.length < count; step++) {
      const index = (this.#at + step) % stops.length;
      if (this.#open(stops[index])) found.push(index);
    }
    return found;
  }

  #go(index) {
    const stop = this.#stops[index] ?? {};
    if (this.tree || this.plot) this.#trail.push([this.#at, this.tree, this.plot]);
    this.#at = index ?? 0;
    this.plot = stop.plot;
    this.tree = stop.tree ?? this.waitingInPlot()[0];
  }

  /** Return all of this mode's stops, finished or not. They are listed anew only when they change. */
  #list() {
    const { trees, plots, sample } = this.survey;
    const made = {
      crowns: () => `${trees.size}`,
      sample: () => JSON.stringify(sample),
      plots: () => "all",
    }[this.mode]();
    if (made === this.#made) return this.#stops;
    const before = this.#stops[this.#at]?.tree;
    const [someTrees, somePlots] = {
      crowns: () => [[...trees.values()].sort(ORDERS[this.order]), []],
      sample: () => [sample?.trees.map((id) => trees.get(id)) ?? [], this.#samplePlots],
      plots: () => [[], plots],
    }[this.mode]();
    this.#stops = [...someTrees.map((tree) => ({ tree })), ...somePlots.map((plot) => ({ plot }))];
    this.#at = Math.max(0, someTrees.indexOf(before));
    this.#made = made;
    return this.#stops;
  }
}
