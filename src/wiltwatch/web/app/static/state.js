// The page's one state, and the requests that keep it up to date.

import { Refusal, ask } from "./shared/server.js";

const POLL_MS = { busy: 500, idle: 3000 };

export const state = {
  ...(await ask("opening")),
  surveys: null,
  models: [],
  teachingNeeds: "",
  jobs: [],
  forms: {}, // what has been typed in each form, by the form's key
  refusals: {}, // why the server turned a request down, by the key of the form or button
  picker: null,
  link: "up", // or "lost", or "quit"
};
export const changes = new EventTarget();
export const changed = () => changes.dispatchEvent(new Event("change"));
export const isUnfinished = (job) => ["waiting", "running"].includes(job.state);

let timer = 0;
let turn = 0;
let ended = null;

/** Send a request. A refusal is kept under `key`, to be shown there, and gives undefined. */
export async function send(key, route, body) {
  delete state.refusals[key];
  try {
    return await ask(route, {}, body);
  } catch (error) {
    if (error instanceof Refusal) state.refusals[key] = error.text;
    else if (state.link === "up") state.link = "lost";
  } finally {
    queueMicrotask(changed);
  }
}

/** Start a job, perhaps in place of an earlier one. Return whether it was taken. */
export async function start(key, order, replaces = "") {
  const taken = await send(key, "start", { order, job: replaces });
  if (taken) delete state.forms[key];
  ended = null; // a job may end before it is ever seen running
  await refresh();
  return Boolean(taken);
}

export async function tell(route, job) {
  await send(job.id, route, { job: job.id });
  await refresh();
}

/** Fetch the jobs, and the surveys too if asked or if a job has ended. */
export async function refresh(withSurveys = false) {
  clearTimeout(timer);
  if (state.link === "quit") return;
  const own = ++turn;
  if (withSurveys) ended = null;
  try {
    const jobs = await ask("jobs");
    const now = jobs.filter((job) => job.state === "done").map((job) => job.id).join();
    const surveys = now !== ended && (await ask("surveys"));
    if (own !== turn || state.link === "quit") return;
    Object.assign(state, surveys, { jobs, link: "up" });
    ended = now;
  } catch {
    if (own !== turn || state.link === "quit") return;
    state.link = "lost";
  }
  timer = setTimeout(refresh, state.jobs.some(isUnfinished) ? POLL_MS.busy : POLL_MS.idle);
  changed();
}
