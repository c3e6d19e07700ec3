// A page of crowns that fits the screen, so that none is accepted unseen.

import { Button, html } from "../html.js";
import { crownKey } from "../model/cache.js";
import { say, term } from "../words.js";
import { Crown } from "./parts.js";

const LEAST_CELL = 108; // pixels
const MOST_CROWNS = 80;

/** Return how many crowns fit in an element, in how many columns, and each one's side. */
export function gridShape({ clientWidth: width, clientHeight: height }) {
  const least = Math.max(Math.min(LEAST_CELL, width / 4), Math.sqrt((width * height) / MOST_CROWNS));
  const [columns, rows] = [width, height].map((side) => Math.max(1, Math.floor(side / least)));
  return { size: columns * rows, columns, side: Math.floor(Math.min(width / columns, height / rows)) };
}

export function Grid({ scene, survey, use, act, mapElement }) {
  const { columns, side } = gridShape(mapElement);
  const cell = (tree) => {
    const mark = tree.review || scene.marks.get(tree);
    const picture = use(crownKey(tree));
    const onMark = (how) => (event) => {
      event.preventDefault();
      act(event.timeStamp, "mark", tree, event.shiftKey ? "later" : how);
    };
    const note = picture === null ? say("no picture") : mark && say(mark);
    return html`<${Button} key=${tree.id} class="cell" data-tree=${tree.id} data-mark=${mark ?? ""}
      disabled=${Boolean(tree.review) || picture === null} onClick=${onMark("rejected")} onContextMenu=${onMark("later")}>
      <${Crown} picture=${picture} box=${tree.box} size=${160} />
      <small>${survey.label(tree.id)} ${survey.classes.length > 1 && term(tree.name)}</small>
      ${note && html`<b>${note}</b>`}
    <//>`;
  };
  const style = { gridTemplateColumns: `repeat(${columns}, ${side}px)`, gridAutoRows: `${side}px` };
  return html`<div style=${style}>${scene.focus.page?.map(cell)}</div>`;
}

/** The button that finishes the grid, which says what it will do. */
export function GridButton({ scene, use, on }) {
  const open = scene.focus.page.filter((tree) => !tree.review && use(crownKey(tree)) !== null);
  const count = (how) => open.filter((tree) => scene.marks.get(tree) === how).length;
  const counts = { accept: count(undefined), reject: count("rejected") };
  return html`<section>
    <${Button} id="finish" class="accept whole" keys="Enter" onClick=${on("finish")}>
      ${say("Accept {accept}, reject {reject}", counts)}
    <//>
    <p class="quiet">${say("Click each crown that is wrong. Shift+click leaves one for later.")}</p>
  </section>`;
}
