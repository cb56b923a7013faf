// The timers' calls, divided by the value of a metadata key, as `wattspan report --by` gives them.

import { parameters, remember } from "./address.js";
import { h, patch } from "./elements.js";
import { amount, count, place, seconds } from "./format.js";
import { card, clippedName, muted, note, picker, problem, table } from "./widgets.js";

/** @import { Timers } from "./timers.js" */
/** @import { Group, Source, Timing } from "./types.js" */

/**
 * @param {Group[]} groups
 * @param {Timing} timing
 * @param {Timers} timers
 */
function groupTable(groups, { report, singular }, timers) {
  const units = Object.keys(report.work).filter((unit) => groups.some(({ work }) => work[unit]));
  const metered = report.joules != null;
  const rows = groups.map(({ path, value, ...group }) => [
    clippedName(place(path)),
    value == null
      ? muted("the rest")
      : clippedName(typeof value === "string" ? value : JSON.stringify(value)),
    count(group.calls),
    ...[group.mean, group.p50, group.p95, group.p99, group.total].map(seconds),
    ...(metered ? [timers.joules(group.joules, path)] : []),
    ...units.flatMap((unit) => [
      amount(group.per_second[unit]),
      ...(metered ? [timers.joules(group.joules_per_unit[unit], path)] : []),
    ]),
  ]);
  const headings = [
    ...["Timer", parameters().get("by") ?? ""].map((text) => ` ${text}`),
    ...[">Calls", ">Mean", ">p50", ">p95", ">p99", ">Total", ...(metered ? [">Energy"] : [])],
    ...units.flatMap((unit) => [`>${unit}/s`, ...(metered ? [`>per ${singular[unit]}`] : [])]),
  ];
  return h("div", { class: "limited" }, table(headings, rows));
}

export class GroupsCard {
  #picker = h("span");
  #body = h("div", { class: "stack" });
  element = card("Groups", [this.#picker], this.#body);
  /** @type {string[]} */
  #keys = [];
  #status = "";
  #requests = 0;
  #source;
  #timers;

  /**
   * @param {Source} source
   * @param {Timers} timers
   */
  constructor(source, timers) {
    this.#source = source;
    this.#timers = timers;
    this.element.hidden = true;
  }

  /** @param {Timing} timing */
  async show(timing) {
    const request = ++this.#requests;
    const by = parameters().get("by");
    try {
      // Finding the keys reads every span, so it is not done at each refresh.
      if (this.#keys.length === 0 || this.#status !== timing.report.status)
        this.#keys = await this.#source.metadataKeys();
      this.#status = timing.report.status;
      this.#drawPicker(timing);
      const groups = by && this.#keys.length > 0 ? await this.#source.groups(by) : null;
      if (request !== this.#requests) return;
      const how = note(
        "Choose a key, for the latency, throughput and energy of each of its values.",
      );
      patch(this.#body, groups ? groupTable(groups, timing, this.#timers) : how);
    } catch (error) {
      if (request === this.#requests) patch(this.#body, problem(error));
    }
  }

  /** @param {Timing} timing */
  #drawPicker(timing) {
    this.element.hidden = this.#keys.length === 0;
    /** @type {[string, string][]} */
    const options = this.#keys.map((key) => [key, `By ${key}`]);
    const onchange = (/** @type {string} */ by) => {
      remember({ by });
      this.show(timing);
    };
    const chosen = parameters().get("by") ?? "";
    patch(this.#picker, picker("Group by", [["", "By metadata…"], ...options], chosen, onchange));
  }
}
