// The side panel. What is used while drawing comes first, so that it never moves.

import { Button, html } from "../html.js";
import { crownKey } from "../model/cache.js";
import { language, say, term } from "../words.js";
import { Card, Proposal } from "./card.js";
import { GridButton } from "./grid.js";
import { Crown, describeStep, when } from "./parts.js";
import { Threshold } from "./threshold.js";

const UPCOMING = 4;
const STEPS_SHOWN = 8;
const FIGURES = { precision: "Precision", recall: "Recall", count: "Corrected count" };
const ENDINGS = {
  crowns: "No more crowns here. Next, look at the likely misses, or draw a random sample.",
  grid: "No more crowns here. Next, look at the likely misses, or draw a random sample.",
  misses: "Nothing is left here. Only a random sample can measure how many trees were missed.",
  sample: "The sample is finished. A larger one narrows the intervals.",
  plots: "Every plot has been searched.",
  photos: "That was the last photo.",
};

export function Panel(page) {
  const { scene, survey, on } = page;
  const { focus, mode } = scene;
  const undrawn = mode === "sample" && !survey.sample;
  const canDraw = !focus.page && (scene.isSearching || scene.tool === "draw" || mode === "plots");
  return html`
    ${survey.trouble && html`<details id="trouble">
      <summary>${say("The imagery was not found, so the map shows the stored pictures.")}</summary>
      ${survey.trouble[language]}
    </details>`}
    ${!undrawn && html`<${Progress} ...${page} />`}
    ${(canDraw || scene.naming) && html`<${Brushes} ...${page} />`}
    ${focus.page && html`<${GridButton} ...${page} />`}
    ${focus.plot && html`<${PlotButton} ...${page} />`}
    ${scene.proposal ? html`<${Proposal} ...${page} />` : focus.tree && html`<${Card} ...${page} />`}
    ${scene.isSearching && !focus.tree && !scene.proposal && html`<p class="quiet">
      ${say("Click a missed crown to get its box, or drag a box round it.")}
    </p>`}
    ${scene.isEmpty && !undrawn && html`<p id="finished">${say(ENDINGS[mode])}</p>`}
    ${scene.isEmpty && mode === "sample" && html`<${Sample} ...${page} />`}
    <div class="row">
      <${Button} id="back" class="repeats" text="Back" keys="←" onClick=${on("back")} />
      <${Button} id="skip" text="Skip" keys="→" onClick=${on("skip")} />
      <${Finder} ...${page} />
    </div>
    ${!focus.page && html`<${Upcoming} ...${page} />`}
    ${mode !== "sample" && html`<${Threshold} ...${page} />`}
    <${Steps} ...${page} />
  `;
}

function Progress({ scene, survey, on }) {
  const { queue, mode, focus } = scene;
  const { trees, plots } = queue.progress;
  const name = survey.pictures[focus.plot]?.name ?? survey.photos[focus.photo]?.name;
  const parts = [
    focus.photo === undefined && trees.all && say("{done} of {all} crowns checked", trees),
    plots.all && say("{done} of {all} plots searched", plots),
    focus.photo !== undefined && `${focus.photo + 1} / ${survey.photos.length}`,
    name,
  ];
  const { states } = survey.tally;
  const toDo = ["waiting", states.has("newly listed") && "newly listed", survey.seasons && "new"];
  const reported = ["reported", "felled", "not found"].some((state) => states.has(state));
  const choices = {
    crowns: [...toDo, "accepted", "rejected", reported && "field results"],
    grid: toDo,
    misses: ["candidates", states.has("gone") && "gone", survey.unjudgedPlots.length && "not judged"],
  }[mode];
  return html`<section>
    <p id="progress" title=${name}>${parts.filter(Boolean).join(" · ")}</p>
    <progress max=${trees.all + plots.all || 1} value=${trees.done + plots.done} />
    ${choices && html`<div id="choices" class="chips">
      ${choices.filter(Boolean).map((choice) => html`<${Button} key=${choice} text=${choice} data-choice=${choice} aria-pressed=${queue.choice === choice} onClick=${on("choose", choice)} />`)}
      ${mode !== "misses" && html`<${Button} id="order" text=${scene.order} onClick=${on("reorder")}>⇅<//>`}
    </div>`}
  </section>`;
}

