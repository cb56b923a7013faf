// Which runs a search finds. A term such as batch_size=16 goes to the server, which answers as
// `wattspan ls --where` does. Any other word may be anywhere in a run's text.

import { get } from "./api.js";

/** @import { Summary } from "./types.js" */

/** @param {string} word */
const isTerm = (word) => /^[^=<>!]+(?:=|!=|<|>)./.test(word);

/**
 * @param {Summary} run
 * @param {string} word
 */
function mentions(run, word) {
  const parts = [run.project, run.name, run.id, run.status, run.notes, run.tags, run.config];
  return parts.join(" ").toLowerCase().includes(word.toLowerCase());
}

/**
 * Runs are often named or tagged for a setting, as in lr=0.1.
 * @param {Summary} run
 * @param {string} term
 */
const isLabelled = (run, term) =>
  [run.name, run.tags]
    .join()
    .split(/[\s,]+/)
    .includes(term);

/**
 * @param {Summary[]} runs
 * @param {string} text
 * @returns {Promise<{keys: Set<string>, failure: string | null}>}
 */
export async function search(runs, text) {
  const words = text.split(/\s+/).filter(Boolean);
  const where = words.filter(isTerm);
  const [reply] = await Promise.allSettled([where.length > 0 && get("matching", { where })]);
  const matching = new Set(reply.status === "fulfilled" && reply.value ? reply.value.runs : []);
  const found = runs.filter((run) =>
    words.every((word) =>
      isTerm(word) ? matching.has(run.key) || isLabelled(run, word) : mentions(run, word),
    ),
  );
  const failure = reply.status === "rejected" ? reply.reason.message : null;
  return { keys: new Set(found.map((run) => run.key)), failure };
}
