// The mouse, pen or finger on the map. What a drag does depends on the tool, never on what it
// happens to start beside.

import { between, sides } from "../model/boxes.js";

const GRIP = 10; // pixels from an edge within which Fix box can drag it
const LEAST_DRAG = 5;

export function watchPointer(treeMap, scene, act) {
  const { map } = treeMap;
  let drag = null;

  /** Return which of the selected box's west, south, east and north edges are at a point. */
  function gripped([x, y]) {
    const { box } = scene.focus.tree;
    const gaps = [x - box[0], y - box[1], box[2] - x, box[3] - y];
    const reach = GRIP * treeMap.resolution;
    if (Math.min(...gaps) < -reach) return [];
    const nearer = (a, b) => (gaps[a] <= gaps[b] ? a : b);
    return [nearer(0, 2), nearer(1, 3)].filter((edge) => gaps[edge] <= reach);
  }

  function handleDownEvent({ originalEvent: event, coordinate, activePointers }) {
    drag = null;
    if (event.button !== 0 || activePointers?.length > 1 || !treeMap.isCloseUp) return false;
    const edges = scene.tool === "fix" ? gripped(coordinate) : [];
    const draws = scene.tool !== "fix" && (scene.tool === "draw") !== event.shiftKey && treeMap.mayDrawAt(coordinate);
    if (edges.length || draws) drag = { edges, start: coordinate, focus: scene.focus };
    return Boolean(drag);
  }

  function handleDragEvent({ coordinate, activePointers }) {
    if (!drag) return;
    if (activePointers?.length > 1 || drag.focus !== scene.focus) return cancel();
    const box = drag.edges.length ? [...scene.focus.tree.box] : [...drag.start, ...coordinate];
    for (const edge of drag.edges) box[edge] = coordinate[edge % 2];
    act("sketch", between(box));
  }

  function handleUpEvent() {
    const box = drag?.focus === scene.focus && scene.sketch?.box;
    const drawn = box && Math.max(...sides(box)) >= LEAST_DRAG * treeMap.resolution;
    drag = null;
    if (drawn) act("finishSketch");
    else if (scene.sketch) act("sketch", null);
    return false;
  }

  function cancel() {
    drag = null;
    act("sketch", null);
  }

  // The interaction that is added last sees an event first.
  const { DragPan, MouseWheelZoom, PinchZoom, Pointer } = ol.interaction;
  const always = () => true;
  map.addInteraction(new DragPan({ condition: always }));
  map.addInteraction(new MouseWheelZoom({ condition: always, duration: 120 }));
  map.addInteraction(new Pointer({ handleDownEvent, handleDragEvent, handleUpEvent }));
  map.addInteraction(new PinchZoom());
  let lastClick = -Infinity;
  map.on("click", ({ coordinate, originalEvent: event }) => {
    const again = event.timeStamp - lastClick < 300; // the first click may have moved the map
    lastClick = event.timeStamp;
    if (!again && event.button === 0) act("pick", coordinate);
  });
  addEventListener("keydown", (event) => event.key === "Escape" && drag && cancel());
  addEventListener("pointercancel", () => drag && cancel());
  treeMap.element.addEventListener("contextmenu", (event) => event.preventDefault());
}
