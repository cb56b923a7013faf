// The Timing tab. The server's page and a saved report both show this.

import { parameters, remember } from "./address.js";
import { card, fill, h, note, switcher } from "./dom.js";
import { EpochCharts } from "./epochs.js";
import { Flame } from "./flame.js";
import * as overview from "./overview.js";
import { preloadPlots } from "./plot.js";
import { TimelineCard, chosenEpoch } from "./timeline_card.js";
import { Timers, pathKey } from "./timers.js";
import { Tree } from "./tree.js";

/** @import { Epochs, Source, Timing } from "./types.js" */

const stack = (/** @type {Node[]} */ ...parts) => h("div", { class: "stack" }, parts);

export class TimingTab {
  /** For the page's own controls, beside the title. */
  tools = h("div", { class: "tools" });
  /** @type {Timing | null} */
  #timing = null;
  /** @type {Epochs | null} */
  #epochs = null;
  #requests = 0;
  #timers = new Timers();
  #tree = new Tree(this.#timers, (path) => this.#choose(path));
  #flame = new Flame(this.#timers, (path) => this.#choose(path));
  #title = h("div");
  #above = stack();
  #below = stack();
  #whose = h("span");
  #footnotes = h("div");
  #measures = switcher(
    "Flame graph in",
    { seconds: "Seconds", joules: "Joules" },
    parameters().get("flame") === "joules" ? "joules" : "seconds",
    (measure) => {
      remember({ flame: measure === "joules" ? measure : null });
      this.#drawTimers();
    },
  );
  #source;
  #signal;
  #charts;
  #timeline;
  #detail;

  /**
   * @param {Source} source
   * @param {AbortSignal} signal
   */
  constructor(source, signal) {
    this.#source = source;
    this.#signal = signal;
    this.#timeline = new TimelineCard(source, this.#timers, () => this.#drawDetail(), signal);
    this.#charts = new EpochCharts(
      this.#timers,
      (point) => this.#timeline.choose(point.number),
      signal,
    );
    const flame = h("header", {}, h("h3", {}, "Flame graph"), this.#measures);
    const timers = card(
      "Timers",
      [this.#whose],
      this.#tree.element,
      this.#footnotes,
      flame,
      this.#flame.element,
    );
    this.#detail = stack(timers, this.#charts.element, this.#timeline.element);
    const heading = h("div", { class: "heading" }, this.#title, this.tools);
    this.element = stack(heading, this.#above, this.#detail, this.#below);
  }

  /** @param {Timing} timing */
  async show(timing) {
    const { summary, report } = (this.#timing = timing);
    const { rank } = report;
    this.#timers.update(report);
    fill(this.#title, overview.title(summary));
    const untimed = note(
      'Nothing was timed. Put  with run.timer("name"):  around a part of the job.',
    );
    fill(
      this.#above,
      overview.totals(timing),
      overview.findings(report, (path, lane) => this.#look(path ?? [], lane)),
      overview.openSpans(report, !!this.#above.querySelector("details[open]")),
      report.timers.length === 0 && card("Timers", [], untimed),
    );
    fill(this.#below, overview.channels(report), overview.config(summary));
    const energy = report.joules == null ? "" : "; energy of all ranks";
    const whose =
      rank == null ? `Calls and times of rank ${timing.ranks[0]}${energy}` : `Rank ${rank}`;
    fill(this.#whose, report.ranks > 1 && whose);
    fill(
      this.#footnotes,
      report.notes.map((text) => note(text)),
      overview.leftOut(report, "timers"),
    );
    this.#measures.hidden = report.joules == null;
    this.#detail.firstElementChild?.toggleAttribute("hidden", report.timers.length === 0);
    this.#charts.element.hidden = report.timers.length === 0;
    this.#drawTimers();
    if (report.timers.length > 0) preloadPlots();
    await this.#loadEpochs();
  }

  /** The timer that the URL names; by default the largest that repeats. */
  #chosen() {
    const timers = this.#timing?.report.timers ?? [];
    const attempts = this.#timing?.report.attempts ?? 1;
    const repeating = timers
      .filter((timer) => timer.calls > attempts)
      .sort((a, b) => b.share - a.share);
    return (
      (this.#timers.find(parameters().getAll("timer")) ?? repeating[0] ?? timers[0])?.path ?? []
    );
  }

  /** @param {string[]} path */
  #choose(path) {
    remember({ timer: path });
    this.#drawTimers();
    this.#loadEpochs();
  }

  /**
   * @param {string[]} path
   * @param {number | null} lane
   */
  #look(path, lane) {
    remember({ lane, epoch: null, from: null, to: null });
    this.#choose(path);
    this.#charts.element.scrollIntoView({ block: "start" });
  }

  #drawTimers() {
    if (!this.#timing) return;
    const { report } = this.#timing;
    const inJoules = report.joules != null && parameters().get("flame") === "joules";
    this.#tree.show(report, this.#chosen());
    this.#flame.show(report, this.#chosen(), inJoules);
  }

  async #loadEpochs() {
    const path = this.#chosen();
    const request = ++this.#requests;
    const [reply] = await Promise.allSettled([path.length ? this.#source.epochs(path) : null]);
    if (request !== this.#requests || this.#signal.aborted) return;
    const before = this.#epochs;
    const now = (this.#epochs = reply.status === "fulfilled" ? reply.value : null);
    if (reply.status === "rejected") this.#charts.fail(path, reply.reason);
    if (before && now && pathKey(before.epoch) !== pathKey(now.epoch)) this.#timeline.choose(null);
    else this.#drawDetail();
  }

  #drawDetail() {
    if (!this.#timing) return;
    this.#timeline.show(this.#timing, this.#epochs);
    if (this.#epochs) this.#charts.show(this.#epochs, chosenEpoch(this.#epochs, this.#timing));
  }
}
