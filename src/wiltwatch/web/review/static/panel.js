// The side panel. Text goes in only through textContent, so a user's names stay text.

import { colour, stateOf } from "./map.js";
import { crownKey } from "./pictures.js";
import { ask } from "./server.js";
import { span } from "./survey.js";
import { View } from "./view.js";
import { language, say } from "./words.js";

export const UPCOMING = 4;
const BINS = 50;
const STEPS_SHOWN = 8;
const FIGURES = { precision: "Precision", recall: "Recall", count: "Corrected count" };

export const $ = (id) => document.getElementById(id);

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function button(action, value, ...children) {
  const made = element("button", {}, ...children);
  Object.assign(made.dataset, { do: action, value });
  return made;
}

export class Panel {
  #drawn = new Map();

  constructor(survey, work, pictures) {
    Object.assign(this, { survey, work, pictures });
    $("name").textContent = survey.name;
    document.title = `${survey.name} · wiltwatch`;
    $("cure").textContent = survey.trouble;
    $("trouble").hidden = !survey.trouble;
    $("sample-plots").parentElement.hidden = !survey.tiles;
    for (let place = 0; place < UPCOMING; place++) {
      $("strip").append(element("canvas", { width: 144, height: 144 }));
      Object.assign($("strip").lastChild.dataset, { do: "jump", value: place });
    }
  }

  paint({ brush, drawing }) {
    const { survey, work } = this;
    const state = !survey.online ? "offline" : survey.pending.length ? "saving" : "saved";
    $("saved").dataset.state = state;
    $("saved").textContent = say(
      { offline: "No connection", saving: "Saving…", saved: "All saved" }[state],
    );
    for (const tab of document.querySelectorAll("[data-mode]")) {
      tab.ariaPressed = tab.dataset.mode === work.mode;
    }
    $("draw").ariaPressed = drawing;
    this.#progress();
    this.#tree();
    this.#plot();
    this.#sample();
    this.#classes(work.tree?.name ?? brush);
    this.#strip();
    this.#scores();
    this.#steps();
  }

  /** Rebuild a part only when what it shows has changed, so that a click is never lost to it. */
  #when(part, facts, rebuild) {
    const key = JSON.stringify([language, facts]);
    if (this.#drawn.get(part) === key) return;
    this.#drawn.set(part, key);
    rebuild(() => this.#drawn.get(part) === key);
  }

  #progress() {
    const { work, survey } = this;
    const { trees, plots } = work.progress();
    const parts = [
      trees[1] && say("{done} of {all} crowns checked", { done: trees[0], all: trees[1] }),
      plots[1] && say("{done} of {all} plots searched", { done: plots[0], all: plots[1] }),
    ];
    $("progress").textContent = parts.filter(Boolean).join(" · ");
    Object.assign($("bar"), { max: trees[1] + plots[1] || 1, value: trees[0] + plots[0] });
    $("bar").parentNode.hidden = work.mode === "sample" && !survey.sample;
    $("queue").hidden = work.mode !== "crowns";
    $("finished").hidden =
      Boolean(work.tree || work.plot) || (work.mode === "sample" && !survey.sample);
    const endings = {
      crowns: "No more crowns here. Next, draw a random sample, or search plots for missed trees.",
      sample: "The sample is finished. A larger one narrows the intervals.",
      plots: "Every plot has been searched.",
    };
    $("finished-text").textContent = say(endings[work.mode]);
  }

