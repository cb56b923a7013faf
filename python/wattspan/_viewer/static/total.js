// The total of the selected runs, as `wattspan total` gives it.

import { get } from "./api.js";
import { h, patch } from "./elements.js";
import { count, markedJoules, percent, seconds, wattHours } from "./format.js";
import { card, note, problem, tile, tiles } from "./widgets.js";

/** @import { Figure, Summary } from "./types.js" */
/**
 * @typedef {object} Total
 * @property {number} runs
 * @property {number} seconds
 * @property {Figure} joules
 * @property {boolean} estimated
 * @property {Figure} energy_coverage
 * @property {{model: string | null, hours: number}[]} devices
 * @property {string} statement
 * @property {string[]} warnings
 */

/** @param {Total} total */
function totalCard(total) {
  const { joules, estimated, energy_coverage: coverage } = total;
  const partial = coverage != null && coverage < 0.9995 ? ` · covers ${percent(coverage)}` : "";
  const detail = joules == null ? "no source of energy" : wattHours(joules) + partial;
  return card(
    "Total of the selected runs",
    [],
    tiles(
      tile("Runs", count(total.runs), `${seconds(total.seconds)} together`),
      tile("Energy", markedJoules(joules, estimated), detail),
      total.devices.map(({ model, hours }) =>
        tile(model ?? "Other devices", seconds(hours * 3600), "of device time"),
      ),
    ),
    h("p", { class: "wraps" }, total.statement),
    total.warnings.map((text) => note(text)),
  );
}

export class SelectionTotal {
  element = h("div", { class: "stack" });
  #asked = "";

  /** @param {Summary[]} runs */
  async show(runs) {
    const asked = JSON.stringify(runs.map((run) => [run.key, run.seconds, run.joules]));
    if (asked === this.#asked) return;
    this.#asked = asked;
    const run = runs.map(({ key }) => key);
    const part = run.length > 0 && (await get("total", { run }).then(totalCard, problem));
    if (asked === this.#asked) patch(this.element, part);
  }
}
