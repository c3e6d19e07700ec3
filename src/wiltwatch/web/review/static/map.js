// Paints the imagery, the plots and the trees.

import { OVERVIEW, crownKey } from "./pictures.js";
import { middle, overlap, span } from "./survey.js";
import { View } from "./view.js";

const SMALLEST_BOX = 7; // pixels; a smaller tree is a dot
const CLOSE_UP = 200; // pixels across a plot
const MOST_CROWN_PICTURES = 80;
const TREE_SHARE = 1 / 7; // of the map's shorter side

const styles = getComputedStyle(document.documentElement);
export const stateOf = (tree) => tree.review || "waiting";
export const colour = (state) => styles.getPropertyValue(`--${state}`);

export class TreeMap {
  /** The box being drawn or fixed. */
  sketch = null;
  bare = false;

  constructor(canvas, survey, pictures) {
    Object.assign(this, {
      canvas,
      survey,
      pictures,
      pen: canvas.getContext("2d", { alpha: false }),
    });
    this.view = new View(canvas.clientWidth, canvas.clientHeight).fitted(survey.bounds);
  }

  zoom(factor, x, y) {
    const widest = 2 * this.view.fitted(this.survey.bounds).scale;
    const scale = Math.min(
      Math.max(this.view.scale * factor, this.survey.plotSide / 20000),
      widest,
    );
    this.view = this.view.zoomed(scale, x, y);
  }

  /** Return the view for a plot, or else a tree. The zoom stays as it is unless it is far off. */
  viewOf({ plot, tree }) {
    if (plot) return this.view.fitted(this.survey.plotBox(plot));
    if (!tree) return this.view.fitted(this.survey.bounds);
    const side = Math.min(this.view.width, this.view.height);
    const sharpest = (this.survey.tiles?.pixel ?? 0) / 3;
    const suited = Math.max(span(tree.box) / TREE_SHARE / side, sharpest);
    const keep = this.view.scale < 3 * suited && span(tree.box) / this.view.scale < side / 1.5;
    return this.view.moved(middle(tree.box), keep ? this.view.scale : suited);
  }

  /** Return the pictures that make a view sharp, from its middle outwards. */
  needs(view, coarser = 0) {
    if (!this.survey.tiles) {
      const trees = this.survey.shownIn(view.box);
      return trees.length > MOST_CROWN_PICTURES ? [] : trees.map((tree) => crownKey(tree.id));
    }
    const { size, pixel, top } = this.survey.tiles;
    const level = Math.max(0, Math.round(Math.log2(view.scale / pixel))) + coarser;
    const overview = this.pictures.get(OVERVIEW);
    const stored = overview ? (overview.box[2] - overview.box[0]) / overview.image.width : Infinity;
    if (level > top || (level > 0 && pixel * 2 ** level > 0.99 * stored)) return [];
    const side = size * pixel * 2 ** level;
    const [seen, all, tiles] = [view.box, this.survey.bounds, []];
    const [west, south] = [0, 1].map((i) => Math.max(seen[i], all[i]) / side);
    const [east, north] = [2, 3].map((i) => Math.min(seen[i], all[i]) / side);
    for (let row = Math.floor(-north); row < -south; row++) {
      for (let column = Math.floor(west); column < east; column++) {
        const away = Math.hypot(
          column + 0.5 - view.centre[0] / side,
          row + 0.5 + view.centre[1] / side,
        );
        tiles.push([away, `tile?level=${level}&column=${column}&row=${row}`]);
      }
    }
    return tiles.sort((a, b) => a[0] - b[0]).map(([, key]) => key);
  }

  paint({ tree, plot, grid }) {
    const { canvas, pen, view } = this;
    [view.width, view.height] = [canvas.clientWidth, canvas.clientHeight];
    const size = [view.width, view.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, view.width, view.height);
    this.#imagery(tree);
    if (!this.bare) {
      this.#plots(plot, grid);
      this.#trees(tree);
      if (tree) this.#selected(tree);
    }
    for (const { decision } of this.survey.pending) {
      if (decision.do === "add") this.#outline([decision.box], colour("accepted"));
    }
    if (this.sketch) this.#outline([this.sketch], "#fff");
    this.#scaleBar();
  }

