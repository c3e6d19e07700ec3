// Choosing files and folders on this computer. Only their names reach the page.

import { Button, html } from "./shared/html.js";
import { language, say } from "./shared/words.js";
import { changed, send, state } from "./state.js";

/** Let the person choose, and resolve to the paths. `folder` and `many` say what else may be chosen. */
export function pick({ title, suffixes = [], folder = false, many = false, from }) {
  return new Promise((resolve) => {
    state.picker = { title, suffixes, folder, many, resolve, chosen: [], typed: "", listing: null };
    changed();
    const first = from ?? sessionStorage.folder ?? "";
    open(first).then((found) => found || (first && open("")));
  });
}

async function open(path) {
  const { picker } = state;
  if (!picker) return true;
  Object.assign(picker, { asked: path, chosen: [] });
  changed();
  const listing = await send("picker", "folder", { path, suffixes: picker.suffixes });
  if (listing && picker.asked === path) {
    const chosen = listing.file && picker.suffixes.length ? [listing.file] : [];
    const typed = picker.listing || !picker.typed ? listing.path : picker.typed;
    Object.assign(picker, { listing, typed, chosen });
    sessionStorage.folder = listing.path;
  }
  changed();
  return Boolean(listing);
}

function close(paths) {
  state.picker?.resolve(paths);
  state.picker = null;
  changed();
}

function toggle(path) {
  const { picker } = state;
  const others = picker.many ? picker.chosen.filter((one) => one !== path) : [];
  picker.chosen = picker.chosen.includes(path) ? others : [...others, path];
  changed();
}

function size(bytes) {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} kB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

function Entry({ entry }) {
  if (entry.folder) {
    return html`<${Button} class="folder" onClick=${() => open(entry.path)}><span>${entry.name}</span><//>`;
  }
  return html`<${Button} aria-pressed=${state.picker.chosen.includes(entry.path)} onClick=${() => toggle(entry.path)} onDblClick=${() => close([entry.path])}>
    <span>${entry.name}</span><small>${size(entry.bytes)}</small>
  <//>`;
}

export function Picker() {
  const { picker } = state;
  const { listing, chosen } = picker;
  const go = (event) => {
    event.preventDefault();
    open(picker.typed);
  };
  return html`<dialog ref=${(dialog) => dialog && queueMicrotask(() => dialog.isConnected && !dialog.open && dialog.showModal())} onCancel=${() => close([])}>
    <h4>${say(picker.title)}</h4>
    <form onSubmit=${go}>
      <${Button} text="Up" disabled=${!listing?.parent} onClick=${() => open(listing.parent)} />
      <input id="path" aria-label=${say("Path")} value=${picker.typed} onInput=${(event) => (picker.typed = event.target.value)} />
      <button>${say("Go")}</button>
    </form>
    ${state.refusals.picker && html`<p class="refusal" role="alert">${state.refusals.picker[language]}</p>`}
    <div class="disks">
      <div id="places">
        ${listing?.places.map((place) => html`<${Button} title=${place.path} aria-pressed=${place.path === listing.path} onClick=${() => open(place.path)}><span>${say(place.name)}</span><//>`)}
      </div>
      <div id="entries" key=${listing?.path}>
        ${listing?.entries.map((entry) => html`<${Entry} key=${entry.path} entry=${entry} />`)}
        ${listing?.entries.length === 0 && html`<p class="quiet">${say("Nothing of this kind is in this folder.")}</p>`}
        ${listing?.more > 0 && html`<p class="quiet">${say("{count} more are not shown. Choose the whole folder, or type a file's path.", { count: listing.more })}</p>`}
      </div>
    </div>
    <div class="buttons">
      ${picker.suffixes.length > 0 && html`<${Button} id="choose" class="main" disabled=${!chosen.length} onClick=${() => close(chosen)}>
        ${chosen.length > 1 ? say("Choose {count} files", { count: chosen.length }) : say("Choose this file")}
      <//>`}
      ${picker.folder && html`<${Button} id="choose-folder" class=${chosen.length ? "" : "main"} text="Choose this whole folder" disabled=${!listing} onClick=${() => close([listing.path])} />`}
      <${Button} text="Cancel" onClick=${() => close([])} />
    </div>
  </dialog>`;
}
