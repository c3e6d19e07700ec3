// What each kind of finished job shows.

import { Button, html } from "./shared/html.js";
import { say, term } from "./shared/words.js";
import { start, state, tell } from "./state.js";

export const hectares = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : 0 });
const states = (words) => words.split(", ").map((word) => term(word) === word ? say(word) : term(word)).join(" · ");
const FEW_TO_JUDGE = 20;

export function Table({ head, rows, count = rows.length }) {
  return html`<div class="rows"><table>
    <tr>${head.map((text) => html`<th>${text && say(text)}</th>`)}</tr>
    ${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}
  </table></div>
  ${count > rows.length && html`<p class="quiet">${say("{count} more are not shown.", { count: count - rows.length })}</p>`}`;
}

function Found({ outcome }) {
  const values = { count: outcome.trees, hectares: hectares(outcome.hectares ?? 0) };
  return html`<p>${outcome.hectares ? say("{count} trees found on {hectares} ha.", values) : say("{count} trees found.", values)}</p>`;
}

function Pack({ outcome, folder }) {
  const rows = outcome.crews.map((crew, n) => [n + 1, crew.trees, crew.kilometres.toFixed(1)]);
  return html`${rows.length > 0 && html`<${Table} head=${["Crew", "Trees", "Walk in km"]} rows=${rows} />`}
    <p class="path">${folder}</p>
    <p class="quiet">${outcome.files.join(", ")}</p>`;
}

function Results({ outcome, order }) {
  const values = { count: outcome.count };
  const headline = {
    preview: say("{count} trees will change. Nothing is recorded yet.", values),
    record: say("Recorded. {count} trees changed.", values),
    undo: say("Taken back. {count} trees changed.", values),
  };
  const rows = outcome.changed.map((tree) => [`T${tree.id}`, states(tree.before), states(tree.after)]);
  return html`<p>${headline[order.step]}</p>
    ${outcome.already_recorded > 0 && html`<p class="quiet">${say("Results that were recorded before: {number}.", { number: outcome.already_recorded })}</p>`}
    ${outcome.without_result > 0 && html`<p class="quiet">${say("Rows with no result: {number}.", { number: outcome.without_result })}</p>`}
    ${rows.length > 0 && html`<${Table} head=${["Tree", "Before", "After"]} rows=${rows} count=${outcome.count} />`}`;
}

function Changes({ outcome }) {
  const rows = Object.entries(outcome.counts).map(([word, count]) => [term(word), count]);
  if (outcome.standing) rows.push([say("reported felled, but still standing"), outcome.standing]);
  return html`<${Table} head=${["Change", "Trees"]} rows=${rows} />
    <p class="quiet">${say("Carry on in the new survey, which keeps the trees' numbers and results.")}</p>`;
}

function Taught({ outcome: { before, after, model, searched } }) {
  const row = (text, key) => [say(text), before[key], after[key]];
  const count = before.found + before.missed;
  const gain = before.missed + before.alarms - after.missed - after.alarms;
  let verdict = say("The two models make as many mistakes there.");
  if (gain > 0) verdict = say("The taught model makes fewer mistakes there.");
  if (gain < 0) verdict = say("The taught model makes more mistakes there. Keep the first survey, or review more and teach again.");
  return html`<p>${say("On reviewed ground that was left out of teaching, with {count} trees:", { count })}</p>
    <${Table} head=${["", "Before: the built-in model", "After: the taught model"]} rows=${[row("Trees found", "found"), row("Trees missed", "missed"), row("False alarms", "alarms")]} />
    <p class=${gain < 0 ? "grave" : ""}>${verdict} ${count < FEW_TO_JUDGE && say("So few trees give only a rough idea.")}</p>
    ${!searched && html`<p class="grave">${say("No plot was searched, so trees that both models miss are not counted.")}</p>`}
    <p class="quiet">${say("The new survey keeps your decisions. For later flights, choose the model “{model}”.", { model })}</p>`;
}

const PARTS = { survey: Found, practice: Found, pack: Pack, results: Results, changes: Changes, teach: Taught };

export function Outcome({ job }) {
  const Part = PARTS[job.order.kind];
  return Part ? html`<${Part} ...${job} />` : html`<p>${say("Done.")}</p>`;
}

/** The buttons that lead on from a finished job. */
export function Onward({ job }) {
  const { order } = job;
  const step = (name) => () => start(job.id, { ...order, step: name }, job.id);
  if (order.step === "preview") return html`<${Button} class="main" text="Record these results" onClick=${step("record")} />`;
  if (order.step === "record" && job.outcome.count > 0) return html`<${Button} text="Take them back" onClick=${step("undo")} />`;
  if (state.surveys.some((survey) => survey.key === job.key)) {
    const open = () => {
      location.hash = job.key;
      if (order.kind !== "teach") tell("remove", job); // the scores of teaching are shown nowhere else
    };
    return html`<${Button} class="main" text="Open the survey" onClick=${open} />`;
  }
  return job.folder && html`<${Button} text="Open the folder" onClick=${() => tell("show", job)} />`;
}
