// A job's card: its progress, its outcome, or its refusal with the cure.

import { Form, pickFor } from "./forms.js";
import { Onward, Outcome, Table } from "./outcomes.js";
import { Button, html } from "./shared/html.js";
import { language, say } from "./shared/words.js";
import { isUnfinished, start, state, tell } from "./state.js";

const TITLES = {
  survey: "Survey",
  practice: "Survey",
  areas: "Compartments",
  relink: "Imagery",
  pack: "Crew pack",
  results: "Results back",
  changes: "Comparison",
  teach: "Teaching",
};
const nameOf = (path) => path.split(/[\\/]/).at(-1);

function timeLeft(seconds) {
  if (seconds < 55) return say("About {count} seconds left in this step", { count: Math.ceil(seconds / 5) * 5 });
  if (seconds < 7200) return say("About {count} minutes left in this step", { count: Math.round(seconds / 60) });
  return say("About {count} hours left in this step", { count: Math.round(seconds / 3600) });
}

function Progress({ job }) {
  const { label, done, total, left } = job.pace;
  const parts = [say(label), total > 0 && `${Math.floor((100 * done) / total)}%`, left !== null && timeLeft(left)];
  return html`
    <progress max=${total || 1} value=${total && done} />
    <p role="status">${job.state === "waiting" ? say("Waiting for another job to end") : parts.filter(Boolean).join(" · ")}</p>
    <div class="buttons">
      <${Button} text="Cancel" onClick=${() => tell("cancel", job)} />
      <span class="quiet">${say("This goes on if you close the tab.")}</span>
    </div>`;
}

/** A refusal, with a button for each cure that is a job of its own. */
export function Refused({ text, survey, children }) {
  const relink = async () => {
    const imagery = await pickFor("imagery");
    if (imagery.length) await begin({ kind: "relink", survey, imagery });
  };
  const begin = (order) => start("survey", order);
  const cures = survey ? text.cures : [];
  const edited = cures.find((cure) => cure !== "relink");
  const takeEdits = () => begin({ kind: "results", survey, file: `${survey}/${edited}` });
  return html`<div class="refusal" role="alert">
    <p>${text[language]}</p>
    ${(cures.length > 0 || children) && html`<div class="buttons">
      ${cures.includes("relink") && html`<${Button} text="Find the imagery" onClick=${relink} />`}
      ${edited && html`<${Button} text="Take the edits" onClick=${takeEdits} />`}
      ${children}
    </div>`}
  </div>`;
}

function Stopped({ job }) {
  const { refusal, problems, count } = job.outcome;
  const remove = html`<${Button} text="Remove" onClick=${() => tell("remove", job)} />`;
  if (job.state === "cancelled") {
    return html`<p>${say("Cancelled. It can go on from where it stopped.")}</p>
      <div class="buttons"><${Button} class="main" text="Go on" onClick=${() => start(job.id, job.order, job.id)} />${remove}</div>`;
  }
  const cures = [...new Set([refusal, ...problems.map(([, text]) => text)].flatMap((text) => text.controls))];
  const rows = problems.map(([row, text]) => [row.replace(/\brow (\d+)$/, (_, number) => say("row {number}", { number })), text[language]]);
  const first = job.order.step === "record" ? { ...job.order, step: "preview" } : job.order;
  return html`<${Refused} text=${refusal} survey=${job.order.survey} />
    ${rows.length > 0 && html`<${Table} head=${["Row", "What to do"]} rows=${rows} count=${count} />`}
    <${Form} id=${`again-${job.id}`} first=${first} job=${job} cures=${cures}>${remove}<//>`;
}

function Done({ job }) {
  return html`<${Outcome} job=${job} />
    ${job.outcome.notes.map((note) => html`<p class="quiet">${note[language]}</p>`)}
    <div class="buttons"><${Onward} job=${job} /><${Button} text="Close" onClick=${() => tell("remove", job)} /></div>`;
}

/** The cards of some jobs, newest first. */
export function JobCards({ jobs }) {
  return [...jobs].reverse().map((job) => {
    const { kind, file, survey } = job.order;
    const Body = isUnfinished(job) ? Progress : job.state === "done" ? Done : Stopped;
    return html`<section key=${job.id} class="card job" data-kind=${kind} data-state=${job.state}>
      <h4>${say(TITLES[kind])} · ${nameOf(file ?? (kind === "changes" ? job.name : survey) ?? job.name)}</h4>
      <${Body} job=${job} />
      ${state.refusals[job.id] && html`<${Refused} text=${state.refusals[job.id]} />`}
    </section>`;
  });
}
