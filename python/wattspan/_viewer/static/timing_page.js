// The Timing tab of one of the selected runs, kept up to date.

import { link, numberParameter, parameters } from "./address.js";
import { follow, get, listRuns } from "./api.js";
import { fill, h, picker } from "./dom.js";
import { runName, runNames } from "./format.js";
import { nothingToShow, selectedOrLatest } from "./selection.js";
import { TimingTab } from "./timing.js";

/** @import { Parameters } from "./address.js" */
/** @import { Source, Timing } from "./types.js" */

/** @param {Parameters} changes */
function go(changes) {
  const kept = Object.fromEntries(
    ["run", "of", "timer", "flame"].map((name) => [name, parameters().getAll(name)]),
  );
  history.pushState(null, "", link("/timing", { ...kept, ...changes }));
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * @param {string[]} keys
 * @param {string} chosen
 */
async function runPicker(keys, chosen) {
  const runs = (await listRuns()).runs.filter((run) => keys.includes(run.key));
  const names = runNames(runs);
  /** @type {[string, string][]} */
  const options = runs.map((run, index) => [run.key, names[index]]);
  return picker("Run", options, chosen, (of) => go({ of }));
}

/** @param {Timing} timing */
function rankPicker({ ranks, report: { rank } }) {
  /** @type {[string, string][]} */
  const options = ranks.map((each) => [String(each), `Rank ${each}`]);
  options.unshift(["", "All ranks"]);
  return ranks.length > 1 && picker("Rank", options, String(rank ?? ""), (to) => go({ rank: to }));
}

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function timingPage(into, signal) {
  const keys = await selectedOrLatest(signal);
  if (keys.length === 0) return into.append(nothingToShow());
  const run = keys.find((key) => key === parameters().get("of")) ?? keys[0];
  const rank = numberParameter("rank");
  /** @type {Source} */
  const source = {
    epochs: (timer) => get("epochs", { run, rank, timer }),
    timeline: ({ start, end }, pixels, first) =>
      get("timeline", { run, start, end, pixels, first }),
  };
  const tab = new TimingTab(source, signal);
  const ranks = h("span");
  tab.tools.append(ranks);
  if (keys.length > 1) tab.tools.prepend(await runPicker(keys, run));

  let rankCount = 0;
  async function refresh() {
    /** @type {Timing} */
    const timing = await get("timing", { run, rank });
    if (signal.aborted) return;
    document.title = `${runName(timing.summary)} · wattspan`;
    if (rankCount !== timing.ranks.length) fill(ranks, rankPicker(timing));
    rankCount = timing.ranks.length;
    if (!into.contains(tab.element)) fill(into, tab.element);
    await tab.show(timing);
  }
  await follow([run], refresh, signal);
}