  #tree() {
    const { tree, mode } = this.work;
    $("tree").hidden = !tree;
    if (!tree) return;
    const facts = [say("{metres} m across", { metres: span(tree.box).toFixed(1) })];
    if (Number.isNaN(tree.score)) facts.push(say("not from this detection run"));
    // In the sample, a score would sway the judgement that is to measure it.
    else if (mode !== "sample") facts.push(`${say("score")} ${tree.score.toFixed(2)}`);
    $("tree-id").textContent = `#${tree.id}`;
    $("tree-class").textContent = say(tree.name);
    $("tree-facts").textContent = facts.join("\n");
    Object.assign($("tree-state"), { textContent: say(stateOf(tree)), className: stateOf(tree) });
    this.#crown($("crown"), tree);
  }

  #crown(canvas, tree) {
    const pen = canvas.getContext("2d");
    const picture = tree && this.pictures.get(crownKey(tree.id));
    pen.clearRect(0, 0, canvas.width, canvas.height);
    if (!picture) return;
    const view = new View(canvas.width, canvas.height).fitted(picture.box, 1);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(picture.image, ...view.rectangle(picture.box));
  }

  #plot() {
    const { work, survey } = this;
    $("plot").hidden = !work.plot;
    if (!work.plot) return;
    const count = work.waitingInPlot().length;
    const ready = survey.isSearched(work.plot) ? "Searched; go on" : "Every tree here is marked";
    $("search-text").textContent = count
      ? say("{count} to accept or reject", { count })
      : say(survey.tiles ? ready : "A plot can be searched only with the imagery at hand.");
    $("search").disabled = count > 0 || !survey.tiles;
  }

  #sample() {
    const { work, survey } = this;
    $("sampling").hidden = work.mode !== "sample" || Boolean(work.tree || work.plot);
    if ($("sampling").hidden) return;
    $("sample-draw").textContent = say(survey.sample ? "Enlarge" : "Draw sample");
    this.#when("sizes", survey.sample, () => {
      for (const part of survey.sample ? ["trees", "plots"] : []) {
        $(`sample-${part}`).value = Math.max(10, 2 * survey.sample[part].length);
      }
    });
    this.#when("figures", survey.batch, async (current) => {
      const accuracy = await ask("accuracy").catch(() => null);
      const rows = Object.entries(FIGURES).flatMap(([name, label]) => {
        if (!accuracy?.[name]) return [];
        const form = { style: name === "count" ? "decimal" : "percent", maximumFractionDigits: 0 };
        const [value, low, high] = Object.values(accuracy[name]).map((n) =>
          n.toLocaleString("en", form),
        );
        return [element("dt", {}, say(label)), element("dd", {}, `${value} (${low}–${high})`)];
      });
      if (current()) $("figures").replaceChildren(...rows);
    });
  }

  #classes(chosen) {
    const { classes } = this.survey;
    this.#when("classes", [classes, chosen], () => {
      const buttons = classes.map((name, index) => {
        const key = index < 9 ? element("kbd", {}, index + 1) : "";
        return Object.assign(button("classify", index, say(name), key), {
          ariaPressed: name === chosen,
        });
      });
      $("classes").replaceChildren(...buttons, button("addClass", "", say("+ class")));
    });
  }

  #strip() {
    const stops = this.work.upcoming(UPCOMING);
    $("coming").hidden = !stops[0]?.tree;
    [...$("strip").children].forEach((canvas, place) => {
      canvas.hidden = !stops[place]?.tree;
      this.#crown(canvas, stops[place]?.tree);
    });
  }

  /** While the slider is held it shows what its value would list; releasing it decides. */
  #scores() {
    const { survey } = this;
    const slider = $("threshold");
    this.#when(
      "slider",
      [survey.threshold, survey.pending.length],
      () => (slider.value = survey.threshold),
    );
    const value =
      Math.abs(slider.value - survey.threshold) < 0.006 ? survey.threshold : +slider.value;
    this.#when("scores", [value, survey.batch, this.work.mode], () => {
      const bins = new Array(BINS).fill(0);
      let count = 0;
      for (const tree of survey.trees.values()) {
        if (tree.score >= 0) bins[Math.min(BINS - 1, Math.floor(tree.score * BINS))]++;
        count += survey.listed(tree, value);
      }
      $("scores").hidden = this.work.mode === "sample" || !Math.max(...bins);
      $("threshold-text").textContent =
        `${value.toFixed(2)} · ${say("{count} trees listed", { count })}`;
      const { width, height } = $("histogram");
      const pen = $("histogram").getContext("2d");
      pen.clearRect(0, 0, width, height);
      bins.forEach((trees, bin) => {
        const tall = height * Math.sqrt(trees / Math.max(...bins));
        pen.fillStyle = (bin + 0.5) / BINS >= value ? colour("waiting") : "#56615b";
        pen.fillRect((bin * width) / BINS, height - tall, width / BINS - 2, tall);
      });
    });
  }

  #steps() {
    const { survey, work } = this;
    $("undo").disabled = !survey.pending.length && !survey.recent.some((s) => s.tab === survey.tab);
    $("steps").hidden = !survey.recent.length;
    this.#when("recent", survey.batch, () => {
      const lines = survey.recent.slice(0, STEPS_SHOWN).map((step) => {
        const line = historyLine(step, step.tree ? `#${step.tree} ` : "");
        line.append(button("undo", step.batch, say("Undo")));
        return line;
      });
      $("recent").replaceChildren(...lines);
    });
    this.#when("history", [work.tree?.id, survey.batch], async (current) => {
      const steps = work.tree ? await ask("history", { tree: work.tree.id }).catch(() => []) : [];
      if (!current()) return;
      $("history").replaceChildren(...steps.map((step) => historyLine(step)));
      $("past").hidden = !steps.length;
    });
  }
}

function historyLine(step, prefix = "") {
  const words = {
    threshold: [`${say("Threshold")} ${step.value}`],
    searched: [say("plot searched")],
    sample: [say("sample drawn")],
    class: [say("new class"), step.name],
  }[step.kind] ?? [say(step.state), say(step.name), step.drawn ? say("box drawn") : ""];
  const time = new Date(step.time);
  const today = time.toDateString() === new Date().toDateString();
  const when = today ? time.toTimeString().slice(0, 5) : time.toLocaleDateString("sv"); // ISO order
  const text = element("span", {}, prefix + words.filter(Boolean).join(" · "));
  return element("li", { className: step.undone ? "undone" : "" }, element("time", {}, when), text);
}
