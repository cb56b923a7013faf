// Light and dark. The colours are in theme.css; canvases and plots read them from there.

import { picker } from "./widgets.js";

const STORED = "wattspan-theme";
const PALETTE_SIZE = 10;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

/** @param {string} name of a custom property, without its dashes */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * The name of a colour that is soft enough to carry text.
 * @param {number} index
 */
export const fillName = (index) => `fill-${index % PALETTE_SIZE}`;

/**
 * The name of a strong colour. Those past the theme's own are made here: each turns by the golden
 * angle from the one before, so none repeats, and is of a lightness that suits both themes.
 * @param {number} index
 */
export function lineName(index) {
  if (index >= PALETTE_SIZE) {
    const middle = [105, 140, 175][index % 3];
    const hex = [0, 120, 240]
      .map((phase) => middle + 72 * Math.cos(((index * 137.508 + phase) * Math.PI) / 180))
      .map((part) => Math.round(part).toString(16).padStart(2, "0"));
    document.documentElement.style.setProperty(`--line-${index}`, `#${hex.join("")}`);
  }
  return `line-${index}`;
}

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
