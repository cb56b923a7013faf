// Which epoch and which ranks the timeline shows, and the controls that change them.

import { numberParameter, parameters, remember } from "./address.js";
import { h, patch } from "./elements.js";
import { numbering } from "./epochs.js";
import { counted, seconds } from "./format.js";
import { TimelineCanvas, padded } from "./timeline.js";
import { button, card, muted, note, picker } from "./widgets.js";

/** @import { Timers } from "./timers.js" */
/** @import { EpochPoint, Epochs, Source, Stretch, Timing } from "./types.js" */

const WHOLE_RUN = "all";
const HELP =
  "Drag to pan, Ctrl and scroll to zoom, double-click a span to fit it. " +
  "Keys: + − 0 zoom, ← → pan, ↓ then the arrows to walk the spans, Enter to fit, Esc to let go.";

/** @param {EpochPoint[]} points */
export const slowest = (points) => points.reduce((a, b) => (b.most > a.most ? b : a), points[0]);

/**
 * The epoch that the URL names. By default the slowest, or the last if the run is inside a span.
 * @param {Epochs | null} epochs
 * @param {Timing} timing
 * @returns {EpochPoint | undefined} none for the whole run
 */
export function chosenEpoch(epochs, { report }) {
  if (!epochs || parameters().get("epoch") === WHOLE_RUN) return undefined;
  const number = numberParameter("epoch");
  if (number != null) return epochs.points.findLast((point) => point.number <= number);
  return report.open.length === 0 ? slowest(epochs.points) : epochs.points.at(-1);
}

/**
 * An epoch's number means something only for one timer and one kind of epoch. The defaults of both
 * change as a run grows, so the URL names them as soon as the user has chosen a place.
 * @param {Epochs | null} epochs
 */
export const heldPlace = (epochs) =>
  epochs ? { timer: epochs.path, per: epochs.epoch.length } : {};

/** @param {Stretch} [view] */
const viewParameters = (view) => ({
  from: view && Number(view.start.toFixed(9)),
  to: view && Number(view.end.toFixed(9)),
});

export class TimelineCard {
  /** @type {{timing: Timing, epochs: Epochs | null} | null} */
  #shown = null;
  #label = muted();
  #lanes = h("span", { class: "buttons" });
  #inView = h("output", { "aria-label": "In view" });
  #leftOut = note();
  #previous = button("‹", () => this.#turn(-1), "Previous epoch");
  #next = button("›", () => this.#turn(1), "Next epoch");
  #slowest = button("Slowest", () => this.choose(slowest(this.#points()).number));
  #saving = 0;
  #canvas;
  #changed;

