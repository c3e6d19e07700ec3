// Map tiles and crown pictures: fetched a few at a time, most wanted first, and kept while recent.

import { Refusal, request } from "./server.js";

const AT_ONCE = 3; // browsers open six connections, and decisions must never wait for one
const KEPT = 400;
const RETRY_MILLISECONDS = 5000;

export const crownKey = (id) => `picture?tree=${id}`;
export const OVERVIEW = crownKey(0);

/** Sends `load` when a picture has arrived, and `unreadable` when the imagery could not be read. */
export class Pictures extends EventTarget {
  #held = new Map();
  #loading = new Set();
  #wanted = [];

  /** Return {image, box} if it has arrived. */
  get(key) {
    return this.#held.get(key);
  }

  /** Whether nothing more is to come for these. */
  has(keys) {
    return keys.every((key) => this.#held.has(key));
  }

  /** Replace the wish list, so that ground which has left the screen is never fetched. */
  want(keys) {
    this.#wanted = keys;
    for (const key of keys.filter((key) => this.#held.has(key))) {
      const picture = this.#held.get(key);
      this.#held.delete(key);
      this.#held.set(key, picture);
    }
    this.#fetchMore();
  }

  #fetchMore() {
    for (const key of this.#wanted) {
      if (this.#loading.size >= AT_ONCE) return;
      if (!this.#held.has(key) && !this.#loading.has(key)) this.#fetch(key);
    }
  }

  async #fetch(key) {
    this.#loading.add(key);
    let picture = null;
    try {
      const response = await request(...key.split("?"));
      const box = response.headers.get("Bounds")?.split(",").map(Number);
      if (box) picture = { box, image: await createImageBitmap(await response.blob()) };
    } catch (error) {
      setTimeout(() => this.#held.delete(key), RETRY_MILLISECONDS);
      if (error instanceof Refusal) {
        this.dispatchEvent(new CustomEvent("unreadable", { detail: error }));
      }
    }
    this.#loading.delete(key);
    this.#held.set(key, picture);
    for (const [old, dropped] of this.#held) {
      if (this.#held.size <= KEPT + this.#wanted.length) break;
      dropped?.image.close();
      this.#held.delete(old);
    }
    this.#fetchMore();
    this.dispatchEvent(new CustomEvent("load", { detail: key }));
  }
}
