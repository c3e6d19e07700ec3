// Starts the page, and joins the keys, buttons and pointer to the actions.

import { Actions } from "./actions.js";
import { TreeMap } from "./map.js";
import { $, Panel, UPCOMING } from "./panel.js";
import { OVERVIEW, Pictures, crownKey } from "./pictures.js";
import { watchPointer } from "./pointer.js";
import { ask } from "./server.js";
import { Survey } from "./survey.js";
import { translatePage } from "./words.js";
import { Work } from "./work.js";

const KEYS = {
  a: "accept",
  r: "reject",
  delete: "reject",
  z: "undo",
  enter: "search",
  arrowleft: "back",
  arrowright: "skip",
  d: "draw",
  f: "focus",
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  0: "whole",
  "?": "help",
  escape: "dismiss",
};
const MAY_REPEAT = ["back", "skip", "zoomIn", "zoomOut"]; // a held key must not judge unseen trees
const STOPS_FETCHED_AHEAD = 3;

translatePage();
const survey = new Survey(await ask("opening"));
const pictures = new Pictures();
const work = new Work(survey);
const map = new TreeMap($("map"), survey, pictures);
const panel = new Panel(survey, work, pictures);
const actions = new Actions(survey, work, map);

let frame = 0;
let inSight = []; // pictures fetched ahead of need are not worth a repaint

function repaint() {
  $("map").ariaBusy = true;
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    if (work.tree && !survey.trees.has(work.tree.id)) {
      work.advance(); // its drawing was undone
      if (!work.plot) actions.focus();
    }
    map.paint(work);
    panel.paint(actions);
    const crowns = (stops) =>
      stops.filter((stop) => stop.tree).map((stop) => crownKey(stop.tree.id));
    const coming = work.upcoming(UPCOMING);
    const onScreen = [...crowns([work]), OVERVIEW, ...map.needs(map.view)];
    const ahead = coming
      .slice(0, STOPS_FETCHED_AHEAD)
      .flatMap((stop) => map.needs(map.viewOf(stop)));
    inSight = [...onScreen, ...crowns(coming)];
    pictures.want([...inSight, ...ahead]);
    $("map").ariaBusy = !pictures.has(onScreen);
  });
}

let line = Promise.resolve();

/** Actions run in order. Some wait for the server, and a quick key must not overtake those. */
function act(name, ...values) {
  const run = () => actions[name](...values);
  line = line.then(run).catch(reportError).then(repaint);
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const typing = event.target.matches("input, select") || $("help").open;
  const pressing = key === "enter" && event.target.matches("button, a");
  if (typing || pressing || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z"))
    return;
  const name = /^[1-9]$/.test(key) ? "classify" : KEYS[key];
  if (key === "h") setBare(true);
  if (!name) return;
  event.preventDefault();
  if (!event.repeat || MAY_REPEAT.includes(name))
    act(name, ...(name === "classify" ? [key - 1] : []));
});
addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && setBare(false));
addEventListener("blur", () => setBare(false));

function setBare(bare) {
  map.bare = bare;
  repaint();
}

addEventListener("click", (event) => {
  const control = event.target.closest("[data-do], [data-mode]");
  if (!control) return;
  if (event.detail) control.blur(); // after a mouse click, Enter belongs to the plot again
  if (control.dataset.mode) act("mode", control.dataset.mode);
  else act(control.dataset.do, control.dataset.value);
});

/** Controls give the keyboard back once they have been used. */
function onChange(id, use) {
  $(id).addEventListener("change", ({ target }) => {
    use(target.value);
    target.blur();
  });
}

for (const id of ["filter", "order"]) {
  onChange(id, (value) => {
    work[id] = value;
    act("mode", "crowns");
  });
}
onChange("find", (text) => {
  $("find").value = "";
  if (text) act("find", text);
});
onChange("threshold", (value) => act("threshold", Number(value)));
$("threshold").addEventListener("input", repaint);
$("threshold").addEventListener("pointerup", ({ target }) => target.blur());
$("sample-form").addEventListener("submit", (event) => {
  event.preventDefault();
  document.activeElement.blur();
  act("sample", $("sample-trees").valueAsNumber, $("sample-plots").valueAsNumber);
});

watchPointer(map, {
  selected: () => work.tree,
  drawing: () => actions.drawing,
  pick: (point) => act("pick", point),
  add: (box) => act("add", box),
  fix: (tree, box) => act("fix", tree, box),
  moved: repaint,
});
survey.addEventListener("change", repaint);
survey.addEventListener("unsaved", ({ detail }) => act("unsaved", detail));
pictures.addEventListener("load", ({ detail }) => inSight.includes(detail) && repaint());
pictures.addEventListener("unreadable", ({ detail }) => actions.warn(detail.message));
addEventListener("resize", repaint);
addEventListener("beforeunload", (event) => survey.pending.length && event.preventDefault());

const fromModel = [...survey.trees.values()].some((tree) => tree.score >= 0);
act("mode", fromModel ? "crowns" : "plots");
