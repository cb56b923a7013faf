// The Timing tab. The server's page and a saved report both show this.

import { numberParameter, parameters, remember } from "./address.js";
import { h, patch } from "./elements.js";
import { EpochCharts } from "./epochs.js";
import { Flame } from "./flame.js";
import { GroupsCard } from "./groups.js";
import { LatenessCard } from "./lateness.js";
import * as overview from "./overview.js";
import { preloadPlots } from "./plot.js";
import { TimelineCard, chosenEpoch, heldPlace, slowest } from "./timeline_card.js";
import { Timers, pathKey } from "./timers.js";
import { Tree } from "./tree.js";
import { card, note, switcher } from "./widgets.js";

/** @import { Epochs, Finding, Source, Timing } from "./types.js" */

const stack = (/** @type {Node[]} */ ...parts) => h("div", { class: "stack" }, parts);

export class TimingTab {
  /** For the page's own controls, beside the title. */
  tools = h("div", { class: "tools" });
  /** @type {Timing | null} */
  #timing = null;
  /** @type {Epochs | null} */
  #epochs = null;
  #requests = 0;
  #choosing = Promise.resolve(true);
  /** @type {string[]} the timer that is chosen while the URL names none */
  #usual = [];
  #timers = new Timers();
  #tree = new Tree(this.#timers, (path) => this.#choose(path));
  #flame = new Flame(this.#timers, (path) => this.#choose(path));
  #lateness = new LatenessCard((place) => this.#look(place));
  #title = h("div");
  #sites = stack();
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
  #timerCards;
  #groups;