/** The classes to draw with, and how many trees each has. */
function Brushes({ scene, survey, on, act }) {
  const submit = (event) => {
    event.preventDefault();
    act(event.timeStamp, "name", event.target.elements.name.value);
  };
  const start = (input) => {
    if (!input || input.naming === scene.naming) return;
    Object.assign(input, { naming: scene.naming, value: scene.naming.was }).focus();
  };
  return html`<section>
    <h3>
      ${say("Draw as")}
      <span>
        <${Button} id="rename" text="Rename" onClick=${on("askName", scene.brush)} />
        <${Button} id="add-class" text="+ class" onClick=${on("askName", "")} />
      </span>
    </h3>
    <div id="brushes">
      ${survey.classes.map((name, index) => html`<${Button} title=${name} keys=${index < 9 && index + 1} aria-pressed=${name === scene.brush} onClick=${on("brush", index)}>
        <span>${term(name)}</span><b>${(survey.tally.classes.get(name) ?? 0).toLocaleString("en")}</b>
      <//>`)}
    </div>
    ${scene.naming && html`<form class="row" onSubmit=${submit}>
      <input id="class-name" name="name" maxlength="80" autocomplete="off" ref=${start} aria-label=${say("The class's name")} />
      <button>${say("Save")}</button>
    </form>`}
  </section>`;
}

function PlotButton({ scene, survey, on }) {
  const count = scene.waitingInPlot().length;
  let text = survey.isSearched(scene.focus.plot) ? "Searched; go on" : "Every tree here is marked";
  if (count) text = "{count} to accept or reject";
  if (!survey.tiles) text = "This needs the imagery";
  return html`<${Button} id="finish" class="accept whole" keys="Enter" onClick=${on("finish")}
    disabled=${count > 0 || !survey.tiles || Boolean(scene.proposal)}><span>${say(text, { count })}</span><//>`;
}

/** Only Enter goes to the tree that was typed, so a half-typed id never changes what is shown. */
function Finder({ survey, act }) {
  const submit = (event) => {
    event.preventDefault();
    const { find } = event.target.elements;
    const text = find.value.trim();
    find.blur();
    if (text) act(event.timeStamp, "find", text);
  };
  return html`<form onSubmit=${submit}>
    <input id="find" name="find" autocomplete="off" enterkeyhint="go" placeholder=${say("Go to {id}", { id: survey.label(1) })}
      aria-label=${say("Go to a tree by its id")} onBlur=${(event) => (event.target.value = "")} />
  </form>`;
}

function Sample({ survey, use, act }) {
  const { sample } = survey;
  const accuracy = sample && use(`accuracy?batch=${survey.batch}`);
  const submit = (event) => {
    event.preventDefault();
    const { trees, plots } = event.target.elements;
    document.activeElement.blur();
    act(event.timeStamp, "sample", trees.valueAsNumber, plots.valueAsNumber);
  };
  const figure = ([name, text]) => {
    const form = { style: name === "count" ? "decimal" : "percent", maximumFractionDigits: 0 };
    const [value, low, high] = Object.values(accuracy[name]).map((n) => n.toLocaleString("en", form));
    return html`<dt>${say(text)}</dt><dd>${value} (${low}–${high})</dd>`;
  };
  const size = (part, text, usual) => html`<label hidden=${part === "plots" && !survey.tiles}>
    ${say(text)}
    <input id=${`sample-${part}`} name=${part} type="number" min="10" max="100000" required
      defaultValue=${sample ? Math.min(Math.max(10, 2 * sample[part].length), 100000) : usual} />
  </label>`;
  return html`<section id="sampling">
    <dl id="figures">${Object.entries(FIGURES).filter(([name]) => accuracy?.[name]).map(figure)}</dl>
    <p class="quiet">${say("Judge random crowns and search random plots, to learn how many trees there really are.")}</p>
    <form class="row" key=${sample?.trees.length} onSubmit=${submit}>
      ${size("trees", "Crowns", 100)} ${size("plots", "Plots", 60)}
      <button id="sample-draw">${say(sample ? "Enlarge" : "Draw sample")}</button>
    </form>
  </section>`;
}

function Upcoming({ scene, use, on }) {
  const stops = scene.queue.ahead(UPCOMING, scene.focus).filter((stop) => stop.tree);
  return stops.length > 0 && html`<section>
    <h3>${say("Up next")}</h3>
    <div id="coming" class="strip">
      ${stops.map(({ tree }) => html`<${Button} key=${tree.id} onClick=${on("visit", { tree })}>
        <${Crown} picture=${use(crownKey(tree))} box=${tree.box} size=${144} />
      <//>`)}
    </div>
  </section>`;
}

function Steps({ survey, on }) {
  return survey.steps.length > 0 && html`<section>
    <h3>${say("Latest steps")}</h3>
    <ol id="steps">
      ${survey.steps.slice(0, STEPS_SHOWN).map((step) => html`<li key=${step.batch}>
        <time>${when(step.time)}</time><span>${describeStep(survey, step)}</span>
        <${Button} text="Undo" onClick=${on("undo", step)} />
      </li>`)}
    </ol>
  </section>`;
}
