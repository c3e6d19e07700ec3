// The page's language. English phrases are their own keys.

import { ask } from "./server.js";

const words = await ask("words");
// Each review has a port of its own, and only cookies are shared between ports.
const remembered = document.cookie.match(/wiltwatch-language=(en|zh)/)?.[1];

export let language = remembered ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** Return a phrase with its {names} filled in. One that is not known, such as a class, stays. */
export function say(phrase, values = {}) {
  const text = Object.hasOwn(words[language], phrase) ? words[language][phrase] : phrase;
  return text.replace(/\{(\w+)\}/g, (whole, name) =>
    Object.hasOwn(values, name) ? values[name].toLocaleString("en") : whole,
  );
}

export function translatePage() {
  document.documentElement.lang = language;
  document.getElementById("language").textContent = language === "zh" ? "English" : "中文";
  for (const element of document.querySelectorAll("[data-say]")) {
    element.textContent = say(element.dataset.say);
  }
  for (const element of document.querySelectorAll("[data-hint]")) {
    element.title = element.ariaLabel = say(element.dataset.hint);
  }
}

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  document.cookie = `wiltwatch-language=${language}; path=/; max-age=31536000; samesite=strict`;
  translatePage();
}
