// Keeps a page up to date with the folder, through outages and deleted runs.

import { parameters, remember, selectedRuns } from "./address.js";
import { failures, get, listRuns } from "./api.js";

const LIVE_PERIOD_MS = 1500;
/** Besides `run`, the parameters that name a run. */
const NAMING = ["of", "base", "new"];

/**
 * Calls `refresh` now, and again and again while the page is in view. Slow work is repeated less
 * often. The frame hears of each outcome, and shows a failure until the next success.
 * @param {() => Promise<unknown>} refresh
 * @param {AbortSignal} signal
 */
export async function keepFresh(refresh, signal) {
  for (let first = true; !signal.aborted; first = false) {
    const start = performance.now();
    if (first || !document.hidden) {
      const failure = await refresh().then(
        () => null,
        (error) => error,
      );
      if (!signal.aborted) dispatchEvent(new CustomEvent("refreshed", { detail: failure }));
    }
    const pause = Math.max(LIVE_PERIOD_MS, first ? 0 : 4 * (performance.now() - start));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** Every run that the URL names. */
export const namedRuns = () => [
  ...new Set(["run", ...NAMING].flatMap((name) => parameters().getAll(name))),
];

/**
 * Takes runs that are no longer in the folder out of the URL. The frame says which.
 * @param {string[]} gone
 */
export function dropRuns(gone) {
  if (gone.length === 0) return;
  const naming = NAMING.filter((name) => gone.includes(parameters().get(name) ?? ""));
  remember({
    ...Object.fromEntries(naming.map((name) => [name, null])),
    run: selectedRuns().filter((key) => !gone.includes(key)),
  });
  dispatchEvent(new CustomEvent("dropped", { detail: gone }));
}

/**
 * Calls `refresh` now, and again whenever a run that the URL names has changed or gone, or a
 * request has failed since. With `orLatest`, an empty selection becomes the latest run.
 * @param {() => Promise<unknown>} refresh
 * @param {AbortSignal} signal
 */
export function followRuns(refresh, signal, orLatest = false) {
  /** @type {string | undefined} */
  let shown;
  return keepFresh(async () => {
    const failed = failures();
    const { version, missing } = await get("version", { run: namedRuns() });
    signal.throwIfAborted();
    dropRuns(missing);
    if (orLatest && namedRuns().length === 0) {
      const latest = (await listRuns()).runs.find((run) => !run.failure);
      signal.throwIfAborted();
      remember({ run: latest?.key });
    }
    const now = JSON.stringify([version, namedRuns(), failed]);
    if (now !== shown) await refresh();
    shown = now;
  }, signal);
}
