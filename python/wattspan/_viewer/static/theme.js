// Light and dark. The colours are in theme.css; canvases and plots read them from there.

import { picker } from "./dom.js";

const STORED = "wattspan-theme";
const PALETTE_SIZE = 10;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

/** @param {string} name of a custom property, without its dashes */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * @param {"line" | "fill"} use lines are strong; fills are soft enough to carry text
 * @param {number} index
 */
export const paletteName = (use, index) => `${use}-${index % PALETTE_SIZE}`;

/**
 * @param {() => void} redraw
 * @param {AbortSignal} signal
 */
export function onThemeChange(redraw, signal) {
  changes.addEventListener("change", redraw, { signal });
}

// A sandboxed page, such as a saved report shown by a CI server, is refused storage.
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

/** Applies the theme, and gives the control that changes it. */
export function themePicker() {
  let choice = storage()?.getItem(STORED) ?? "auto";
  function apply() {
    const dark = choice === "auto" ? systemDark.matches : choice === "dark";
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    changes.dispatchEvent(new Event("change"));
  }
  apply();
  systemDark.addEventListener("change", apply);
  /** @type {[string, string][]} */
  const options = [
    ["auto", "System theme"],
    ["light", "Light"],
    ["dark", "Dark"],
  ];
  return picker("Theme", options, choice, (value) => {
    choice = value;
    storage()?.setItem(STORED, value);
    apply();
  });
}
