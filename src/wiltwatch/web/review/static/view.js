// Which ground a canvas shows. Screen positions are CSS pixels from its top left corner.

import { middle } from "./survey.js";

export class View {
  /** `scale` is metres a screen pixel. */
  constructor(width, height, centre = [0, 0], scale = 1) {
    Object.assign(this, { width, height, centre, scale });
  }

  toScreen(east, north) {
    return [
      this.width / 2 + (east - this.centre[0]) / this.scale,
      this.height / 2 - (north - this.centre[1]) / this.scale,
    ];
  }

  toGround(x, y) {
    return [
      this.centre[0] + (x - this.width / 2) * this.scale,
      this.centre[1] - (y - this.height / 2) * this.scale,
    ];
  }

  /** Return a box as x, y, width and height, on whole pixels so that tiles leave no seam. */
  rectangle(box) {
    const [left, top] = this.toScreen(box[0], box[3]).map(Math.round);
    const [right, bottom] = this.toScreen(box[2], box[1]).map(Math.round);
    return [left, top, right - left, bottom - top];
  }

  get box() {
    return [...this.toGround(0, this.height), ...this.toGround(this.width, 0)];
  }

  /** Return a view of this size that shows a box with a little room around it. */
  fitted(box, room = 1.12) {
    const scale = room * Math.max((box[2] - box[0]) / this.width, (box[3] - box[1]) / this.height);
    return this.moved(middle(box), scale);
  }

  moved(centre, scale = this.scale) {
    return new View(this.width, this.height, centre, scale);
  }

  /** Return a view at another scale, with the same ground under one screen position. */
  zoomed(scale, x = this.width / 2, y = this.height / 2) {
    const fixed = this.toGround(x, y);
    const centre = this.centre.map((at, i) => fixed[i] + ((at - fixed[i]) * scale) / this.scale);
    return this.moved(centre, scale);
  }
}
