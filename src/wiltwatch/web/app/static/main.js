// Starts the page, and draws the screen that the address names: the start, a new survey or a survey.

import { Form } from "./forms.js";
import { JobCards, Refused } from "./jobs.js";
import { Picker, pick } from "./picker.js";
import { Button, html, render } from "./shared/html.js";
import { language, say, switchLanguage } from "./shared/words.js";
import { changes, isUnfinished, refresh, send, start, state } from "./state.js";
import { Overview, SurveyScreen, isTab, summary } from "./survey.js";

async function addSurvey() {
  const [path] = await pick({ title: "Open a survey from elsewhere", folder: true, suffixes: ["survey.gpkg"] });
  const key = path && (await send("home", "add", { path }));
  if (key) location.hash = key;
}

async function quit() {
  const busy = state.jobs.some(isUnfinished);
  if (busy && !confirm(say("A job is running. It will go on when you start wiltwatch again. Quit now?"))) return;
  await send("home", "quit", {});
  state.link = "quit";
  paint();
}

function StartScreen() {
  const firstVisit = state.surveys ? !state.surveys.length && !state.jobs.length : state.firstVisit;
  const practise = html`<${Button} id="practise" class=${firstVisit ? "main" : ""} text="Try the practice forest" onClick=${() => start("home", { kind: "practice", name: say("Practice") })} />`;
  const jobs = state.jobs.filter((job) => !job.order.survey || job.state !== "done" || job.order.kind === "teach");
  return html`
    ${firstVisit && html`<section class="card" id="welcome">
      <h2>${say("Find the sick trees in your forest")}</h2>
      <p>${say("wiltwatch finds discoloured and dead trees in drone imagery, and tells your crews where to go. Everything stays on this computer.")}</p>
      <p>${say("If you are new here, begin with a small drawn forest. It comes with compartments, a crew's results and a second flight, which you find under “practice files” when you choose a file.")}</p>
      <div class="buttons">${practise}</div>
    </section>`}
    <div class="buttons">
      <${Button} id="new" class="main" text="New survey" onClick=${() => (location.hash = "new")} />
      <${Button} id="add" text="Open a survey from elsewhere" onClick=${addSurvey} />
      ${!firstVisit && practise}
    </div>
    ${state.refusals.home && html`<${Refused} text=${state.refusals.home} />`}
    ${state.surveys && html`<${JobCards} jobs=${jobs} />`}
    ${state.surveys?.length > 0 && html`<h2>${say("Your surveys")}</h2>`}
    ${state.surveys?.map((survey) => html`<a key=${survey.key} class="card survey" href=${`#${survey.key}`}>
      <${Overview} survey=${survey} />
      <div>
        <h4>${survey.name}</h4>
        <p>${summary(survey)}</p>
        <p class="quiet">${survey.created && new Date(survey.created).toLocaleDateString("sv")}</p>
      </div>
    </a>`)}
    <p class="quiet">${say("Surveys are kept in {folder}", { folder: state.home })}</p>`;
}

function NewSurvey() {
  return html`<a href="#">← ${say("All surveys")}</a>
    <section class="card">
      <h2>${say("New survey")}</h2>
      <${Form} id="new" first=${{ kind: "survey" }} onStart=${() => (location.hash = "")} />
    </section>`;
}

function Screen() {
  if (state.link === "quit") return html`<h2>${say("wiltwatch has stopped. You can close this tab.")}</h2>`;
  const [key, tab] = location.hash.slice(1).split("/");
  if (key === "new") return html`<${NewSurvey} />`;
  const survey = state.surveys?.find((one) => one.key === key);
  if (survey) return html`<${SurveyScreen} survey=${survey} tab=${isTab(tab) ? tab : undefined} />`;
  return key && !state.surveys ? html`<p>${say("Reading the survey")}</p>` : html`<${StartScreen} />`;
}

function paint() {
  const translate = () => {
    switchLanguage();
    paint();
  };
  document.documentElement.lang = language;
  render(html`
    <header>
      <h1><a href="#">wiltwatch</a></h1>
      <${Button} id="language" onClick=${translate}>${language === "zh" ? "English" : "中文"}<//>
      ${state.link === "up" && html`<${Button} id="quit" text="Quit" onClick=${quit} />`}
    </header>
    <main>
      ${state.link === "lost" && html`<p id="lost" class="refusal" role="alert">${say("wiltwatch is not running. Start it again, and use the tab that it opens. Your work is saved.")}</p>`}
      <${Screen} />
    </main>
    ${state.picker && html`<${Picker} />`}`, document.body);
}

changes.addEventListener("change", paint);
addEventListener("hashchange", () => {
  state.refusals = {};
  paint();
  refresh(true);
});
addEventListener("focus", () => refresh(true));
addEventListener("pageshow", (event) => event.persisted && refresh(true));
paint();
refresh(true);
