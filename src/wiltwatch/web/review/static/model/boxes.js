// A box is [west, south, east, north], in metres on the ground or in a photo's pixels.

export const middle = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
export const sides = (box) => [box[2] - box[0], box[3] - box[1]];
export const span = (box) => Math.max(...sides(box));
export const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);
export const overlap = (a, b) => a[0] < b[2] && a[2] > b[0] && a[1] < b[3] && a[3] > b[1];
export const holds = (a, b) => a[0] <= b[0] && a[1] <= b[1] && a[2] >= b[2] && a[3] >= b[3];
export const around = ([x, y], reach) => [x - reach, y - reach, x + reach, y + reach];

/** Return the box between two corners, in whichever order they come. */
export function between([x1, y1, x2, y2]) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

/** Return how much of the smaller of two boxes lies in the other. */
export function sharedPart(a, b) {
  if (!overlap(a, b)) return 0;
  const both = a.map((edge, i) => (i < 2 ? Math.max(edge, b[i]) : Math.min(edge, b[i])));
  return area(both) / Math.min(area(a), area(b));
}
