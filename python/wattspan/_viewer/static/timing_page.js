// The Timing tab of one of the selected runs, kept up to date.

import { numberParameter, parameters, remember, selectedRuns } from "./address.js";
import { get, listRuns } from "./api.js";
import { fill, h, patch } from "./elements.js";
import { runName, runNames } from "./format.js";
import { followRuns, namedRuns } from "./live.js";
import { nothingToShow } from "./needs_runs.js";
import { TimingTab } from "./timing.js";
import { picker } from "./widgets.js";

/** @import { Source, Timing } from "./types.js" */

/** What the URL says of a place within one run. */
const NO_PLACE = Object.fromEntries(
  ["rank", "lane", "epoch", "per", "epochs", "from", "to", "by"].map((name) => [name, null]),
);

/** @returns {string | undefined} */
const shownRun = () => parameters().get("of") ?? selectedRuns()[0];

/**
 * @param {string[]} keys
 * @returns {Promise<[key: string, name: string][]>}
 */
async function runOptions(keys) {
  const runs = keys.length > 1 ? (await listRuns()).runs.filter((r) => keys.includes(r.key)) : [];
  const names = runNames(runs);
  return runs.map((run, index) => [run.key, names[index]]);
}

/**
 * @param {Timing} timing
 * @param {(rank: string) => void} onchange
 */
function rankPicker({ ranks, report: { rank } }, onchange) {
  /** @type {[string, string][]} */
  const options = ranks.map((each) => [String(each), `Rank ${each}`]);
  options.unshift(["", "All ranks"]);
  return ranks.length > 1 && picker("Rank", options, String(rank ?? ""), onchange);
}

/**
 * @param {string} run
 * @returns {Source}
 */
const sourceOf = (run) => ({
  epochs: (timer, per) => get("epochs", { run, rank: numberParameter("rank"), timer, per }),
  timeline: ({ start, end }, pixels, first) => get("timeline", { run, start, end, pixels, first }),
  metadataKeys: async () => (await get("metadata", { run, rank: numberParameter("rank") })).keys,
  groups: async (by) => (await get("groups", { run, rank: numberParameter("rank"), by })).groups,
});

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function timingPage(into, signal) {
  /** @type {{run: string, tab: TimingTab, closing: AbortController} | undefined} */
  let open;
  /** @type {{keys: string, options: [string, string][]} | undefined} */
  let listed;
  const tools = h("div", { class: "tools" });
  signal.addEventListener("abort", () => open?.closing.abort());

  /** @param {import("./address.js").Parameters} changes */
  function go(changes) {
    history.pushState(null, "", location.href);
    remember(changes);
    refresh().catch((error) => dispatchEvent(new CustomEvent("refreshed", { detail: error })));
  }

  async function refresh() {
    const run = shownRun();
    if (open && open.run !== run) {
      open.closing.abort();
      open = undefined;
      remember(NO_PLACE);
      fill(into);
    }
    if (run == null) return fill(into, nothingToShow());
    const rank = numberParameter("rank");
    const keys = namedRuns();
    if (listed?.keys !== keys.join("/"))
      listed = { keys: keys.join("/"), options: await runOptions(keys) };
    const { options } = listed;
    const runPicker = options.length > 1 && picker("Run", options, run, (of) => go({ of }));
    /** @type {Timing} */
    const timing = await get("timing", { run, rank }).catch((error) => {
      // The other runs stay within reach of one that cannot be read.
      if (!open) fill(into, patch(tools, runPicker));
      throw error;
    });
    if (signal.aborted || run !== shownRun() || rank !== numberParameter("rank")) return;
    document.title = `${runName(timing.summary)} · wattspan`;
    if (!open) {
      const closing = new AbortController();
      open = { run, closing, tab: new TimingTab(sourceOf(run), closing.signal) };
    }
    patch(
      tools,
      runPicker,
      rankPicker(timing, (to) => go({ rank: to, lane: null })),
    );
    fill(open.tab.tools, tools);
    fill(into, open.tab.element);
    await open.tab.show(timing);
  }
  await followRuns(refresh, signal, true);
}
