// The map's layers of imagery and outlines, made with OpenLayers.

import { sides } from "../model/boxes.js";

const { layer, source, style } = ol;

/** The survey's own grid. Nothing is reprojected, so its definition is not needed. */
export const projection = new ol.proj.Projection({ code: "survey", units: "m" });

/** Shows one picture of the cache, such as the overview or a photo. */
export class PictureLayer extends layer.Image {
  #picture;

  show(picture) {
    if (picture === this.#picture) return;
    this.#picture = picture;
    if (!picture) return this.setSource(null);
    const [{ image, box }, [across, up]] = [picture, sides(picture.box)];
    const resolution = [across / image.width, up / image.height];
    const loader = () => ({ image, extent: box, resolution, pixelRatio: 1 });
    this.setSource(new source.Image({ loader, projection }));
  }
}

/** Shows the imagery in tiles, which it takes from the cache so that they can be fetched ahead. */
export class TileLayer extends layer.Tile {
  #grid;
  #suffix;

  constructor({ size, pixel, top }, extent, cache, earlier) {
    const resolutions = Array.from({ length: top + 1 }, (_, z) => pixel * 2 ** (top - z));
    const tileGrid = new ol.tilegrid.TileGrid({ origin: [0, 0], extent, resolutions, tileSize: size });
    const loader = async (z, column, row) => {
      const key = this.#key([z, column, row]);
      const picture = await cache.load(key);
      if (picture) return picture.image;
      this.failed.add(key);
      throw new Error(`${key} could not be read`);
    };
    const tiles = new source.ImageTile({ loader, tileGrid, projection, transition: 0, wrapX: false, zDirection: 0 });
    const className = earlier ? "earlier" : "imagery";
    super({ source: tiles, className, cacheSize: 128, maxResolution: 1.5 * resolutions[0] });
    this.#grid = tileGrid;
    this.#suffix = earlier ? "&earlier=true" : "";
    this.failed = new Set();
    cache.addEventListener("load", ({ detail: key }) => {
      if (cache.get(key) && this.failed.delete(key)) tiles.refresh();
    });
  }

  /** Far out, the stored overview is as sharp as tiles, which would read the whole mosaic. */
  yieldTo(overview) {
    if (!overview) return;
    const levels = this.#grid.getResolutions();
    const stored = (overview.box[2] - overview.box[0]) / overview.image.width;
    const coarsest = levels.find((pixel) => pixel < 0.99 * stored) ?? levels.at(-1);
    this.setMaxResolution(1.5 * coarsest);
  }

  /** Return the cache's keys of the tiles that a view needs. */
  keysFor(extent, resolution) {
    if (resolution >= this.getMaxResolution()) return [];
    const [keys, seen] = [[], ol.extent.getIntersection(extent, this.#grid.getExtent())];
    if (ol.extent.isEmpty(seen)) return [];
    const z = this.#grid.getZForResolution(resolution);
    this.#grid.forEachTileCoord(seen, z, (tile) => keys.push(this.#key(tile)));
    return keys;
  }

  #key([z, column, row]) {
    const level = this.#grid.getMaxZoom() - z;
    return `tile?level=${level}&column=${column}&row=${row}${this.#suffix}`;
  }
}

/** Metres a pixel. Closer than this, names and tints would hide crowns or falsify their colour. */
const CLOSE = 0.2;
const stroke = (color, width, lineDash) => new style.Stroke({ color, width, lineDash });
const areaName = new style.Text({
  font: "600 13px system-ui, sans-serif",
  fill: new style.Fill({ color: "#fff" }),
  stroke: stroke("#000", 3),
  padding: [3, 6, 3, 6],
});
const areaStyle = new style.Style({ stroke: stroke("#ffffffb0", 1.5), text: areaName });
const unjudgedEdge = stroke("#b98cff", 2);
const unjudgedStyles = [null, new style.Fill({ color: "#8a4fd055" })].map(
  (fill) => new style.Style({ stroke: unjudgedEdge, fill }),
);
const OUTLINE_STYLES = {
  areas: (feature, resolution) => {
    areaName.setText(resolution > CLOSE ? feature.get("name") : "");
    return areaStyle;
  },
  coverage: new style.Style({ stroke: stroke("#8ff0b0", 1.5, [8, 6]) }),
  unjudged: (_, resolution) => unjudgedStyles[Number(resolution > CLOSE)],
};

/** Shows the areas, the coverage or the ground that was not judged. */
export class OutlineLayer extends layer.Vector {
  constructor(name) {
    super({ style: OUTLINE_STYLES[name], declutter: name === "areas" });
    this.name = name;
  }

  show(collections) {
    if (this.getSource() || !collections?.[this.name].features.length) return;
    const format = new ol.format.GeoJSON({ dataProjection: projection });
    this.setSource(new source.Vector({ features: format.readFeatures(collections[this.name]) }));
  }
}
