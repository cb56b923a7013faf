// The runs that a page is about.

import { remember, selectedRuns } from "./address.js";
import { listRuns } from "./api.js";
import { h } from "./dom.js";

/**
 * The selected runs. With none, the latest that can be read becomes the selection.
 * @param {AbortSignal} signal
 */
export async function selectedOrLatest(signal) {
  if (selectedRuns().length === 0) {
    const latest = (await listRuns()).runs.find((run) => !run.failure);
    signal.throwIfAborted();
    remember({ run: latest?.key });
  }
  return selectedRuns();
}

/**
 * @param {string} title
 * @param {string} text
 */
export function advice(title, text) {
  const toRuns = h("p", {}, h("a", { href: "/" }, "Go to the runs"));
  return h("section", { class: "card empty" }, h("h1", {}, title), h("p", {}, text), toRuns);
}

export const nothingToShow = () => advice("Nothing to show", "This folder has no run to read yet.");
