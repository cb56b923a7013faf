// Requests to the server.

import { link } from "./address.js";

/** @import { Parameters } from "./address.js" */
/** @import { Summary } from "./types.js" */

let failed = 0;

/** How many requests have found no server, or been turned away by it. */
export const failures = () => failed;

/** @returns {never} */
function noAnswer() {
  failed++;
  throw new Error("The viewer's server does not answer. Is wattspan view still running?");
}

/**
 * A reply that has `error` in place of a result is thrown.
 * @param {string} name
 * @param {Parameters} values
 * @returns {Promise<any>}
 */
export async function get(name, values) {
  const response = await fetch(link(`/api/${name}`, values)).catch(noAnswer);
  const text = await response.text().catch(noAnswer);
  // A server that has restarted wants its new token.
  if (response.status === 403) failed++;
  if (!response.ok) throw new Error(text);
  const reply = JSON.parse(text);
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
