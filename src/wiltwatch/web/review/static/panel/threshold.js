// The threshold's slider, over a histogram of the scores. Releasing the slider stores its value.

import { Button, html } from "../html.js";
import { STYLES } from "../map/marks.js";
import { say } from "../words.js";

const BINS = 50;
const sorted = new WeakMap();

/** Return the model's scores from low to high. They never change. */
export function scoresOf(survey) {
  if (!sorted.has(survey)) {
    const scores = Float64Array.from(survey.trees.values(), (tree) => tree.score);
    sorted.set(survey, scores.filter((score) => score >= 0).sort());
  }
  return sorted.get(survey);
}

function countBelow(scores, value) {
  let [low, high] = [0, scores.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (scores[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function Threshold({ scene, survey, on, act }) {
  const [scores, value, first] = [scoresOf(survey), scene.slider ?? survey.threshold, survey.firstThreshold];
  if (!scores.length) return null;
  const below = (bin) => (bin < BINS ? countBelow(scores, bin / BINS) : scores.length);
  const bins = Array.from({ length: BINS }, (_, bin) => Math.sqrt(below(bin + 1) - below(bin)));
  const colour = (score) => (score < value ? "#56615b" : STYLES[score < first ? "newly listed" : "waiting"][0]);
  const most = Math.max(...bins);
  const count = scores.length - countBelow(scores, value);
  const move = (name) => (event) => act(event.timeStamp, name, event.target.valueAsNumber);
  return html`<section id="scores">
    <h3>
      <label for="threshold">${say("Threshold")}</label>
      <output id="threshold-text">${value.toFixed(2)} · ${say("{count} candidates above it", { count })}</output>
    </h3>
    <svg viewBox="0 0 ${BINS} 1" preserveAspectRatio="none">
      ${bins.map((tall, bin) => html`<rect x=${bin} y=${1 - tall / most} width="0.8" height=${tall / most} fill=${colour((bin + 0.5) / BINS)} />`)}
    </svg>
    <input id="threshold" type="range" min="0" max="1" step="0.01" value=${value}
      onInput=${move("slide")} onChange=${move("threshold")} onPointerUp=${(event) => event.target.blur()} />
    ${survey.threshold !== first && html`<${Button} id="first-threshold" onClick=${on("threshold", first)}>
      ${say("Back to the first threshold, {value}", { value: `${first}` })}
    <//>`}
  </section>`;
}
