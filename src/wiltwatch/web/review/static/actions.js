// Everything that a key, a button or the pointer can do.

import { area, around, overlap, sharedPart, sides, span } from "./model/boxes.js";
import { crownKey } from "./model/cache.js";
import { ORDERS } from "./model/queue.js";
import { toVisit } from "./model/survey.js";
import { Refusal, ask } from "./server.js";
import { language, say, switchLanguage } from "./words.js";

const PICK_PIXELS = 5;
/** A drawn box more than this many usual crowns wide is only proposed, since it may be a slip. */
const UNUSUAL_WIDTH = 3;

export class Actions {
  /** When the key or the click that is being handled happened. */
  time = 0;

  /** `gridSize` returns how many crowns fit on the screen. */
  constructor(scene, map, cache, gridSize) {
    Object.assign(this, { scene, map, cache, gridSize, survey: scene.survey });
  }

  // Moving about

  mode(name, choice) {
    this.scene.start(name, choice);
    this.scene.layers.earlier = false;
    sessionStorage.mode = name;
    this.skip();
  }

  choose(choice) {
    this.mode(this.scene.mode, choice);
  }

  reorder() {
    const { scene } = this;
    const orders = Object.keys(ORDERS);
    scene.order = orders[(orders.indexOf(scene.order) + 1) % orders.length];
    this.choose(scene.queue.choice);
  }

  skip() {
    const { queue, focus, mode } = this.scene;
    if (mode !== "grid") return this.visit(queue.next(focus));
    const last = { tree: focus.page?.at(-1) };
    if (last.tree) queue.moveTo(last);
    queue.next(last);
    this.#fillGrid();
  }

  back() {
    this.scene.back();
    this.refocus();
  }

  visit(stop) {
    this.scene.go(stop);
    this.refocus();
  }

  refocus() {
    this.map.lookAt(this.scene.focus);
  }

  find(text) {
    const tree = this.survey.find(text);
    if (tree) this.visit({ tree });
    else this.#tell("There is no tree {id}.", { id: text });
  }

  openPhoto(photo) {
    const stop = { photo, tree: this.scene.focus.tree };
    this.scene.queue.moveTo(stop.tree && this.scene.mode !== "photos" ? stop : { photo });
    this.visit(stop);
  }

  /** A click on the map opens a plot, selects the smallest tree there, or proposes a new one. */
  async pick(point) {
    const { scene, survey, map } = this;
    const near = map.placed(around(point, PICK_PIXELS * map.resolution));
    const [found] = scene.layers.boxes ? near.sort((a, b) => area(a.box) - area(b.box)) : [];
    const under = String(point.map((metres) => Math.floor(metres / survey.plotSide)));
    const plot = scene.focus.photo === undefined && scene.queue.plots.find((p) => `${p}` === under);
    const afar = found && span(found.box) / map.resolution < 12;
    if (plot && (under !== `${scene.focus.plot}` ? !found || afar : !map.isCloseUp)) {
      scene.queue.moveTo({ plot });
      this.visit({ plot });
    } else if (found && scene.isSearching) scene.select(found.tree);
    else if (found && afar) this.visit({ tree: found.tree });
    else if (found) scene.go({ tree: found.tree });
    else if (scene.tool === "draw" && map.isCloseUp && map.mayDrawAt(point)) await this.#propose(point);
    else if (scene.isSearching) scene.select(undefined);
  }

  /** Follow what the server or another window has changed. */
  reconcile() {
    const { scene, survey } = this;
    if (!survey.classes.includes(scene.brush)) {
      // A box of a look-alike class is not listed, so drawing never starts with one.
      scene.brush = survey.classes.find((n) => !survey.lookAlikes.includes(n)) ?? survey.classes[0];
    }
    if (scene.awaited || !scene.queue) return;
    const { tree } = scene.focus;
    if (tree && !survey.trees.has(tree.id)) this.#advance();
    else if (scene.isEmpty && scene.queue.goesRound && scene.queue.ahead(1).length) this.skip();
  }

