// Pictures and other answers of the server: fetched a few at a time, and kept while recent.

import { Refusal, request } from "../server.js";

const AT_ONCE = 4; // browsers open six connections, and decisions must never wait for one
const KEPT = 400;
const RETRY_MILLISECONDS = 5000;

export const OVERVIEW = "picture";
export const EARLIER_OVERVIEW = "picture?earlier=true";
/** The box is part of the key, so that a tree gets a new picture when its box is fixed. */
export const crownKey = (tree) => `picture?tree=${tree.id}&box=${tree.box}`;
export const cardKey = (id, batch) => `card?tree=${id}&batch=${batch}`;
export const photoKey = (photo) => `picture?photo=${photo}`;

/** Sends `load` when something has arrived, and `unreadable` when the imagery could not be read. */
export class Cache extends EventTarget {
  #held = new Map();
  #loading = new Map();
  #wanted = [];

  /** Return a picture as {image, box}, or parsed JSON. It is null if there is none. */
  get(key) {
    return this.#held.get(key);
  }

  /** Whether nothing more is to come for these. */
  has(...keys) {
    return keys.every((key) => this.#held.has(key));
  }

  /** Replace the wish list, most urgent first, so that what has left the screen is not fetched. */
  want(keys) {
    this.#wanted = keys;
    for (const key of keys.filter((key) => this.#held.has(key))) {
      const value = this.#held.get(key);
      this.#held.delete(key);
      this.#held.set(key, value);
    }
    this.#fetchMore();
  }

  /** Resolves to one thing, fetching it now if need be. */
  async load(key) {
    if (!this.#held.has(key)) await this.#start(key);
    return this.#held.get(key);
  }

  #fetchMore() {
    for (const key of this.#wanted) {
      if (this.#loading.size >= AT_ONCE) return;
      if (!this.#held.has(key)) this.#start(key);
    }
  }

  #start(key) {
    if (!this.#loading.has(key)) this.#loading.set(key, this.#fetch(key));
    return this.#loading.get(key);
  }

  async #fetch(key) {
    let value = null;
    try {
      const response = await request(...key.split("?"));
      const box = response.headers.get("Bounds")?.split(",").map(Number);
      if (box) value = { box, image: await createImageBitmap(await response.blob()) };
      else if (response.status !== 204) value = await response.json();
    } catch (error) {
      setTimeout(() => this.#retry(key), RETRY_MILLISECONDS);
      if (error instanceof Refusal) this.#tell("unreadable", error);
    }
    this.#loading.delete(key);
    this.#held.set(key, value);
    for (const old of this.#held.keys()) {
      if (this.#held.size <= KEPT + this.#wanted.length) break;
      this.#held.delete(old);
    }
    this.#fetchMore();
    this.#tell("load", key);
  }

  #retry(key) {
    this.#held.delete(key);
    this.#fetchMore();
  }

  #tell(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
