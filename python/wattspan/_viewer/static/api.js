// Requests to the server.

import { link } from "./address.js";

/** @import { Parameters } from "./address.js" */
/** @import { Summary } from "./types.js" */

const LIVE_PERIOD_MS = 1500;

/**
 * A reply that has `error` in place of a result is thrown.
 * @param {string} name
 * @param {Parameters} values
 * @returns {Promise<any>}
 */
export async function get(name, values) {
  const response = await fetch(link(`/api/${name}`, values)).catch(() => {
    throw new Error("The viewer's server does not answer. Is wattspan view still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  const reply = await response.json();
  if (reply.error) throw new Error(reply.error);
  return reply;
}

/** @returns {Promise<{folder: string, runs: Summary[]}>} newest first */
export async function listRuns() {
  let part = await get("runs", {});
  const { folder, runs } = part;
  while (part.next != null) {
    part = await get("runs", { after: part.next });
    runs.push(...part.runs);
  }
  runs.sort(
    (/** @type {Summary} */ a, /** @type {Summary} */ b) => (b.start ?? 0) - (a.start ?? 0),
  );
  return { folder, runs };
}

/**
 * Calls `refresh` again and again while the page is in view. Slow work is repeated less often.
 * @param {() => Promise<unknown>} refresh
 * @param {AbortSignal} signal
 */
export async function keepFresh(refresh, signal) {
  for (let spent = 0; ;) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(LIVE_PERIOD_MS, 4 * spent)));
    if (signal.aborted) return;
    if (document.hidden) continue;
    const start = performance.now();
    const failure = await refresh().then(
      () => null,
      (error) => error,
    );
    dispatchEvent(new CustomEvent("refreshed", { detail: failure }));
    spent = performance.now() - start;
  }
}

/**
 * Calls `refresh` now, and again whenever one of the runs has changed.
 * @param {string[]} run
 * @param {() => Promise<unknown>} refresh
 * @param {AbortSignal} signal
 */
export async function follow(run, refresh, signal) {
  /** @type {string | undefined} */
  let shown;
  async function check() {
    const { version } = await get("version", { run });
    if (version !== shown) await refresh();
    shown = version;
  }
  await check().finally(() => keepFresh(check, signal));
}
