// The bars around the map, none of which covers it, and the list of keys.

import { nextUndo } from "../actions.js";
import { Button, html } from "../html.js";
import { STYLES } from "../map/marks.js";
import { language, say } from "../words.js";
import { describeStep } from "./parts.js";
import { scoresOf } from "./threshold.js";

const TABS = {
  crowns: "Crowns",
  grid: "Grid",
  misses: "Likely misses",
  sample: "Random sample",
  plots: "Plots",
  photos: "Photos",
};
const inApp = location.pathname.match(/\/reviews\/(\w+)\/$/);
const SAVING = { offline: "No connection", saving: "Saving…", saved: "All saved" };
const KEYS = [
  ["A R", "Accept or reject the tree"],
  ["1…9", "Choose the class to draw with"],
  ["Shift+1…9", "Accept the tree as that class"],
  ["← →", "Go back, or skip"],
  ["Z Y", "Undo, or redo"],
  ["Enter", "Finish the plot or the grid"],
  ["D", "Switch between drawing and moving the map; Shift does so while held"],
  ["E", "Fix the selected box by dragging its edges"],
  ["H", "Hide the boxes while held"],
  ["+ − 0", "Zoom in, out, or to the whole survey"],
  ["F", "Return to the tree or plot"],
  ["Esc", "Cancel"],
];

export function Header({ scene, survey, on }) {
  const hasModel = scoresOf(survey).length + survey.unjudgedPlots.length > 0;
  const plain = survey.unit === "picture";
  const offered = { grid: hasModel, misses: hasModel, sample: !plain, photos: survey.photos.length };
  const state = !survey.online ? "offline" : survey.pending.length ? "saving" : "saved";
  const tabs = Object.entries(TABS).filter(([mode]) => offered[mode] ?? true);
  return html`
    ${inApp && html`<a id="back" href=${`../../#${inApp[1]}`}>← ${say("Survey")}</a>`}
    <h1>${survey.name}</h1>
    <nav>
      ${tabs.map(([mode, text]) => html`<${Button} key=${mode} text=${text} data-mode=${mode} aria-pressed=${scene.mode === mode} onClick=${on("mode", mode)} />`)}
    </nav>
    <span id="saved" role="status" data-state=${state}>${say(SAVING[state])}</span>
    ${!plain && html`<a href="report#${language}" target="_blank" rel="noopener">${say("Report")}</a>`}
    <${Button} id="keys" text="Keys" onClick=${on("help")} />
    <${Button} id="language" onClick=${on("language")}>${language === "zh" ? "English" : "中文"}<//>
  `;
}

export function Tools({ scene, survey, use, on, act }) {
  const [undo, { redo }] = [nextUndo(survey), survey];
  const name = (step) => (step ? describeStep(survey, step) : "");
  const layer = (id, text, keys) => html`<${Button} id=${`layer-${id}`} text=${text} keys=${keys} aria-pressed=${scene.layers[id]} onClick=${on("layer", id)} />`;
  const onGround = scene.focus.photo === undefined && survey.unit !== "picture";
  const hasResults = ["reported", "felled", "not found"].some((s) => survey.tally.states.has(s));
  const mapTools = html`
    <${Button} id="draw" text="Draw" keys="D" aria-pressed=${scene.tool === "draw"} onClick=${on("draw")} />
    <${Button} class="repeats" aria-label=${say("Zoom in")} onClick=${on("zoom", 1 / 1.6)}>+<//>
    <${Button} class="repeats" aria-label=${say("Zoom out")} onClick=${on("zoom", 1.6)}>−<//>
    <${Button} id="whole" text="All" keys="0" onClick=${on("whole")} />
    <${Button} id="refocus" text="Return" keys="F" onClick=${on("refocus")} />
    <span class="gap" />
    ${layer("boxes", "Boxes", "H")}
    ${onGround && use("layers")?.areas.features.length > 0 && layer("areas", "Areas")}
    ${onGround && layer("coverage", "Coverage")}
    ${hasResults && layer("results", "Results")}
    ${onGround && survey.earlierOverview && layer("earlier", "Earlier flight")}
    ${onGround && scene.layers.earlier && html`<input id="swipe" type="range" min="0" max="1" step="0.01" value=${scene.swipe}
      aria-label=${say("Earlier flight")} onInput=${(event) => act(0, "swipe", event.target.valueAsNumber)} />`}
  `;
  return html`
    <${Button} id="undo" text="Undo" keys="Z" title=${name(undo)} disabled=${!undo && !survey.pending.length} onClick=${on("undo")} />
    <${Button} id="redo" text="Redo" keys="Y" title=${name(redo)} disabled=${!redo} onClick=${on("redo")} />
    ${!scene.focus.page && mapTools}
  `;
}

/** The legend with its counts, or a message in its place. */
export function Footer({ scene, survey, on }) {
  const { message } = scene;
  if (message) {
    return html`<p id="message" role="alert" class=${message.grave ? "grave" : ""} onClick=${on("cancel")}>
      ${message.text()}${message.grave && html`<kbd>Esc</kbd>`}
    </p>`;
  }
  const { states, toVisit } = survey.tally;
  const entries = Object.entries(STYLES).filter(([state]) => states.has(state));
  const total = survey.unit === "tree" ? "{count} trees to visit" : "{count} trees listed";
  return html`<div id="legend">
    <b id="total">${say(total, { count: toVisit })}</b>
    ${entries.map(([state, [color, dashed]]) => html`<span class=${dashed ? "dashed" : ""} style=${{ color }}>${say(state)} ${states.get(state).toLocaleString("en")}</span>`)}
    ${survey.unjudgedPlots.length > 0 && html`<span class="unjudged">${say("not judged")}</span>`}
    ${scene.layers.earlier && html`<b>◀ ${survey.seasons[0]} | ${survey.seasons[1]} ▶</b>`}
  </div>`;
}

export function Help() {
  return html`
    <h2>${say("Keys")}</h2>
    <dl>
      ${KEYS.map(([keys, text]) => html`<dt>${keys.split(" ").map((key) => html`<kbd>${key}</kbd> `)}</dt><dd>${say(text)}</dd>`)}
    </dl>
    <form method="dialog"><button>${say("Close")}</button></form>
  `;
}