  /**
   * @param {Source} source
   * @param {AbortSignal} signal
   */
  constructor(source, signal) {
    this.#source = source;
    this.#signal = signal;
    this.#groups = new GroupsCard(source, this.#timers);
    const changed = () => {
      this.#holdPlace();
      this.#drawDetail();
    };
    this.#timeline = new TimelineCard(source, this.#timers, changed, signal);
    this.#charts = new EpochCharts(
      this.#timers,
      { choose: (point) => this.#timeline.choose(point.number), zoomed: changed },
      signal,
    );
    const timers = card("Timers", [this.#whose, this.#tree.filter], this.#tree.element);
    this.#timerCards = stack(
      card("Flame graph", [this.#measures], this.#flame.element),
      timers,
      this.#charts.element,
    );
    timers.append(this.#footnotes);
    const heading = h("div", { class: "heading" }, this.#title, this.tools);
    this.element = stack(
      heading,
      this.#above,
      this.#lateness.element,
      this.#sites,
      this.#timerCards,
      this.#timeline.element,
      this.#groups.element,
      this.#below,
    );
  }

  /** @param {Timing} timing */
  async show(timing) {
    const { summary, report } = (this.#timing = timing);
    const { rank } = report;
    this.#timers.update(report);
    patch(this.#title, overview.title(summary));
    const untimed = note(
      'Nothing was timed. Put  with run.timer("name"):  around a part of the job.',
    );
    patch(
      this.#above,
      overview.totals(timing),
      overview.findings(report, (finding) => this.#look(finding)),
      overview.openSpans(timing),
      report.timers.length === 0 && card("Timers", [], untimed),
    );
    this.#lateness.show(timing.lateness);
    patch(this.#sites, overview.sites(report));
    patch(this.#below, overview.channels(report), overview.config(summary));
    const energy = report.joules == null ? "" : "; energy of all ranks";
    const whose =
      rank == null ? `Calls and times of rank ${timing.ranks[0]}${energy}` : `Rank ${rank}`;
    patch(this.#whose, report.ranks > 1 && whose);
    patch(
      this.#footnotes,
      report.notes.map((text) => note(text)),
      overview.leftOut(report, "timers"),
    );
    this.#measures.hidden = report.joules == null;
    this.#timerCards.hidden = report.timers.length === 0;
    this.#drawTimers();
    if (report.timers.length > 0) preloadPlots();
    // A refresh must not overtake what the user asked for.
    await this.#choosing;
    if (await this.#loadEpochs()) this.#drawDetail();
    await this.#groups.show(timing);
  }

  /** The timer that the URL names; by default the largest that repeated when the tab opened. */
  #chosen() {
    const timers = this.#timing?.report.timers ?? [];
    const attempts = this.#timing?.report.attempts ?? 1;
    const [largest] = timers
      .filter((timer) => timer.calls > attempts)
      .sort((a, b) => b.share - a.share);
    if (largest && !this.#timers.find(this.#usual)) this.#usual = largest.path;
    const named = this.#timers.find(parameters().getAll("timer"));
    return (named ?? this.#timers.find(this.#usual) ?? timers[0])?.path ?? [];
  }

  #holdPlace() {
    const chosen = ["epoch", "epochs"].some((name) => parameters().has(name));
    remember(chosen ? heldPlace(this.#epochs) : { per: null });
  }

  /** @param {string[]} path */
  async #showTimer(path) {
    remember({ timer: path, per: null });
    this.#drawTimers();
    const before = this.#epochs;
    this.#choosing = this.#loadEpochs();
    if (!(await this.#choosing)) return false;
    if (pathKey(before?.epoch ?? []) !== pathKey(this.#epochs?.epoch ?? []))
      remember({ epoch: null, epochs: null, from: null, to: null });
    return true;
  }

  /** @param {string[]} path */
  async #choose(path) {
    if (!(await this.#showTimer(path))) return;
    this.#holdPlace();
    this.#drawDetail();
    this.#charts.element.scrollIntoView({ block: "nearest" });
  }

  /**
   * Opens a rank's lane, at the slowest epoch of a stretch of time, or at a call.
   * @param {Partial<Finding>} place
   */
  async #look({ kind, path, rank, start, end }) {
    if (!(await this.#showTimer(path?.length ? path : this.#chosen()))) return;
    remember({ lane: rank, epochs: null });
    const points = this.#epochs?.points ?? [];
    const stretch = start != null && end != null ? { start, end } : { start: 0, end: Infinity };
    const within = points.filter((point) => point.start < stretch.end && point.end > stretch.start);
    const point = slowest(within) ?? points.findLast((each) => each.start <= stretch.start);
    const ofACall = start != null && (kind === "spike" || kind === "stalled" || (!!kind && !point));
    // With no time to go by, a rank that is stuck is at the end, which is the default.
    const epoch = kind === "stalled" && start == null ? null : point?.number;
    this.#timeline.choose(epoch ?? null, ofACall ? stretch : undefined);
    this.#timeline.element.scrollIntoView({ block: "end" });
  }

  #drawTimers() {
    if (!this.#timing) return;
    const { report } = this.#timing;
    const inJoules = report.joules != null && parameters().get("flame") === "joules";
    this.#tree.show(report, this.#chosen());
    this.#flame.show(report, this.#chosen(), inJoules);
  }

  /** False if a later request has overtaken this one. */
  async #loadEpochs() {
    const path = this.#chosen();
    const request = ++this.#requests;
    const asked = path.length ? this.#source.epochs(path, numberParameter("per")) : null;
    const [reply] = await Promise.allSettled([asked]);
    if (request !== this.#requests || this.#signal.aborted) return false;
    const epochs = (this.#epochs = reply.status === "fulfilled" ? reply.value : null);
    epochs?.points.forEach((point, index) => Object.assign(point, epochs.marks[index]));
    if (reply.status === "rejected") this.#charts.fail(path, reply.reason);
    return true;
  }

  #drawDetail() {
    if (!this.#timing) return;
    this.#timeline.show(this.#timing, this.#epochs);
    if (this.#epochs) this.#charts.show(this.#epochs, chosenEpoch(this.#epochs, this.#timing));
  }
}