  /**
   * @param {Source} source
   * @param {Timers} timers
   * @param {() => void} changed called once the URL names another epoch; it must call `show`
   * @param {AbortSignal} signal
   */
  constructor(source, timers, changed, signal) {
    this.#changed = changed;
    const events = {
      moved: () => this.#onMoved(),
      loaded: () => this.#onLoaded(),
      reset: () => this.choose(parameters().get("epoch")),
    };
    const canvas = (this.#canvas = new TimelineCanvas(source, timers, events, signal));
    signal.addEventListener("abort", () => clearTimeout(this.#saving));
    const group = (/** @type {Node[]} */ ...controls) => h("span", { class: "buttons" }, controls);
    const whole = button("Whole run", () => this.choose(WHOLE_RUN));
    const zoom = group(
      button("−", () => canvas.zoom(1 / 2), "Zoom out"),
      button("+", () => canvas.zoom(2), "Zoom in"),
      button("Reset", events.reset),
    );
    this.element = card(
      h("span", {}, "Timeline ", this.#label),
      [this.#inView, this.#lanes, group(this.#previous, this.#next, this.#slowest, whole), zoom],
      canvas.trouble,
      canvas.canvas,
      this.#leftOut,
      h("p", { class: "note help" }, HELP),
    );
  }

  /**
   * @param {number | string | null} epoch
   * @param {Stretch} [stretch] to zoom to
   */
  choose(epoch, stretch) {
    clearTimeout(this.#saving);
    this.#saving = 0;
    remember({ epoch, ...viewParameters(stretch && padded(stretch)) });
    this.#changed();
  }

  /**
   * @param {Timing} timing
   * @param {Epochs | null} epochs
   */
  show(timing, epochs) {
    if (this.#saving) this.#save();
    this.#shown = { timing, epochs };
    const point = chosenEpoch(epochs, timing);
    const points = this.#points();
    const label = epochs && point && numbering(epochs).label(point);
    const name = point && point.count > 1 ? `slowest of ${label}` : label || "whole run";
    // What a live or dead run is inside comes after its last whole epoch.
    const onward = point && timing.report.open.length > 0 && !parameters().has("epoch");
    patch(this.#label, name, onward && ", and since");
    this.#previous.disabled = points.length === 0 || point === points[0];
    this.#next.disabled = points.length === 0 || point === points.at(-1);
    this.#slowest.disabled = points.length === 0;

    const canvas = this.#canvas;
    const home = { start: point?.start ?? 0, end: point && !onward ? point.end : timing.end };
    const [start, end] = [numberParameter("from"), numberParameter("to")];
    const lane = timing.ranks.indexOf(numberParameter("lane") ?? timing.report.rank ?? -1);
    canvas.origin = home.start;
    canvas.end = timing.end;
    canvas.withPower = timing.summary.joules != null;
    canvas.chosenRank = timing.ranks.length > 1 ? (timing.ranks[lane] ?? null) : null;
    canvas.first = lane < 0 ? 0 : lane - (lane % timing.lanes);
    canvas.show(start != null && end != null && start < end ? { start, end } : padded(home));
    this.#drawLanePicker(timing);
  }

  #points = () => this.#shown?.epochs?.points ?? [];

  /** @param {number} direction */
  #turn(direction) {
    if (!this.#shown) return;
    const points = this.#points();
    const point = chosenEpoch(this.#shown.epochs, this.#shown.timing);
    const index = point ? points.indexOf(point) + direction : direction > 0 ? 0 : -1;
    this.choose(points.at(index)?.number ?? null);
  }

  /** @param {Timing} timing */
  #drawLanePicker({ ranks, lanes }) {
    /** @type {[string, string][]} */
    const sets = [];
    for (let at = 0; at < ranks.length; at += lanes) {
      const last = ranks[Math.min(at + lanes, ranks.length) - 1];
      sets.push([
        String(ranks[at]),
        last > ranks[at] ? `Ranks ${ranks[at]}–${last}` : `Rank ${last}`,
      ]);
    }
    const select = picker("Lanes", sets, String(ranks[this.#canvas.first]), (lane) => {
      remember({ lane });
      this.#changed();
    });
    this.#lanes.hidden = sets.length < 2;
    patch(this.#lanes, select);
  }

  /** Browsers limit how often a URL may change. */
  #onMoved() {
    clearTimeout(this.#saving);
    this.#saving = setTimeout(() => this.#save(), 150);
  }

  #save() {
    clearTimeout(this.#saving);
    this.#saving = 0;
    if (!this.#shown) return;
    const epoch = chosenEpoch(this.#shown.epochs, this.#shown.timing)?.number ?? WHOLE_RUN;
    remember({ ...heldPlace(this.#shown.epochs), epoch, ...viewParameters(this.#canvas.view) });
  }

  #onLoaded() {
    const { view, timeline } = this.#canvas;
    patch(this.#inView, `${seconds(view.end - view.start)} in view`);
    const calls = timeline?.lanes.reduce((sum, lane) => sum + lane.left_out, 0);
    patch(
      this.#leftOut,
      !!calls && `Not drawn: ${counted(calls, "call")} on further tracks, or nested deeper.`,
    );
  }
}
