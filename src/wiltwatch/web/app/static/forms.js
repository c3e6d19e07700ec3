// The form of each kind of job. Its fields are those of `orders.py`.

import { pick } from "./picker.js";
import { Button, html } from "./shared/html.js";
import { language, say } from "./shared/words.js";
import { changed, start, state } from "./state.js";

const RASTERS = [".tif", ".tiff", ".jp2", ".img", ".vrt"];
const IMAGERY = [...RASTERS, ".jpg", ".jpeg", ".png", ...state.videos];
const GIS = [".gpkg", ".shp", ".zip", ".geojson", ".json", ".kml", ".kmz", ".fgb"];
const SHEETS = [".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv", ".txt", ".gpx"];
const TICK = { type: "checkbox" };
const METRES = { type: "number", hint: "In metres." };
const CRS = { hint: "Such as EPSG:4547." };
const ENCODING = { hint: "Such as gbk or utf-8." };
const choices = (...pairs) => ({ choices: () => pairs.map(([value, text]) => [value, say(text)]) });

const FIELDS = {
  imagery: { files: { suffixes: IMAGERY, folder: true, many: true }, hint: "A mosaic, a folder of photos, or a video. Nothing is uploaded or copied." },
  areas: { files: { suffixes: GIS }, hint: "A Shapefile, GeoPackage or KML file, to count the trees by." },
  name: { hint: "If this is empty, the imagery's name is used." },
  save_in: { files: { folder: true } },
  model: { choices: () => [["", say("Discoloured and dead trees")], ["larch", say("Insect damage in larch")], ...state.models.map((name) => [name, name])] },
  area_name: {},
  areas_layer: {},
  areas_crs: CRS,
  areas_encoding: ENCODING,
  all_ground: TICK,
  bands: { hint: "In order, such as blue,green,red,nir." },
  crs: CRS,
  terrain: { files: { suffixes: RASTERS }, hint: "For photos of hills." },
  takeoff: { hint: "With a terrain model: longitude,latitude, or the elevation." },
  height: METRES,
  aircraft_yaw: TICK,
  log: { files: { suffixes: [".srt", ...SHEETS] }, hint: "Only if the .SRT file is not beside the video." },
  pitch: { type: "number", hint: "In degrees. Straight down is -90." },
  heading: { type: "number", hint: "In degrees, clockwise from north." },
  focal_length: { type: "number", hint: "In millimetres, as on 35 mm film." },
  no_map: TICK,
  crews: { type: "number", whole: true },
  language: choices(["both", "Chinese and English"], ["zh", "Chinese"], ["en", "English"]),
  felling_radius: METRES,
  buffer_radius: METRES,
  grid: { hint: "cgcs2000, or a code such as EPSG:4547." },
  gcj02: TICK,
  shapefile: TICK,
  file: { files: { suffixes: SHEETS }, hint: "The pack's workbook, or a crew's or a laboratory's own list." },
  result: choices(["", "None"], ...["found", "not found", "sampled", "felled", "positive", "negative"].map((word) => [word, word])),
  within: METRES,
  encoding: ENCODING,
  earlier: { choices: (order) => [["", "…"], ...state.surveys.filter((s) => s.folder !== order.survey).map((s) => [s.folder, s.name])] },
  max_shift: METRES,
};
const OF_AREAS = ["area_name", "areas_layer", "areas_crs", "areas_encoding"];
const FORMS = {
  survey: { button: "Start the survey", main: ["imagery", "areas", "name", "model"], more: surveySettings },
  practice: { main: [] },
  areas: { button: "Count by compartment", main: ["areas"], more: () => OF_AREAS },
  relink: { button: "Use this imagery", main: ["imagery"] },
  pack: { button: "Make the crew pack", main: ["crews", "language", "felling_radius"], more: () => ["buffer_radius", "grid", "gcj02", "shapefile"] },
  results: { button: "Preview", main: ["file"], more: () => ["result", "within", "gcj02", "grid", "encoding"] },
  changes: { button: "Compare", main: ["earlier"], more: () => ["max_shift"] },
  teach: { button: "Start teaching", main: [] },
};
const FIRST = { pack: { crews: 1, language: "both" } };

