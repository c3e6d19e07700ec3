// The mouse, pen or finger on the map: move it, pick a tree, draw a box, or fix one.

const GRIP = 7; // pixels from an edge within which it can be dragged
const SLIP = 4; // a click may move this far
const SMALLEST = 5;

/** `on` has selected(), drawing(), pick(point), add(box), fix(tree, box) and moved(). */
export function watchPointer(map, on) {
  const { canvas } = map;
  let drag = null;

  /** Return which of the selected box's west, south, east and north edges are under the pointer. */
  function gripped({ offsetX: x, offsetY: y }) {
    if (!on.selected() || map.bare) return [];
    const [left, top, width, height] = map.view.rectangle(on.selected().box);
    const gaps = [x - left, top + height - y, left + width - x, y - top];
    if (Math.min(width, height) < 2 * GRIP + 2 || Math.min(...gaps) < -GRIP) return [];
    return [0, 1, 2, 3].filter((edge) => Math.abs(gaps[edge]) <= GRIP);
  }

  function cursor(event) {
    const edges = gripped(event).join("");
    const shapes = { 0: "ew", 2: "ew", 1: "ns", 3: "ns", "01": "nesw", 23: "nesw" };
    if (edges) return `${shapes[edges] ?? "nwse"}-resize`;
    return on.drawing() !== event.shiftKey ? "crosshair" : "grab";
  }

  function sketch(point) {
    const box = drag.edges.length ? [...drag.tree.box] : [...drag.ground, ...point];
    for (const edge of drag.edges) box[edge] = point[edge % 2];
    const ordered = (pick) => [pick(box[0], box[2]), pick(box[1], box[3])];
    return [...ordered(Math.min), ...ordered(Math.max)];
  }

  function cancel() {
    drag = map.sketch = null;
    on.moved();
  }

  canvas.addEventListener("pointerdown", (event) => {
    const edges = event.button === 0 ? gripped(event) : [];
    drag = {
      edges,
      tree: on.selected(),
      draws: edges.length > 0 || (event.button === 0 && on.drawing() !== event.shiftKey),
      screen: [event.offsetX, event.offsetY],
      ground: map.view.toGround(event.offsetX, event.offsetY),
    };
    canvas.setPointerCapture(event.pointerId);
  });

  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return void (canvas.style.cursor = cursor(event));
    const [x, y] = [event.offsetX, event.offsetY];
    drag.moved ||= Math.hypot(x - drag.screen[0], y - drag.screen[1]) > SLIP;
    if (!drag.moved) return;
    const point = map.view.toGround(x, y);
    if (drag.draws) map.sketch = sketch(point);
    else map.view = map.view.moved(map.view.centre.map((at, i) => at + drag.ground[i] - point[i]));
    on.moved();
  });

  canvas.addEventListener("pointerup", () => {
    if (!drag) return;
    const box = map.sketch;
    if (!drag.moved) on.pick(drag.ground);
    else if (box && Math.min(...map.view.rectangle(box).slice(2)) >= SMALLEST) {
      if (drag.edges.length) on.fix(drag.tree, box);
      else on.add(box);
    }
    cancel();
  });

  canvas.addEventListener("pointercancel", cancel);
  addEventListener("keydown", (event) => event.key === "Escape" && cancel());
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaMode ? event.deltaY * 30 : event.deltaY;
      map.zoom(2 ** (Math.max(-200, Math.min(pixels, 200)) / 300), event.offsetX, event.offsetY);
      on.moved();
    },
    { passive: false },
  );
}
