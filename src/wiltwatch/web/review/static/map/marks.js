// Paints the plots, the trees and the box being drawn. A canvas of its own keeps 100,000 trees
// quick, where as many map features would take seconds to make.

import { middle, overlap, span } from "../model/boxes.js";
import { cardKey, crownKey } from "../model/cache.js";
import { say, term } from "../words.js";

const SMALLEST_BOX = 7; // pixels; a smaller tree is a dot
const SMALLEST_NAMED = 22; // or any box, in an open plot
const MOST_NAMED = 200;
export const CLOSE_UP = 200; // pixels across a plot

/** Each state's colour and dashes. The states that are not to be visited are dashed. */
export const STYLES = {
  waiting: ["#ffd83d"],
  "newly listed": ["#ff9a3d"],
  accepted: ["#45d9ff"],
  reported: ["#7dff9b"],
  earlier: ["#c9b3ff"],
  rejected: ["#ff6f91", 5, 4],
  felled: ["#ffffff", 5, 4],
  "not found": ["#d9a679", 2, 3],
  gone: ["#a9b4bd", 2, 3],
  "look-alike": ["#7dff9b", 2, 3],
  "low score": ["#ff9a3d", 5, 4],
};
const SEARCHED = "#8ff0b0";
const REFUSED = "#ff4d4d";

const edgesOf = ([x, y, width, height]) => [x, y, x + width, y + height];

export const styleOf = (survey, tree) => (survey.isNewlyListed(tree) ? "newly listed" : tree.state);

export class Marks {
  canvas = Object.assign(document.createElement("canvas"), { className: "marks" });
  #pen = this.canvas.getContext("2d");

  constructor(scene, cache) {
    Object.assign(this, { scene, cache, survey: scene.survey });
  }

