// Templates for any page. Preact writes every value as text, so a user's names stay text.

import htm from "./vendor/htm/htm.module.js";
import { h } from "./vendor/preact/preact.module.js";
import { say } from "./words.js";

export { render } from "./vendor/preact/preact.module.js";
export const html = htm.bind(h);

/** A button with a phrase, and the key that does the same. */
export function Button({ text, keys, children, ...attributes }) {
  return html`<button type="button" ...${attributes}>
    ${text && html`<span>${say(text)}</span>`}${children}${keys && html`<kbd>${keys}</kbd>`}
  </button>`;
}
