// The selected tree's card: all that is known of it, and the buttons that judge it.

import { Button, html } from "../html.js";
import { around, middle, span } from "../model/boxes.js";
import { cardKey, crownKey } from "../model/cache.js";
import { say, term } from "../words.js";
import { Crown, State, describe, when } from "./parts.js";

const KINDS = { field: "Crew", lab: "Laboratory", review: "Review", change: "Change" };
let lastCard = null; // stays up while the same tree's card is fetched again after a change

function useCard({ scene, survey, use }) {
  const { id } = scene.focus.tree;
  lastCard = use(cardKey(id, survey.batch)) ?? (lastCard?.id === id ? lastCard : null);
  return lastCard;
}

export function Card(page) {
  const { scene, survey, use, on } = page;
  const { tree, photo } = scene.focus;
  const card = useCard(page);
  const mapped = survey.unit !== "picture";
  const score = Number.isNaN(tree.score) ? say("not detected by the model") : `${say("score")} ${tree.score.toFixed(2)}`;
  const facts = [
    [term(tree.name), card?.stage && term(card.stage)],
    [mapped && !(scene.hidesScore(tree) && tree.score >= 0) && score],
    [mapped && card && say("{metres} m across", { metres: card.crown_m.toFixed(1) })],
    [card?.share >= 0 && card.share !== null && `${say("diseased share")} ${Math.round(100 * card.share)}%`],
    [tree.change && term(tree.change), card?.field && term(card.field), card?.lab && term(card.lab)],
  ].map((parts) => parts.filter(Boolean).join(" · "));
  const place = card && [
    say("latitude {lat}, longitude {lon}", { lat: card.lat.toFixed(6), lon: card.lon.toFixed(6) }),
    card.error_m && say("± {metres} m", { metres: card.error_m }).replaceAll(" ", "\u00a0"),
    card.area,
  ];
  return html`<section id="tree">
    <div class="card">
      <${Crown} id="crown" picture=${use(crownKey(tree))} box=${tree.box} />
      <div>
        <h2><span id="tree-id">${survey.label(tree.id)}</span> <small>${card?.tree_id}</small></h2>
        <${State} id="tree-state" survey=${survey} tree=${tree} />
        <p id="tree-facts">${facts.filter(Boolean).join("\n")}</p>
      </div>
    </div>
    <div class="row">
      <${Button} id="accept" class="accept one" text="Accept" keys="A" onClick=${on("accept")} />
      <${Button} id="reject" class="reject one" text="Reject" keys="R" onClick=${on("reject")} />
    </div>
    <div id="reclass" class="chips">
      <${Button} id="fix" text="Fix box" keys="E" disabled=${photo !== undefined} aria-pressed=${scene.tool === "fix"} onClick=${on("fix")} />
      ${survey.classes.map((name, index) => name !== tree.name && html`<${Button} class="one" data-class=${index} keys=${index < 9 && `⇧${index + 1}`} onClick=${on("reclass", index)}>
        <span>${say("Change to {name}", { name: term(name) })}</span>
      <//>`)}
    </div>
    ${mapped && html`<p id="tree-place" class="quiet">${place?.filter(Boolean).join(" · ")}</p>`}
    <${Seasons} ...${page} />
    <${Views} ...${page} card=${card} />
    <${History} history=${card?.history ?? []} />
  </section>`;
}

/** The box that a click has proposed. It takes the card's place, since A and R now concern it. */
export function Proposal({ scene, on }) {
  const { problem, isUnusual, box } = scene.proposal;
  return html`<section id="proposal">
    <h2>${say("A new tree?")}</h2>
    <p>${problem ? say(...problem) : term(scene.brush)}</p>
    ${isUnusual && html`<p>${say("It is {metres} m across, which is much more than usual.", { metres: Math.round(span(box)) })}</p>`}
    <div class="row">
      <${Button} id="accept" class="accept one" text="Add" keys="A" disabled=${Boolean(problem)} onClick=${on("accept")} />
      <${Button} id="reject" class="reject" text="Cancel" keys="R" onClick=${on("reject")} />
    </div>
  </section>`;
}

function Seasons({ scene, survey, use }) {
  const { tree } = scene.focus;
  if (!survey.seasons) return null;
  const pictures = [use(`${crownKey(tree)}&earlier=true`), use(crownKey(tree))];
  const side = Math.min(...pictures.filter(Boolean).map((picture) => span(picture.box)));
  const frame = around(middle(tree.box), side / 2); // both at one scale
  return html`<div id="seasons" class="row">
    ${pictures.map((picture, index) => html`<figure>
      <${Crown} picture=${picture} box=${tree.box} frame=${frame} />
      <figcaption>${survey.seasons[index]}${picture === null && ` · ${say("no picture")}`}</figcaption>
    </figure>`)}
  </div>`;
}

/** The tree in every photo that shows it. A click opens the whole photo. */
function Views({ scene, survey, use, on, card }) {
  const { tree } = scene.focus;
  if (!card?.shownIn.length) return null;
  return html`<h3>${say("In {count} photos", { count: card.shownIn.length })}</h3>
    <div id="views" class="strip">
      ${card.shownIn.map((photo) => html`<${Button} key=${photo} title=${survey.photos[photo].name} aria-pressed=${photo === scene.focus.photo} onClick=${on("openPhoto", photo)}>
        <${Crown} picture=${use(`${crownKey(tree)}&photo=${photo}`)} box=${tree.box} size=${144} />
      <//>`)}
    </div>`;
}

/** Results have the date that their sheet gave, and otherwise that of their import. */
function History({ history }) {
  const line = (event) => html`<li class=${event.undone ? "undone" : ""}>
    <time>${event.date || when(event.time)}</time>
    <span>
      ${say(KINDS[event.kind])}: ${describe(event)}
      ${event.file && !event.date && ` (${say("date of import")})`}
      ${event.note && html` <q>${event.note}</q>`}
    </span>
  </li>`;
  return history.length > 0 && html`<ol id="history">${history.map(line)}</ol>`;
}