  resize() {
    const { focus, queue } = this.scene;
    if (focus.plot || this.scene.isEmpty) this.refocus();
    if (!focus.page || focus.page.length === this.gridSize()) return;
    const { marks } = this.scene;
    queue.moveTo({ tree: focus.page[0] });
    this.#fillGrid();
    this.scene.marks = marks;
  }

  // Judging

  accept() {
    const { proposal } = this.scene;
    if (!proposal) return this.#judge({ state: "accepted" });
    if (this.#isSeen()) return this.#add(proposal);
  }

  reject() {
    if (this.scene.proposal) this.cancel();
    else return this.#judge({ state: "rejected" });
  }

  reclass(index) {
    const name = this.survey.classes[index];
    if (name !== undefined && !this.scene.proposal) return this.#judge({ state: "accepted", name });
  }

  /** Mark a crown of the grid as an exception, or take the mark away. */
  mark(tree, how) {
    const { marks } = this.scene;
    if (marks.get(tree) === how) marks.delete(tree);
    else marks.set(tree, how);
  }

  /** Finish the open grid or plot. */
  finish() {
    const { scene, survey } = this;
    const { page, plot } = scene.focus;
    if (page) return this.#finishGrid();
    if (scene.proposal) return this.accept();
    if (!plot) return;
    if (scene.waitingInPlot().length) return this.#advance();
    if (survey.isSearched(plot)) return this.skip();
    if (!this.map.showsPlot) {
      scene.layers.earlier = false;
      this.refocus();
      return this.#tell("Here is the whole plot. Press Enter again if every tree in it is marked.");
    }
    if (!this.#isSeen(true)) return;
    const stored = this.#store({ do: "search", plot });
    this.skip();
    return stored;
  }

  // Drawing

  brush(index) {
    this.scene.brush = this.survey.classes[index] ?? this.scene.brush;
  }

  draw() {
    this.cancel();
    this.scene.tool = this.scene.tool === "draw" ? "move" : "draw";
  }

  fix() {
    const { scene } = this;
    if (scene.tool === "fix") return this.cancel();
    if (!scene.focus.tree || scene.focus.photo !== undefined) return;
    scene.proposal = null;
    scene.tool = "fix";
    if (!this.map.showsTree || !this.map.isCloseUp) this.refocus();
  }

  sketch(box) {
    this.scene.proposal = null;
    this.scene.sketch = box && this.#draft(box);
  }

  finishSketch() {
    const { scene } = this;
    const [draft, { tree }] = [scene.sketch, scene.focus];
    scene.sketch = null;
    if (scene.tool !== "fix" && draft.isUnusual) return void (scene.proposal = draft);
    if (scene.tool !== "fix") return this.#add(draft);
    if (draft.problem) return this.#tell(...draft.problem);
    scene.select(tree);
    const verdict = { state: "accepted", name: tree.name, box: draft.box };
    return this.#store({ do: "judge", tree: tree.id, was: tree.review, ...verdict });
  }

  cancel() {
    const { scene } = this;
    scene.select(scene.focus.tree);
    scene.naming = scene.message = null;
  }

  /** Ask for a name for a new class, or for a new name for `was`. */
  askName(was) {
    this.scene.naming = { was };
  }

  async name(name) {
    const { scene, survey } = this;
    const { was } = scene.naming;
    const place = was ? survey.classes.indexOf(was) : -1;
    if (!(await this.#await({ do: "name", name, was }))) return;
    scene.naming = null;
    scene.brush = survey.classes.at(place);
  }

  // The whole survey

  /** Undo a step, by default the one that the Undo button names, and show where it was. */
  async undo(chosen) {
    const { scene, survey } = this;
    scene.awaited++;
    await survey.settled();
    scene.awaited--;
    const step = chosen ?? nextUndo(survey);
    if (step && !scene.awaited) await this.#takeBack(step);
  }

  async redo() {
    const { scene, survey } = this;
    if (survey.redo && !survey.pending.length && !scene.awaited) await this.#takeBack(survey.redo);
  }

  slide(value) {
    this.scene.slider = value;
  }

  async threshold(value) {
    const { scene } = this;
    scene.slider = value;
    await this.#await({ do: "threshold", value });
    if (scene.slider === value) scene.slider = null;
    if (scene.awaited || scene.isSearching) return;
    const gone = scene.focus.tree?.state === "low score" && scene.mode !== "misses";
    if (gone || !scene.focus.tree || scene.mode === "misses") this.choose(scene.queue.choice);
  }

  async sample(trees, plots) {
    if (await this.#await({ do: "sample", trees, plots })) this.mode("sample");
  }

  // What is shown

  layer(name, shown = !this.scene.layers[name]) {
    this.scene.layers[name] = shown;
  }

  swipe(share) {
    this.scene.swipe = share;
  }

  zoom(factor) {
    this.map.zoom(factor);
  }

  whole() {
    this.map.showAll();
  }

  help() {
    document.getElementById("help").showModal();
  }

  language() {
    switchLanguage();
  }

  /** Say why something failed. It stays until it is dismissed, so that nobody misses it. */
  warn(error, unsaved = false) {
    const lost = "The review has stopped. Run wiltwatch review again; what was saved is safe.";
    const reason = () => (error instanceof Refusal ? error.text[language] : say(lost));
    const text = () => (unsaved ? `${say("Not saved.")} ${reason()}` : reason());
    this.scene.message = { text, grave: true };
  }

  #tell(phrase, values) {
    if (!this.scene.message?.grave) this.scene.message = { text: () => say(phrase, values) };
  }

  /** Whether the key or click came after the scene was on screen. If not, it is dropped. */
  #isSeen(whole = false) {
    if (!whole && !this.map.showsTree) {
      this.scene.proposal = null;
      if (this.scene.isSearching) this.#revisit({ tree: this.scene.focus.tree?.id }, true);
      else this.refocus();
    } else if (this.time >= this.scene.readyAt(whole)) return true;
    this.#tell("Nothing was decided, since it was not on screen yet.");
    return false;
  }

  #judge(verdict) {
    const { tree } = this.scene.focus;
    if (!tree || !this.#isSeen()) return;
    const same = tree.review === verdict.state && (verdict.name ?? tree.name) === tree.name;
    const decision = { do: "judge", tree: tree.id, was: tree.review, ...verdict };
    // A verdict from the earlier season is given again, since it concerned other imagery.
    const stored = same && !tree.change ? undefined : this.#store(decision);
    this.#advance();
    return stored;
  }

  /** Move on after a decision. A plot or a photo stays open. */
  #advance() {
    const { scene } = this;
    const opened = scene.focus.photo !== undefined && scene.mode !== "photos";
    if (!scene.isSearching || opened) return this.skip();
    scene.select(scene.waitingInPlot()[0]);
    if (scene.focus.tree && !this.map.showsTree) this.refocus();
  }

  #fillGrid() {
    const page = this.scene.queue.ahead(this.gridSize()).map((stop) => stop.tree);
    this.visit(page.length ? { page } : {});
  }

  #finishGrid() {
    const { scene, cache } = this;
    if (!this.#isSeen(true)) return;
    const seen = scene.focus.page.filter((tree) => !tree.review && cache.get(crownKey(tree)));
    const marked = (how) => seen.filter((tree) => scene.marks.get(tree) === how).map(({ id }) => id);
    const [accept, reject] = [marked(undefined), marked("rejected")];
    const stored = accept.length + reject.length && this.#store({ do: "grid", accept, reject });
    this.skip();
    return stored;
  }

  /** Return a box with what is wrong with it, if anything. The server checks the same. */
  #draft(box) {
    const { scene, survey } = this;
    const { least, usual, most, longest_shape: shape, same_tree: same } = survey.limits;
    const [short, long] = sides(box).sort((a, b) => a - b);
    const own = scene.tool === "fix" && scene.focus.tree;
    const marked = ({ tree }) => tree !== own && (toVisit(tree) || tree.result);
    // Only the server has the true outline of a patch, and the rule for plain pictures.
    const others = survey.unit === "tree" ? this.map.placed(box).filter(marked) : [];
    const twin = others.find((other) => sharedPart(other.box, box) >= same)?.tree;
    const onGround = scene.focus.photo === undefined;
    const problem = [
      onGround && long > most && ["Too large for one crown."],
      onGround && short < least && ["Too small for a crown."],
      long > shape * short && ["Too narrow for a crown."],
      twin && ["That is {id}, which is marked already.", { id: survey.label(twin.id) }],
    ].find(Boolean);
    const isUnusual = onGround && !problem && survey.unit === "tree" && long > UNUSUAL_WIDTH * usual;
    return { box, problem, isUnusual };
  }