  #imagery(tree) {
    const sharp = this.needs(this.view);
    const crown = tree ? [crownKey(tree.id)] : [];
    const coarse = this.survey.tiles ? [2, 1].flatMap((by) => this.needs(this.view, by)) : [];
    const covered =
      this.survey.tiles && sharp.length && sharp.every((key) => this.pictures.get(key));
    // Crown pictures from different photos disagree a little, so the chosen one goes on top.
    const fine = this.survey.tiles ? [...crown, ...sharp] : [...sharp, ...crown];
    for (const key of covered ? sharp : [OVERVIEW, ...coarse, ...fine]) {
      const picture = this.pictures.get(key);
      if (picture) this.pen.drawImage(picture.image, ...this.view.rectangle(picture.box));
    }
  }

  #plots(plot, grid) {
    const { pen, view, survey } = this;
    const seen = view.box;
    const visible = (plots) => plots.map((p) => survey.plotBox(p)).filter((b) => overlap(b, seen));
    const searched = visible([...survey.searched.values()]);
    if (survey.plotSide / view.scale < CLOSE_UP) {
      pen.fillStyle = `${colour("searched")}55`; // close up, a tint would falsify the crowns' colour
      for (const box of searched) pen.fillRect(...view.rectangle(box));
    }
    if (survey.plotSide / view.scale > 8) {
      this.#outline(visible(grid), "#ffffff70", 1);
      this.#outline(searched, colour("searched"), 1);
    }
    if (!plot) return;
    pen.beginPath();
    pen.rect(0, 0, view.width, view.height);
    pen.rect(...view.rectangle(survey.plotBox(plot)));
    pen.fillStyle = "#0006";
    if (survey.plotSide / view.scale >= CLOSE_UP) pen.fill("evenodd");
    this.#outline([survey.plotBox(plot)], survey.isSearched(plot) ? colour("searched") : "#fff");
  }

  #trees(selected) {
    const { pen, view } = this;
    const trees = this.survey.shownIn(view.box).filter((tree) => tree !== selected);
    const dot = trees.length > 5000 ? 2 : 5;
    for (const state of ["waiting", "rejected", "accepted"]) {
      const [boxes, taken] = [[], new Set()];
      pen.fillStyle = colour(state);
      for (const tree of trees) {
        if (stateOf(tree) !== state) continue;
        if (span(tree.box) / view.scale >= SMALLEST_BOX) {
          boxes.push(tree.box);
          continue;
        }
        const [x, y] = view.toScreen(...middle(tree.box)).map(Math.round);
        const cell = (y >> 1) * 8192 + (x >> 1);
        if (!taken.has(cell)) pen.fillRect(x - (dot >> 1), y - (dot >> 1), dot, dot);
        taken.add(cell);
      }
      pen.setLineDash(state === "rejected" ? [5, 4] : []);
      this.#outline(boxes, colour(state), 1.5);
      pen.setLineDash([]);
    }
  }

  #selected(tree) {
    const { pen } = this;
    const [x, y, width, height] = this.view.rectangle(tree.box);
    this.#outline([tree.box], colour(stateOf(tree)), 2.5);
    pen.beginPath();
    if (Math.max(width, height) < 2 * SMALLEST_BOX) {
      pen.arc(x + width / 2, y + height / 2, 14, 0, 2 * Math.PI);
      return this.#stroke("#fff", 2);
    }
    for (const at of [x, x + width])
      for (const down of [y, y + height]) pen.rect(at - 2, down - 2, 4, 4);
    this.#stroke("#fff", 4);
  }

  #scaleBar() {
    const { pen, view } = this;
    const power = 10 ** Math.floor(Math.log10(140 * view.scale));
    const metres = power * [5, 2, 1].find((digit) => digit * power <= 140.1 * view.scale);
    pen.beginPath();
    pen.moveTo(16, view.height - 18);
    pen.lineTo(16 + metres / view.scale, view.height - 18);
    this.#stroke("#fff", 3);
    const label = [`${metres.toLocaleString("en")} m`, 16, view.height - 27];
    Object.assign(pen, { font: "600 12px sans-serif", fillStyle: "#fff", strokeStyle: "#000" });
    pen.strokeText(...label);
    pen.fillText(...label);
  }

  #outline(boxes, stroke, width = 2) {
    this.pen.beginPath();
    for (const box of boxes) this.pen.rect(...this.view.rectangle(box));
    this.#stroke(stroke, width);
  }

  /** A dark edge keeps a line visible on any ground. */
  #stroke(strokeStyle, lineWidth) {
    Object.assign(this.pen, { strokeStyle: "#0008", lineWidth: lineWidth + 2 }).stroke();
    Object.assign(this.pen, { strokeStyle, lineWidth }).stroke();
  }
}
