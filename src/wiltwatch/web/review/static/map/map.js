// The map: it shows the scene's tree, plot or photo, and can tell whether that is in sight.

import { around, holds, middle, overlap, sides, span } from "../model/boxes.js";
import { EARLIER_OVERVIEW, OVERVIEW, crownKey, photoKey } from "../model/cache.js";
import { isShown } from "../model/survey.js";
import { OutlineLayer, PictureLayer, TileLayer, projection } from "./layers.js";
import { CLOSE_UP, Marks } from "./marks.js";

const TREE_SHARE = 1 / 7; // of the map's shorter side
const ROOM = 1.08;
const MOST_STORED_CROWNS = 80;

export class TreeMap {
  /** Whether the last frame had all the tiles that it asked for. */
  isComplete = false;
  #photo;
  #inPhoto = {};

  constructor(element, scene, cache) {
    const { survey } = scene;
    Object.assign(this, { element, scene, cache, survey });
    const marks = new Marks(scene, cache);
    this.overview = new PictureLayer({ className: "imagery" });
    this.tiles = survey.tiles && new TileLayer(survey.tiles, survey.bounds, cache, false);
    this.earlierOverview = new PictureLayer({ className: "earlier" });
    this.earlierTiles = survey.earlierTiles && new TileLayer(survey.earlierTiles, survey.bounds, cache, true);
    this.outlines = ["coverage", "unjudged", "areas"].map((name) => new OutlineLayer(name));
    const group = (...layers) => new ol.layer.Group({ layers: layers.filter(Boolean) });
    this.earlier = group(this.earlierOverview, this.earlierTiles);
    this.ground = group(this.overview, this.tiles, this.earlier, ...this.outlines);
    this.photo = new PictureLayer({ className: "imagery" });
    this.scale = new ol.control.ScaleLine();
    this.map = new ol.Map({
      target: element,
      controls: [this.scale],
      interactions: [],
      moveTolerance: 4,
      layers: [
        this.ground,
        this.photo,
        new ol.layer.Layer({ render: (frame) => marks.paint(frame, this.placed(frame.extent)) }),
      ],
    });
    this.map.on("precompose", () => (this.isComplete = false));
    this.map.on("rendercomplete", () => (this.isComplete = true));
    this.#useView(survey.bounds, survey.plotSide / 20000);
  }

  get view() {
    return this.map.getView();
  }

  get resolution() {
    return this.view.getResolution();
  }

