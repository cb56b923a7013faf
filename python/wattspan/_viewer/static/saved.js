// The start of a saved report, which holds its data and its plotting library.

import { h } from "./elements.js";
import { loadPlotsFrom } from "./plot.js";
import { themePicker } from "./theme.js";
import { pathKey } from "./timers.js";
import { TimingTab } from "./timing.js";

/** @import { Epochs, Group, Source, Timeline, Timing } from "./types.js" */

/** @param {string} id */
const embedded = (id) => document.getElementById(id)?.textContent ?? "";

/** @type {{timing: Timing, epochs: Epochs[], timelines: Timeline[], groupings: {key: string, groups: Group[]}[]}} */
const data = JSON.parse(embedded("run-data"));

/** @param {Timeline} timeline */
const grain = ({ start, end, pixels }) => (end - start) / pixels;

/** @type {Source} */
const source = {
  async epochs(path) {
    const found = data.epochs.find((epochs) => pathKey(epochs.path) === pathKey(path));
    if (!found) throw new Error("This file charts only the largest timers; wattspan view has all.");
    return found;
  },

  /** The finest that covers the view, else the first, which is of the whole run. */
  async timeline({ start, end }, _, first) {
    const lanes = data.timelines.filter((timeline) => timeline.first === first);
    if (lanes.length === 0)
      throw new Error("This file has no timeline of these ranks; wattspan view has.");
    const covering = lanes.filter((timeline) => timeline.start <= start && timeline.end >= end);
    const [finest = lanes[0]] = covering.sort((a, b) => grain(a) - grain(b));
    return finest;
  },

  metadataKeys: async () => data.groupings.map(({ key }) => key),
  groups: async (by) => data.groupings.find(({ key }) => key === by)?.groups ?? [],
};

loadPlotsFrom(async () => {
  const packed = Uint8Array.from(atob(embedded("plotly")), (byte) => byte.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const headers = { "content-type": "text/javascript;charset=utf-8" };
  return URL.createObjectURL(await new Response(unpacked, { headers }).blob());
});

const tab = new TimingTab(source, new AbortController().signal);
tab.tools.append(themePicker());
document.body.prepend(h("main", {}, tab.element));
tab.show(data.timing);