  /** `frame` is the map's frame state, and `placed` has a {tree, box} for each tree in sight. */
  paint(frame, placed) {
    const { scene, canvas } = this;
    const size = frame.size.map((side) => Math.round(side * frame.pixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    this.#pen.setTransform(frame.pixelRatio, 0, 0, frame.pixelRatio, 0, 0);
    this.#pen.clearRect(0, 0, ...frame.size);
    this.frame = frame;
    const onGround = scene.focus.photo === undefined;
    if (onGround) this.#storedCrowns(placed);
    if (scene.layers.boxes) {
      if (onGround) this.#plots();
      this.#trees(placed);
    }
    for (const { decision } of this.survey.pending) {
      const here = decision.do === (onGround ? "add" : "mark");
      if (here) this.#outline([decision.box], STYLES.accepted[0]);
    }
    const draft = scene.sketch ?? scene.proposal;
    if (draft) {
      const colour = draft.problem ? REFUSED : "#fff";
      this.#outline([draft.box], colour, 2, [6, 4]);
      const name = term(scene.tool === "fix" ? scene.focus.tree.name : scene.brush);
      this.#tag(draft.box, draft.problem ? say(...draft.problem) : name, colour);
    }
    return canvas;
  }

  /** Without the imagery, the crowns' stored pictures sharpen the overview. */
  #storedCrowns(placed) {
    const { survey, scene } = this;
    if (survey.tiles || scene.layers.earlier || placed.length > MOST_NAMED) return;
    for (const tree of [...placed.map(({ tree }) => tree), scene.focus.tree]) {
      const picture = tree && this.cache.get(crownKey(tree));
      if (picture) this.#pen.drawImage(picture.image, ...this.#rectangle(picture.box));
    }
  }

  #plots() {
    const { survey, scene, frame } = this;
    const pen = this.#pen;
    const across = survey.plotSide / frame.viewState.resolution;
    const seen = (plots) =>
      plots.map((plot) => survey.plotBox(plot)).filter((box) => overlap(box, frame.extent));
    const searched = seen([...survey.searched.values()]);
    if (across < CLOSE_UP) {
      pen.fillStyle = `${SEARCHED}55`; // close up, a tint would falsify the crowns' colour
      for (const box of searched) pen.fillRect(...this.#rectangle(box));
    }
    if (across > 8) {
      this.#outline(seen(scene.queue.plots), "#ffffff70", 1);
      this.#outline(searched, SEARCHED, 1);
    }
    const { plot } = scene.focus;
    if (!plot) return;
    pen.beginPath();
    pen.rect(0, 0, ...frame.size);
    pen.rect(...this.#rectangle(survey.plotBox(plot)));
    pen.fillStyle = survey.unit === "picture" ? "#000c" : "#0006";
    if (across >= CLOSE_UP) pen.fill("evenodd");
    this.#outline([survey.plotBox(plot)], survey.isSearched(plot) ? SEARCHED : "#fff");
  }

  #trees(placed) {
    const { survey, scene } = this;
    const pixels = (box) => span(box) / this.frame.viewState.resolution;
    const dot = placed.length > 5000 ? 2 : 5;
    const groups = new Map(Object.keys(STYLES).map((style) => [style, []]));
    for (const one of placed) groups.get(styleOf(survey, one.tree)).push(one);
    for (const [style, members] of groups) {
      const [[colour, ...dashes], boxes, taken] = [STYLES[style], [], new Set()];
      this.#pen.fillStyle = colour;
      for (const { box } of members) {
        if (pixels(box) >= SMALLEST_BOX) {
          boxes.push(box);
          continue;
        }
        const [x, y] = this.#toScreen(...middle(box));
        const cell = (y >> 1) * 8192 + (x >> 1);
        if (!taken.has(cell)) this.#pen.fillRect(x - (dot >> 1), y - (dot >> 1), dot, dot);
        taken.add(cell);
      }
      this.#outline(boxes, colour, 1.5, dashes);
    }
    const chosen = placed.find(({ tree }) => tree === scene.focus.tree);
    const named = placed.length <= MOST_NAMED ? placed : [];
    const least = survey.plotSide / this.frame.viewState.resolution >= CLOSE_UP && scene.focus.plot ? 0 : SMALLEST_NAMED;
    // No tag may hide another tag, or the crown that is being judged.
    const taken = chosen ? [edgesOf(this.#rectangle(chosen.box))] : [];
    for (const { tree, box } of new Set([chosen, ...named].filter(Boolean))) {
      const result = scene.layers.results && tree.result;
      const name = pixels(box) >= least && tree.state !== "rejected" && tree.name;
      const text = [name, result].filter(Boolean).map(term).join(" · ");
      if (text) this.#tag(box, text, STYLES[styleOf(survey, tree)][0], [false, true], taken);
    }
    if (chosen) this.#selected(chosen);
  }

  #selected({ tree, box }) {
    const pen = this.#pen;
    const [x, y, width, height] = this.#rectangle(box);
    pen.beginPath();
    if (this.scene.tool === "fix") {
      for (const across of [0, 0.5, 1])
        for (const down of across === 0.5 ? [0, 1] : [0, 0.5, 1])
          pen.rect(x + across * width - 2, y + down * height - 2, 4, 4);
      return this.#stroke("#fff", 5);
    }
    if (Math.max(width, height) < 2 * SMALLEST_BOX) {
      pen.arc(x + width / 2, y + height / 2, 14, 0, 2 * Math.PI);
      return this.#stroke("#fff", 2);
    }
    const [colour, ...dashes] = STYLES[styleOf(this.survey, tree)];
    const onGround = this.scene.focus.photo === undefined;
    const rings = (onGround && this.cache.get(cardKey(tree.id, this.survey.batch))?.outline) || [];
    if (rings.flat().length > 5) {
      // A patch, or the crown of a mask model, has a shape inside its box.
      for (const [first, ...rest] of rings) {
        pen.moveTo(...this.#toScreen(...first));
        for (const point of rest) pen.lineTo(...this.#toScreen(...point));
      }
      this.#stroke(colour, 3);
    } else this.#outline([box], colour, 3.5, dashes);
    this.#tag(box, this.survey.label(tree.id), "#fff", [true]);
  }

  /** Write on a tag above a box or `below` it, on the first of those sides that is not `taken`. */
  #tag(box, text, colour, below = [false], taken = []) {
    const pen = this.#pen;
    const [x, y, , height] = this.#rectangle(box);
    const short = text.length > 60 ? `${text.slice(0, 59)}…` : text;
    pen.font = "600 11px system-ui, sans-serif";
    const width = pen.measureText(short).width + 8;
    const places = below.map((under) => [x - 1, under ? y + height + 2 : y - 17, width, 15]);
    const place = places.find((one) => !taken.some((other) => overlap(edgesOf(one), other)));
    if (!place) return;
    taken.push(edgesOf(place));
    pen.fillStyle = colour;
    pen.fillRect(...place);
    pen.fillStyle = "#000";
    pen.fillText(short, x + 3, place[1] + 11.5);
  }

  #toScreen(east, north) {
    const { extent, viewState } = this.frame;
    const place = [east - extent[0], extent[3] - north];
    return place.map((metres) => Math.round(metres / viewState.resolution));
  }

  #rectangle(box) {
    const [left, top] = this.#toScreen(box[0], box[3]);
    const [right, bottom] = this.#toScreen(box[2], box[1]);
    return [left, top, right - left, bottom - top];
  }

  #outline(boxes, colour, width = 2, dashes = []) {
    this.#pen.beginPath();
    for (const box of boxes) this.#pen.rect(...this.#rectangle(box));
    this.#pen.setLineDash(dashes);
    this.#stroke(colour, width);
    this.#pen.setLineDash([]);
  }

  /** A dark edge keeps a line visible on any ground. */
  #stroke(strokeStyle, lineWidth) {
    Object.assign(this.#pen, { strokeStyle: "#0008", lineWidth: lineWidth + 2 }).stroke();
    Object.assign(this.#pen, { strokeStyle, lineWidth }).stroke();
  }
}
