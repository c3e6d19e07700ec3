// The page's language. English phrases are their own keys.

import { ask } from "./server.js";

const words = await ask("words");
// Each review has a port of its own, and only cookies are shared between ports.
const remembered = document.cookie.match(/wiltwatch-language=(en|zh)/)?.[1];

export let language = remembered ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** Return a phrase with its {names} filled in. After a {count} of 1, a plural is made singular. */
export function say(phrase, values = {}) {
  let text = Object.hasOwn(words[language], phrase) ? words[language][phrase] : phrase;
  if (values.count === 1) text = text.replace(/(\{count\} [a-z]+?)(?:(?<=ch)e)?s\b/, "$1");
  return text.replace(/\{(\w+)\}/g, (whole, name) =>
    Object.hasOwn(values, name) ? values[name].toLocaleString("en") : whole,
  );
}

/** Return a class's name or a stored state. Only the usual ones have a translation. */
export function term(word) {
  return language === "zh" && Object.hasOwn(words.terms, word) ? words.terms[word] : word;
}

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  document.cookie = `wiltwatch-language=${language}; path=/; max-age=31536000; samesite=strict`;
}
