// Where the user was on each page, so that its tab leads back there.

import { query, selectedRuns } from "./address.js";

const STORED = "wattspan-places";
/** These name runs or parts of them, and mean nothing once other runs are selected. */
const OF_THE_SELECTION = "of rank lane epoch per from to epochs zoom base new by".split(" ");

/** @type {Record<string, string>} the last query of each path */
const places = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");

export function notePlace() {
  places[location.pathname] = location.search;
  sessionStorage.setItem(STORED, JSON.stringify(places));
}

/**
 * The address of a page as the user left it, with the runs that are selected now.
 * @param {string} path
 */
export function placeOn(path) {
  const search = new URLSearchParams(places[path]);
  const [before, run] = [search.getAll("run"), selectedRuns()];
  // A page that needs a run selects the latest by itself, which is no choice of the user's.
  const automatic = before.length === 0 && run.length === 1;
  if (!automatic && before.join("/") !== run.join("/"))
    for (const name of OF_THE_SELECTION) search.delete(name);
  return [path, query({ run }, search)].filter(Boolean).join("?");
}
