// What the panels share.

import { html } from "../html.js";
import { STYLES, styleOf } from "../map/marks.js";
import { sides } from "../model/boxes.js";
import { say, term } from "../words.js";

/** A crown's picture, with the corners of its box marked. `frame` is the ground to show. */
export function Crown({ picture, box, frame = picture?.box, size = 256, ...attributes }) {
  const draw = (canvas) => {
    if (!canvas || (canvas.picture === picture && canvas.box === `${box} ${frame}`)) return;
    Object.assign(canvas, { picture, box: `${box} ${frame}` });
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, size, size);
    if (!picture) return;
    const [west, south, east, north] = frame;
    const scale = size / Math.max(east - west, north - south);
    pen.imageSmoothingQuality = "high";
    const place = [picture.box[0] - west, north - picture.box[3], ...sides(picture.box)];
    pen.drawImage(picture.image, ...place.map((metres) => metres * scale));
    const [left, right] = [box[0], box[2]].map((x) => (x - west) * scale);
    const [top, bottom] = [box[3], box[1]].map((y) => (north - y) * scale);
    const arm = Math.min(right - left, bottom - top) / 5;
    pen.beginPath();
    for (const [x, across] of [[left, arm], [right, -arm]])
      for (const [y, down] of [[top, arm], [bottom, -arm]]) {
        pen.moveTo(x + across, y);
        pen.lineTo(x, y);
        pen.lineTo(x, y + down);
      }
    Object.assign(pen, { strokeStyle: "#0009", lineWidth: size / 45 }).stroke();
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: size / 100 }).stroke();
  };
  return html`<canvas class="crown" width=${size} height=${size} ref=${draw} ...${attributes} />`;
}

/** A tree's state, in its colour on the map. */
export function State({ survey, tree, ...attributes }) {
  const style = styleOf(survey, tree);
  return html`<span class="state" style=${{ color: STYLES[style][0] }} ...${attributes}>${say(style)}</span>`;
}

/** Return what an event or a step was, in a few words. */
export function describe(step) {
  if (step.grid) return say("{count} crowns in the grid", { count: step.grid });
  const words = {
    threshold: [`${say("Threshold")} ${step.value}`],
    searched: [say("plot searched")],
    sample: [say("sample drawn")],
    class: [step.was ? `${step.was} → ${step.name}` : `${say("new class")} ${step.name}`],
  }[step.kind] ?? [term(step.state), term(step.name), step.drawn && say("box drawn")];
  return words.filter(Boolean).join(" · ");
}

/** Return a step with the tree that it concerns. */
export function describeStep(survey, step) {
  return step.tree && !step.grid ? `${survey.label(step.tree)} ${describe(step)}` : describe(step);
}

/** Return the hour of a time today, or else its day. */
export function when(text) {
  const time = new Date(text);
  const today = time.toDateString() === new Date().toDateString();
  return today ? time.toTimeString().slice(0, 5) : time.toLocaleDateString("sv"); // in ISO order
}
