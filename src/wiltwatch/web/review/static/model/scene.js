// The page's one state: what is shown, what is selected, and so what the next key acts on.
// The map and the panel are both drawn from it, and only the actions change it.

import { ORDERS, Queue } from "./queue.js";
import { isJudged } from "./survey.js";

/** Nobody can look through a plot or a grid in less, so an earlier key was meant for the last. */
const LEAST_SEARCH_MILLISECONDS = 400;
const FIRST_CHOICE = { crowns: "waiting", grid: "waiting", misses: "candidates" };
export const MODES = ["crowns", "grid", "misses", "sample", "plots", "photos"];

export class Scene {
  /** {tree, plot, photo, page}, any of which may be missing. A page is the trees of the grid. */
  focus = {};
  /** The grid's exceptions: "rejected" or "later", by tree. */
  marks = new Map();
  /** What a drag on the map does: "move", "draw", or "fix" the selected tree's box. */
  tool = "move";
  /** The class that drawn trees get. Choosing it changes no tree. */
  brush;
  /** The box being dragged, and the one that a click has proposed: {box, problem}. */
  sketch = null;
  proposal = null;
  layers = { boxes: true, areas: true, coverage: true, results: true, earlier: false };
  swipe = 0.5;
  order = Object.keys(ORDERS)[0];
  /** {text, grave}, where `text` is a function, so that it follows the language. */
  message = null;
  /** The threshold that the slider shows while it is being moved, and the class being named. */
  slider = null;
  naming = null;
  /** How many steps await the server's answer before it is known what to show next. */
  awaited = 0;
  /** When the whole of the open plot or grid came on screen. */
  wholeShownAt = Infinity;
  #trail = [];
  #shown = { key: null, at: 0 };

  constructor(survey) {
    this.survey = survey;
  }

  /** Begin a tab at its first open stop. */
  start(mode, choice = FIRST_CHOICE[mode]) {
    this.mode = mode;
    this.queue = new Queue(this.survey, mode, choice, this.order);
    this.focus = {};
    this.#trail = [];
  }

  /** Look at something else. Whatever was half done with the last thing is dropped. */
  go(stop) {
    if (!this.isEmpty) this.#trail.push(this.focus);
    this.#set(stop);
  }

  back() {
    const stop = this.#trail.pop();
    if (!stop || (stop.tree && !this.survey.trees.has(stop.tree.id))) return stop && this.back();
    this.queue.moveTo(stop);
    this.#set(stop);
  }

  /** Select a tree, or none, without leaving the open plot or photo. */
  select(tree) {
    this.focus = { ...this.focus, tree };
    this.sketch = this.proposal = null;
    if (this.tool === "fix") this.tool = this.isSearching ? "draw" : "move";
  }

  get isEmpty() {
    return !this.focus.tree && !this.focus.page && !this.isSearching;
  }

  /** Whether a plot or a photo is open. */
  get isSearching() {
    return Boolean(this.focus.plot) || this.focus.photo !== undefined;
  }

  /** While a sample is unfinished, a score would sway the judgement that is to measure it. */
  hidesScore(tree) {
    if (this.mode === "sample") return true;
    return !isJudged(tree) && Boolean(this.survey.sample?.trees.includes(tree.id));
  }

  waitingInPlot() {
    const { survey, focus } = this;
    const trees = focus.plot ? survey.shownIn(survey.plotBox(focus.plot)) : [];
    return trees.filter((tree) => tree.state === "waiting").sort(ORDERS["north to south"]);
  }

  /** Names all that a decision could now concern. */
  get key() {
    const { tree, plot, photo, page } = this.focus;
    return JSON.stringify([tree?.id, plot, photo, page?.map(({ id }) => id), this.proposal?.box]);
  }

  /** Say that the screen now shows what `key` names, with its pictures. */
  setOnScreen() {
    if (this.key !== this.#shown.key) this.#shown = { key: this.key, at: performance.now() };
  }

  /** Return the time from which a key or a click can be meant for what is shown. */
  readyAt(forWhole) {
    if (this.awaited || this.#shown.key !== this.key) return Infinity;
    return Math.max(this.#shown.at, forWhole ? this.wholeShownAt + LEAST_SEARCH_MILLISECONDS : 0);
  }

  #set(stop) {
    this.focus = stop;
    this.marks = new Map();
    this.wholeShownAt = Infinity;
    this.#shown = { key: null, at: 0 };
    this.tool = this.isSearching ? "draw" : "move";
    this.select(stop.tree ?? this.waitingInPlot()[0]);
  }
}
