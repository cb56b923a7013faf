// What a page says in place of its content when it lacks the runs that it needs.

import { h } from "./elements.js";
import { placeOn } from "./places.js";

/**
 * @param {string} title
 * @param {string} text
 */
export function needsRuns(title, text) {
  const toRuns = h("p", {}, h("a", { href: placeOn("/") }, "Go to the runs"));
  return h("section", { class: "card empty" }, h("h1", {}, title), h("p", {}, text), toRuns);
}

export const nothingToShow = () =>
  needsRuns("Nothing to show", "This folder has no run to read yet. One will appear by itself.");
