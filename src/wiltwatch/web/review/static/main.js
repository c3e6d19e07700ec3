// Starts the page. After every action it draws the map and the panels from the one scene, and then
// notes whether the scene is on screen, without which nothing can be decided.

import { Actions } from "./actions.js";
import { html, render } from "./html.js";
import { watchKeys } from "./keys.js";
import { TreeMap } from "./map/map.js";
import { watchPointer } from "./map/pointer.js";
import { Cache, OVERVIEW, crownKey } from "./model/cache.js";
import { Queue } from "./model/queue.js";
import { MODES, Scene } from "./model/scene.js";
import { Survey } from "./model/survey.js";
import { Footer, Header, Help, Tools } from "./panel/frame.js";
import { Grid, gridShape } from "./panel/grid.js";
import { Panel } from "./panel/panel.js";
import { scoresOf } from "./panel/threshold.js";
import { ask } from "./server.js";
import { language } from "./words.js";

const STOPS_FETCHED_AHEAD = 3;
const $ = (id) => document.getElementById(id);

const survey = new Survey(await ask("opening"));
const scene = new Scene(survey);
const cache = new Cache();
const map = new TreeMap($("map"), scene, cache);
const gridSize = () => gridShape($("map")).size;
const actions = new Actions(scene, map, cache, gridSize);

let frame = 0;
let readyTimer = 0;
let inSight = []; // what is fetched ahead of need is not worth a repaint

function act(time, name, ...values) {
  if (!scene.message?.grave && !["layer", "resize"].includes(name)) scene.message = null;
  actions.time = time;
  actions[name](...values)?.then?.(repaint);
  paint();
}

function repaint() {
  frame ||= requestAnimationFrame(paint);
}

function paint() {
  cancelAnimationFrame(frame);
  frame = 0;
  actions.reconcile();
  const fetched = [];
  /** Return something from the cache, and have it fetched if it is not there. */
  const use = (key) => {
    fetched.push(key);
    return cache.get(key);
  };
  const on = (name, ...values) => (event) => act(event.timeStamp, name, ...values);
  const page = { scene, survey, use, on, act, mapElement: $("map") };
  document.documentElement.lang = language;
  document.body.dataset.tab = scene.mode;
  $("grid").hidden = !scene.focus.page;
  const parts = { header: Header, tools: Tools, footer: Footer, grid: Grid, panel: Panel, help: Help };
  for (const [id, Part] of Object.entries(parts)) render(html`<${Part} ...${page} />`, $(id));
  if (!scene.focus.page) map.update();
  const [crowns, ground] = [ownPictures(), scene.focus.page ? [] : map.needs()];
  inSight = [...crowns, ...ground, ...fetched, "layers"];
  cache.want([...inSight, ...comingPictures()]);
  $("map").ariaBusy = true;
  noteOnScreen(false);
  const { key } = scene;
  requestAnimationFrame(() => key === scene.key && noteOnScreen(true));
}

function ownPictures() {
  const { tree, page } = scene.focus;
  return (page ?? (tree ? [tree] : [])).map(crownKey);
}

function comingPictures() {
  const { focus, queue } = scene;
  if (focus.page) return queue.ahead(2 * focus.page.length).map(({ tree }) => crownKey(tree));
  return queue.ahead(STOPS_FETCHED_AHEAD, focus).flatMap((stop) => map.needsFor(stop));
}

/** Note what the screen shows. Only a frame that is being `painted` can make a scene ready. */
function noteOnScreen(painted) {
  const { focus } = scene;
  const crowns = !frame && cache.has(...ownPictures());
  const ground = focus.page ? [] : map.needs();
  const sharp = crowns && cache.has(...ground) && Boolean(focus.page || map.isComplete);
  const whole = focus.page || (map.showsPlot && ground.every((key) => key === OVERVIEW || cache.get(key)));
  if (painted && (focus.photo === undefined ? crowns : sharp)) scene.setOnScreen();
  if (!whole) scene.wholeShownAt = Infinity;
  else if (painted && sharp) scene.wholeShownAt = Math.min(scene.wholeShownAt, performance.now());
  if (painted) $("map").ariaBusy = !sharp;
  showReadiness();
}

/** Dim the buttons that would decide nothing yet. */
function showReadiness() {
  const wait = scene.readyAt(true) - performance.now();
  document.body.dataset.ready = scene.readyAt(false) < Infinity;
  document.body.dataset.wholeReady = wait <= 0;
  clearTimeout(readyTimer);
  if (wait > 0 && wait < Infinity) readyTimer = setTimeout(showReadiness, wait + 1);
}

/** An unfinished sample goes on where it was left, since the other tabs show scores. */
function firstMode() {
  if (MODES.includes(sessionStorage.mode)) return sessionStorage.mode;
  if (new Queue(survey, "sample").ahead(1).length) return "sample";
  return scoresOf(survey).length ? "crowns" : "plots";
}

watchKeys(act);
watchPointer(map, scene, (...action) => act(performance.now(), ...action));
map.map.on("moveend", repaint);
map.map.on("rendercomplete", () => noteOnScreen(true));
survey.addEventListener("change", repaint);
cache.addEventListener("load", ({ detail }) => inSight.includes(detail) && repaint());
cache.addEventListener("unreadable", ({ detail }) => act(0, "warn", detail));
addEventListener("beforeunload", (event) => survey.pending.length && event.preventDefault());
document.title = `${survey.name} · wiltwatch`;
act(0, "mode", firstMode());
new ResizeObserver(() => act(0, "resize")).observe($("map"));