function surveySettings(order) {
  const endsIn = (suffixes) => order.imagery?.some((path) => suffixes.some((end) => path.toLowerCase().endsWith(end)));
  let own = ["bands", "crs", "terrain", "takeoff", "height", "aircraft_yaw"];
  if (endsIn(state.videos)) own = ["log", "height", "pitch", "heading", "focal_length", "no_map"];
  return ["save_in", "all_ground", ...own, ...(order.areas ? OF_AREAS : [])];
}

/** Choose the files for a field, starting from the present choice. */
export function pickFor(name, from) {
  return pick({ title: state.labels[name], ...FIELDS[name].files, from });
}

function Files({ id, name, value, set }) {
  const paths = [value ?? []].flat();
  const choose = async () => {
    const chosen = await pickFor(name, paths[0]);
    if (chosen.length) set(FIELDS[name].files.many ? chosen : chosen[0]);
  };
  return html`<div class="buttons">
    <${Button} id=${id} name=${name} text="Choose…" onClick=${choose} />
    <span class="path">${paths.length > 1 ? say("{count} files", { count: paths.length }) : paths[0]}</span>
    ${paths.length > 0 && html`<${Button} text="Clear" onClick=${() => set(undefined)} />`}
  </div>`;
}

function Field({ form, name, order, isCure }) {
  const { files, choices, type = "text", whole, hint } = FIELDS[name];
  const [id, value] = [`${form}-${name}`, order[name] ?? undefined];
  const set = (given) => {
    order[name] = given;
    changed();
  };
  const own = { id, name };
  let control = html`<input ...${own} type=${type} step=${whole ? 1 : "any"} value=${value ?? ""} onInput=${(event) => (order[name] = event.target.value)} />`;
  if (type === "checkbox") control = html`<input ...${own} type="checkbox" checked=${Boolean(value)} onChange=${(event) => set(event.target.checked)} />`;
  if (files) control = html`<${Files} ...${own} value=${value} set=${set} />`;
  if (choices) {
    control = html`<select ...${own} value=${value ?? ""} onChange=${(event) => set(event.target.value)}>
      ${choices(order).map(([key, text]) => html`<option value=${key}>${text}</option>`)}
    </select>`;
  }
  return html`<div class=${isCure ? "field cure" : "field"}>
    <label for=${id}>${say(state.labels[name])}</label>${control}
    ${hint && html`<span class="quiet">${say(hint)}</span>`}
  </div>`;
}

function filledIn(order) {
  const given = Object.entries(order).filter(([, value]) => (value ?? "") !== "");
  return Object.fromEntries(given.map(([name, value]) => [name, FIELDS[name]?.type === "number" ? Number(value) : value]));
}

/** A job's form. That of a refused `job` shows first the controls that cure the refusal. */
export function Form({ id, first, job, cures = [], onStart, children }) {
  const order = (state.forms[id] ??= { ...FIRST[first.kind], ...first });
  const { button, main, more } = FORMS[order.kind];
  const shown = [...new Set([...cures, ...main])];
  const folded = (more?.(order) ?? []).filter((name) => !shown.includes(name));
  const field = (name) => html`<${Field} key=${name} form=${id} name=${name} order=${order} isCure=${cures.includes(name)} />`;
  const submit = async (event) => {
    event.preventDefault();
    if (await start(id, filledIn(order), job?.id)) onStart?.();
  };
  return html`<form data-kind=${order.kind} onSubmit=${submit}>
    ${shown.map(field)}
    ${folded.length > 0 && html`<details><summary>${say("More settings")}</summary><div class="fields">${folded.map(field)}</div></details>`}
    ${state.refusals[id] && html`<p class="refusal" role="alert">${state.refusals[id][language]}</p>`}
    <div class="buttons"><button class="main">${say(job ? "Try again" : button)}</button>${children}</div>
  </form>`;
}