  async #propose([x, y]) {
    const { scene } = this;
    scene.select(scene.isSearching ? undefined : scene.focus.tree);
    const { focus } = scene;
    const query = focus.photo === undefined ? { x, y } : { x, y, photo: focus.photo };
    scene.awaited++;
    const box = await ask("proposal", query).catch((error) => this.warn(error));
    scene.awaited--;
    if (box && scene.focus === focus && !scene.sketch) scene.proposal = this.#draft(box);
  }

  async #add({ box, problem }) {
    const { scene, survey } = this;
    scene.proposal = null;
    if (problem) return this.#tell(...problem);
    const { photo, plot } = scene.focus;
    const where = photo === undefined ? { do: "add" } : { do: "mark", photo };
    const answer = await this.#await({ ...where, box, name: scene.brush });
    const stayed = scene.focus.photo === photo && scene.focus.plot === plot;
    // A drag that has begun meanwhile must not be cut short by a change of the selection.
    if (answer && stayed) Object.assign(scene.focus, { tree: survey.trees.get(answer.tree) });
  }

  async #takeBack(step) {
    if (!(await this.#await({ do: "undo", batch: step.batch }))) return;
    const { scene } = this;
    if (step.kind === "sample") this.mode("sample");
    else if (step.kind === "threshold" && !scene.isSearching) this.choose(scene.queue.choice);
    else this.#revisit(step);
  }

  /** Show what a step concerned, and go on from there afterwards. */
  #revisit({ tree: id, plot }, lookAgain = false) {
    const { survey, scene } = this;
    const [tree, open] = [survey.trees.get(id), scene.focus.plot];
    if (tree && scene.mode === "grid" && tree.state === "waiting") {
      scene.queue.moveTo({ tree });
      this.#fillGrid();
    } else if (tree && open && overlap(tree.box, survey.plotBox(open))) {
      scene.select(tree);
      if (lookAgain || !this.map.showsTree) this.refocus();
    } else if (tree || plot) {
      scene.queue.moveTo({ tree, plot });
      this.visit({ tree, plot });
    }
    this.reconcile();
  }

  /** Store a decision. If that fails, say so and go back to what it concerned. */
  async #store(decision) {
    try {
      return await this.survey.decide(decision);
    } catch (error) {
      this.warn(error, true);
      this.#revisit({ ...decision, tree: decision.tree ?? decision.accept?.[0] });
    }
  }

  /** Store a decision whose outcome only the server knows. Nothing is judged until it answers. */
  async #await(decision) {
    this.scene.awaited++;
    const answer = await this.#store(decision);
    this.scene.awaited--;
    return answer;
  }
}

/** Return this window's last step, or else the last of any, as after a restart. */
export function nextUndo({ steps, tab }) {
  return steps.find((step) => step.tab === tab) ?? steps[0];
}
