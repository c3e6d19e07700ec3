// One survey's screen, which leads on to everything that can be done with it.

import { Form } from "./forms.js";
import { JobCards, Refused } from "./jobs.js";
import { hectares } from "./outcomes.js";
import { Button, html } from "./shared/html.js";
import { language, say, term } from "./shared/words.js";
import { changed, send, state } from "./state.js";

const TABS = {
  pack: ["Crew pack", "Waypoints, sheets to print and a workbook to fill in, for the trees that are still to visit."],
  results: ["Results back", "Take in what the crews and the laboratory found. You see what will change before it is recorded."],
  changes: ["Compare", "Find what is new since an earlier flight. Neither survey is changed."],
  teach: ["Teach it this forest", "The model learns from the trees that you accepted and rejected, and surveys this forest again. This takes some minutes."],
  areas: ["Compartments", "Count the trees by compartment, in the report and the crew pack."],
};
const TEACHING_NEEDS = {
  setup: "Teaching is a second download. Run the file whose name ends in teaching-setup.exe, and then start wiltwatch again.",
  extra: "Teaching is not installed. Ask whoever installed wiltwatch to add its “train” extra, and then start wiltwatch again.",
};

export function summary(survey) {
  if (survey.trouble) return survey.trouble[language];
  const count = { count: survey.toVisit };
  return [
    survey.patches ? say("{count} patches", count) : say("{count} trees to visit", count),
    survey.needsReview > 0 && say("{number} not yet reviewed", { number: survey.needsReview }),
    survey.felled > 0 && say("{number} felled", { number: survey.felled }),
    say("{hectares} ha", { hectares: hectares(survey.hectares) }),
  ].filter(Boolean).join(" · ");
}

export function Overview({ survey }) {
  return html`<img src=${`overview?survey=${survey.key}`} alt="" loading="lazy" />`;
}

function Teach({ survey, form }) {
  if (state.teachingNeeds) return html`<p class="grave">${say(TEACHING_NEEDS[state.teachingNeeds])}</p>`;
  return html`
    <p>${say("Trees accepted: {trees}. Plots searched: {plots}.", { trees: survey.accepted, plots: survey.plots })}</p>
    <p class="quiet">${say("Thirty trees are a good start. Also search some plots in the review, so that it learns the trees that it missed.")}</p>
    ${survey.needsMosaic && html`<p class="quiet">${say("The photos are first joined into a mosaic, which is kept in the survey's folder.")}</p>`}
    ${form}`;
}

export function SurveyScreen({ survey, tab = "pack" }) {
  const address = `reviews/${survey.key}/`;
  const review = async () => {
    const trouble = await send("survey", "review", { survey: survey.key });
    if (trouble === null) location.href = address;
    else if (trouble) state.refusals.survey = { ...trouble, canGoOn: true };
    changed();
  };
  const refusal = state.refusals.survey;
  const id = `${tab}-${survey.key}`;
  const form = html`<${Form} key=${id} id=${id} first=${{ kind: tab, survey: survey.folder }} />`;
  const jobs = state.jobs.filter(({ order }) => order.survey === survey.folder && (order.kind === tab || order.kind === "relink" || isOwnFile(order)));
  const stages = Object.entries(survey.stages ?? {}).map(([stage, count]) => `${term(stage)} ${count}`);
  return html`
    <a href="#">← ${say("All surveys")}</a>
    <div class="top">
      <div>
        <h2>${survey.name}</h2>
        <p id="summary">${summary(survey)}</p>
        ${stages.length > 0 && html`<p>${stages.join(" · ")}</p>`}
        ${survey.cautions?.map((caution) => html`<p class=${caution.grave ? "grave" : "quiet"}>${caution[language]}</p>`)}
        <p class="quiet">${survey.folder}</p>
        <div class="buttons">
          <${Button} id="review" class="main" text="Review" onClick=${review} />
          <a id="report" class="button" href=${`report?survey=${survey.key}#${language}`} target="_blank" rel="noopener">${say("Report")}</a>
          <${Button} text="Open the folder" onClick=${() => send("survey", "show", { survey: survey.key })} />
        </div>
      </div>
      <${Overview} survey=${survey} />
    </div>
    ${refusal && html`<${Refused} text=${refusal} survey=${survey.folder}>${refusal.canGoOn && html`<a class="button" href=${address}>${say("Review without it")}</a>`}<//>`}
    <nav>
      ${Object.entries(TABS).map(([name, [text]]) => html`<${Button} text=${text} data-tab=${name} aria-pressed=${name === tab} onClick=${() => location.replace(`#${survey.key}/${name}`)} />`)}
    </nav>
    <${JobCards} jobs=${jobs} />
    ${!jobs.some((job) => job.order.kind === tab && isOpen(job)) && html`<section class="card" id="task">
      <p>${say(TABS[tab][1])}</p>
      ${tab === "teach" ? html`<${Teach} survey=${survey} form=${form} />` : form}
    </section>`}`;
}

const isOwnFile = (order) => ["trees.csv", "survey.gpkg"].some((name) => order.file === `${order.survey}/${name}`);
const isOpen = (job) => job.state !== "done" || job.order.step === "preview";
export const isTab = (name) => Object.hasOwn(TABS, name);