  get extent() {
    return this.view.calculateExtent(this.#size);
  }

  get #size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  /** Return {tree, box} for the trees in a box of the map or the open photo. */
  placed(box) {
    const { survey, scene } = this;
    const chosen = scene.focus.tree;
    if (scene.focus.photo === undefined) {
      const trees = survey.shownIn(box);
      if (chosen && !isShown(chosen) && overlap(chosen.box, box)) trees.push(chosen);
      return trees.map((tree) => ({ tree, box: tree.box }));
    }
    return Object.entries(this.#inPhoto)
      .map(([id, place]) => ({ tree: survey.trees.get(+id), box: place }))
      .filter(({ tree, box: place }) => tree && (isShown(tree) || tree === chosen) && overlap(place, box));
  }

  /** Bring the scene's photo, plot or tree into view, or else the whole survey. */
  lookAt(focus) {
    const { survey } = this;
    if (focus.photo !== this.#photo) {
      [this.#photo, this.#inPhoto] = [focus.photo, {}];
      if (focus.photo === undefined) this.#useView(survey.bounds, survey.plotSide / 20000);
      else this.#useView(survey.photos[focus.photo].box, 0.1);
    }
    const [centre, resolution] = this.#frameOf(focus);
    this.view.cancelAnimations();
    this.view.setResolution(resolution);
    this.view.setCenter(centre);
  }

  showAll() {
    this.lookAt({ photo: this.#photo });
  }

  zoom(factor) {
    this.view.adjustResolution(factor);
  }

  /** Draw the scene as it is now. */
  update() {
    const { scene, cache, survey } = this;
    const { photo } = scene.focus;
    this.ground.setVisible(photo === undefined);
    this.photo.show(photo === undefined ? null : cache.get(photoKey(photo)));
    this.#inPhoto = cache.get(this.#boxesKey) ?? this.#inPhoto;
    this.overview.show(cache.get(OVERVIEW));
    this.earlierOverview.show(cache.get(EARLIER_OVERVIEW));
    this.tiles?.yieldTo(cache.get(OVERVIEW));
    this.earlierTiles?.yieldTo(cache.get(EARLIER_OVERVIEW));
    this.earlier.setVisible(scene.layers.earlier);
    for (const layer of this.outlines) {
      layer.show(cache.get("layers"));
      layer.setVisible(scene.layers[layer.name === "areas" ? "areas" : "coverage"]);
    }
    this.element.style.setProperty("--swipe", `${100 * scene.swipe}%`);
    this.element.classList.toggle("swiping", scene.layers.earlier && photo === undefined);
    this.element.classList.toggle("unscaled", photo !== undefined || survey.unit === "picture");
    this.element.dataset.tool = scene.tool;
    this.map.renderSync();
  }

  /** Return the cache's keys of what makes the present view sharp. */
  needs() {
    const { scene, survey, extent, resolution } = this;
    if (scene.focus.photo !== undefined) return [photoKey(scene.focus.photo), this.#boxesKey];
    const earlier = [EARLIER_OVERVIEW, ...(this.earlierTiles?.keysFor(extent, resolution) ?? [])];
    const stored = this.tiles ? [] : survey.shownIn(extent);
    return [
      ...(this.tiles?.keysFor(extent, resolution) ?? []),
      ...(stored.length <= MOST_STORED_CROWNS ? stored.map(crownKey) : []),
      OVERVIEW,
      ...(scene.layers.earlier ? earlier : []),
    ];
  }

  /** Return the keys of what a stop that is yet to come will need. */
  needsFor(stop) {
    if (stop.photo !== undefined) return [photoKey(stop.photo)];
    if (!this.tiles || this.#photo !== undefined) return [];
    const [[x, y], resolution] = this.#frameOf(stop);
    const [across, up] = this.#size.map((side) => (side * resolution) / 2);
    return this.tiles.keysFor([x - across, y - up, x + across, y + up], resolution);
  }

  /** Whether the middle of the selected tree, or of the proposed one, is on the map. */
  get showsTree() {
    const { focus, proposal } = this.scene;
    const own = focus.photo === undefined ? focus.tree?.box : this.#inPhoto[focus.tree?.id];
    const box = proposal?.box ?? own;
    return Boolean(box) && holds(this.extent, around(middle(box), 0));
  }

  /** Whether all of the open plot is on the map, large enough to search, in this flight. */
  get showsPlot() {
    const { focus, layers } = this.scene;
    if (!focus.plot || layers.earlier) return false;
    return holds(this.extent, this.survey.plotBox(focus.plot)) && this.isCloseUp;
  }

  /** Whether the map is close enough to search, and for a drag to be meant as one crown. */
  get isCloseUp() {
    const { survey, scene, resolution } = this;
    if (this.#photo !== undefined) return true;
    const side = Math.min(...this.#size);
    const crown = Math.max(survey.limits.usual, scene.focus.tree ? span(scene.focus.tree.box) : 0);
    if (!scene.focus.plot && crown / resolution >= 16) return true;
    return survey.plotSide / resolution >= Math.min(1.5 * CLOSE_UP, side / 2);
  }

  /** Whether a tree may be drawn at a point: not beyond the open plot, nor on the earlier flight. */
  mayDrawAt(point) {
    const { survey, scene, extent } = this;
    const { plot, photo } = scene.focus;
    const swipe = extent[0] + scene.swipe * (extent[2] - extent[0]);
    if (scene.layers.earlier && photo === undefined && point[0] < swipe) return false;
    return !plot || overlap(around(point, survey.limits.usual), survey.plotBox(plot));
  }

  get #boxesKey() {
    return `boxes?photo=${this.scene.focus.photo}&batch=${this.survey.batch}`;
  }

  #fitted(box) {
    const [[width, height], [across, up]] = [this.#size, sides(box)];
    return [middle(box), ROOM * Math.max(across / width, up / height)];
  }

  /** Return a centre and a resolution. From tree to tree the zoom stays, unless it is far off. */
  #frameOf({ photo, plot, tree }) {
    const { survey, resolution } = this;
    if (photo !== undefined) return this.#fitted(survey.photos[photo].box);
    if (plot) return this.#fitted(survey.plotBox(plot));
    if (!tree) return this.#fitted(survey.bounds);
    const side = Math.min(...this.#size);
    const suited = Math.max(span(tree.box) / TREE_SHARE / side, (survey.tiles?.pixel ?? 0) / 3);
    const keep = resolution < 3 * suited && span(tree.box) / resolution < side / 1.5;
    return [middle(tree.box), keep ? resolution : suited];
  }

  #useView(bounds, minResolution) {
    const [center, resolution] = this.#fitted(bounds);
    const maxResolution = Math.max(8 * resolution, this.survey.plotSide / 100);
    const limits = { minResolution, maxResolution, enableRotation: false };
    this.map.setView(new ol.View({ projection, center, resolution, ...limits }));
  }
}
