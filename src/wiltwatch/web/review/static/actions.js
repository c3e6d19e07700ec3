// Everything that a key, a button or the pointer can do.

import { $, UPCOMING } from "./panel.js";
import { Refusal } from "./server.js";
import { overlap, span } from "./survey.js";
import { say, switchLanguage } from "./words.js";

const PICK_PIXELS = 5;

/** A box of a look-alike class is not listed, so drawing never starts with one. */
function usualClass({ classes, lookAlikes }) {
  return classes.find((name) => !lookAlikes.includes(name)) ?? classes[0];
}

export class Actions {
  /** Whether dragging draws a box, and the class that it gets. */
  drawing = false;
  brush;

  constructor(survey, work, map) {
    Object.assign(this, { survey, work, map, brush: usualClass(survey) });
  }

  mode(name) {
    this.work.start(name);
    this.focus();
  }

  focus() {
    this.map.view = this.map.viewOf(this.work);
    if (this.work.plot) this.drawing = true;
    else if (this.work.tree) this.drawing = false;
  }

  accept() {
    this.#judge({ state: "accepted" });
  }

  reject() {
    this.#judge({ state: "rejected" });
  }

  classify(index) {
    const name = this.survey.classes[index];
    if (name === undefined) return;
    this.brush = name;
    this.#judge({ state: "accepted", name });
  }

  fix(tree, box) {
    this.#decide({ do: "judge", tree: tree.id, state: "accepted", name: tree.name, box });
  }

  async add(box) {
    const { survey, work } = this;
    if (!survey.classes.includes(this.brush)) this.brush = usualClass(survey);
    const answer = await this.#decide({ do: "add", box, name: this.brush });
    work.tree = survey.trees.get(answer?.tree);
  }

  search() {
    const { survey, work } = this;
    if (!work.plot) return;
    if (work.waitingInPlot().length) return work.advance();
    if (!survey.isSearched(work.plot) && !this.#decide({ do: "search", plot: work.plot })) return;
    this.skip();
  }

  skip() {
    this.work.skip();
    this.focus();
  }

  back() {
    this.work.back();
    this.focus();
  }

  jump(place) {
    this.#visit(this.work.upcoming(UPCOMING)[place]);
  }

  find(text) {
    const tree = this.survey.trees.get(Number(text.replace("#", "")));
    if (tree) this.#visit({ tree });
    else this.warn(say("There is no tree {id}.", { id: text }));
  }

  /** Select the smallest tree at a point; among plots, open the one there. */
  pick(point) {
    const { survey, work, map } = this;
    const reach = PICK_PIXELS * map.view.scale;
    const spot = [point[0] - reach, point[1] - reach, point[0] + reach, point[1] + reach];
    const tree = survey.shownIn(spot).sort((a, b) => span(a.box) - span(b.box))[0];
    const under = String(point.map((metres) => Math.floor(metres / survey.plotSide)));
    const plot = work.grid.find((plot) => String(plot) === under);
    const afar = tree && span(tree.box) / map.view.scale < 12;
    if (plot && under !== String(work.plot) && (!tree || afar)) this.#visit({ plot });
    else if (work.plot) work.tree = tree;
    else if (tree && afar) this.#visit({ tree });
    else if (tree) work.visit({ tree });
  }

  /** Undo one batch, by default this tab's last, and show where it was. */
  async undo(batch) {
    const { survey } = this;
    await survey.settled();
    const step = survey.recent.find((s) => (batch ? s.batch === +batch : s.tab === survey.tab));
    if (!step || !(await this.#decide({ do: "undo", batch: step.batch }))) return;
    if (step.kind === "sample") this.mode(this.work.mode);
    else this.#revisit(step);
  }

  threshold(value) {
    const { survey, work } = this;
    this.#decide({ do: "threshold", value });
    if (work.tree && survey.shown(work.tree)) return;
    work.advance();
    this.focus();
  }

  async sample(trees, plots) {
    if (await this.#decide({ do: "sample", trees, plots })) this.mode("sample");
  }

  async addClass() {
    const name = prompt(say("The new class's name"))?.trim();
    if (name && (await this.#decide({ do: "name", name }))) this.brush = this.survey.classes.at(-1);
  }

  draw() {
    this.drawing = !this.drawing;
  }

  zoomIn() {
    this.map.zoom(1 / 1.6);
  }

  zoomOut() {
    this.map.zoom(1.6);
  }

  whole() {
    this.map.view = this.map.viewOf({});
  }

  help() {
    $("help").showModal();
  }

  language() {
    switchLanguage();
  }

  /** The message stays until it is clicked, so that a quick reviewer cannot miss it. */
  warn(text) {
    Object.assign($("error"), { textContent: text, hidden: false });
  }

  dismiss() {
    $("error").hidden = true;
  }

  /** Say that a decision was not stored, and go back to it. */
  unsaved({ decision, error }) {
    const lost = "The review has stopped. Run wiltwatch review again; what was saved is safe.";
    this.warn(`${say("Not saved.")} ${say(error instanceof Refusal ? error.message : lost)}`);
    this.#revisit(decision);
  }

  #judge(verdict) {
    const { work } = this;
    if (!work.tree || !this.#decide({ do: "judge", tree: work.tree.id, ...verdict })) return;
    work.advance();
    if (!work.plot) this.focus();
  }

  #decide(decision) {
    if (this.survey.online) return this.survey.decide(decision);
    this.unsaved({ decision: {} });
  }

  #visit(stop) {
    this.work.visit(stop);
    this.focus();
  }

  #revisit({ tree: id, plot }) {
    const { survey, work } = this;
    const tree = survey.trees.get(id);
    if (tree && work.plot && overlap(tree.box, survey.plotBox(work.plot))) work.tree = tree;
    else if (tree || plot) this.#visit({ tree, plot });
  }
}
