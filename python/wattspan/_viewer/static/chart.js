// One chart of the Charts page: a line for each run. It loads when it comes into view.

import { get } from "./api.js";
import { card, fill, h, note, swatch } from "./dom.js";
import { count, counted, seconds, show } from "./format.js";
import { Plot, axis, faded, quantityAxis } from "./plot.js";
import { colour } from "./theme.js";

/** @import { Parameters } from "./address.js" */
/** @import { Kind } from "./format.js" */
/** @import { Figure } from "./plot.js" */
/** @import { Curve } from "./types.js" */
/** @typedef {{name: string, ink: string, query: string, values: Parameters}} Line */
/** @typedef {{section: string, title: string, kind: Kind, details: Set<string>, lines: Line[]}} Spec */
/** @typedef {{x: "step" | "time", log: boolean, smoothing: number}} Options */
/** @typedef {{line: Line, curve: Curve}} Loaded */

const MARKED_DOTS = 30;
const DENSE_DOTS = 300;
// Power swings with every batch, so a long curve needs its trend to be read at all.
const POWER_SMOOTHING = 0.9;

export class Chart {
  /** @type {Loaded[]} */
  #loaded = [];
  /** @type {"step" | "time" | "number"} */
  #x = "step";
  #xUnit = 1;
  /** @type {[number, number] | null} */
  #zoom = null;
  #inView = false;
  #stale = true;
  #loading = false;
  #detail = h("span", { class: "note" });
  #notes = h("div");
  #spec;
  #options;
  #plot;

  /**
   * @param {Spec} spec
   * @param {Options} options
   * @param {AbortSignal} signal
   */
  constructor(spec, options, signal) {
    this.#spec = spec;
    this.#options = options;
    this.#plot = new Plot(
      spec.title,
      {
        tip: (points) => this.#tip(points),
        zoom: (range) => {
          this.#zoom = range && [range[0] * this.#xUnit, range[1] * this.#xUnit];
          this.update(this.#spec, this.#options);
        },
      },
      signal,
    );
    this.element = card(spec.title, [this.#detail], this.#plot.element, this.#notes);
    const watcher = new IntersectionObserver(
      (entries) => {
        this.#inView = entries[entries.length - 1].isIntersecting;
        this.#load();
      },
      { rootMargin: "300px" },
    );
    watcher.observe(this.element);
    signal.addEventListener("abort", () => watcher.disconnect());
  }

  /**
   * @param {Spec} spec
   * @param {Options} options
   */
  update(spec, options) {
    if (options.x !== this.#options.x) this.#zoom = null;
    [this.#spec, this.#options, this.#stale] = [spec, options, true];
    fill(this.#detail, [...spec.details].join(" · "));
    this.#load();
  }

  async #load() {
    if (this.#loading) return;
    this.#loading = true;
    while (this.#stale && this.#inView) {
      this.#stale = false;
      const { lines } = this.#spec;
      const [start, end] = this.#zoom ?? [];
      const shared = {
        smoothing: this.#options.smoothing || (this.#spec.kind === "watts" ? POWER_SMOOTHING : 0),
        axis: this.#zoom && this.#x,
        start,
        end,
      };
      const replies = await Promise.allSettled(
        lines.map((line) => get(line.query, { ...line.values, ...shared })),
      );
      this.#loaded = replies.flatMap((reply, i) =>
        reply.status === "fulfilled" ? [{ line: lines[i], curve: reply.value }] : [],
      );
      const notes = replies.map((reply, i) => {
        if (reply.status === "rejected") return note(`${lines[i].name}: ${reply.reason.message}`);
        const { not_finite: bad, not_finite_step: step } = reply.value;
        return (
          bad > 0 &&
          note(
            `${lines[i].name}: ${counted(bad, "value")} NaN or infinite, first at step ${count(step)}.`,
          )
        );
      });
      fill(this.#notes, notes);
      await this.#plot.draw(() => this.#figure());
    }
    this.#loading = false;
  }

  /** A timer that was given no steps has all its calls at one, so those are counted instead. */
  #chooseAxis() {
    if (this.#zoom) return;
    const stuck = this.#loaded.some(
      ({ curve: { dots } }) => dots.length > 1 && dots.every((dot) => dot.step === dots[0].step),
    );
    if (this.#spec.kind === "watts") this.#x = "time";
    else this.#x = this.#options.x === "step" && stuck ? "number" : this.#options.x;
  }

  /** @returns {Figure} */
  #figure() {
    this.#chooseAxis();
    const { log, smoothing } = this.#options;
    const dense = this.#loaded.some(({ curve }) => curve.dots.length > DENSE_DOTS);
    const smoothed = smoothing > 0 || (dense && this.#spec.kind === "watts");
    const dots = this.#loaded.flatMap(({ curve }) => curve.dots);
    const xs = dots.map((dot) => dot[this.#x]);
    const x = quantityAxis(this.#x === "time" ? "seconds" : "plain", xs);
    const y = quantityAxis(
      this.#spec.kind,
      dots.map((dot) => dot.value),
      log,
    );
    this.#xUnit = x.size;
    /** @type {(smooth: boolean) => Figure["data"]} */
    const traces = (smooth) =>
      this.#loaded.map(({ line, curve }) => {
        const faint = smoothed && !smooth;
        const ink = faded(colour(line.ink), faint ? 0.2 : 1);
        return {
          x: x.scale(curve.dots.map((dot) => dot[this.#x])),
          y: y.scale(curve.dots.map((dot) => (smooth ? (dot.smooth ?? null) : dot.value))),
          mode: curve.dots.length <= MARKED_DOTS && !faint ? "lines+markers" : "lines",
          line: { color: ink, width: dense && !smooth ? 1 : 1.75 },
          marker: { size: 4.5 },
          hoverinfo: smooth ? "skip" : "none",
        };
      });
    const title = { step: "step", time: "time into the run", number: "call" }[this.#x];
    const few = this.#x !== "time" && xs.every((value) => Math.abs(value - xs[0]) < 6);
    const range = this.#zoom?.map((edge) => edge / x.size);
    const rangemode = this.#spec.kind === "plain" ? "normal" : "tozero";
    return {
      data: [...traces(false), ...(smoothed ? traces(true) : [])],
      layout: {
        xaxis: axis(
          { ...x.own, range, showgrid: false, showline: true, dtick: few ? 1 : undefined },
          title,
        ),
        yaxis: axis({ ...y.own, fixedrange: true, rangemode }),
      },
    };
  }

  /**
   * @param {import("plotly.js").PlotDatum[]} points
   * @returns {import("./tooltip.js").Tip | null}
   */
  #tip(points) {
    const found = points
      .toSorted((a, b) => a.curveNumber - b.curveNumber)
      .flatMap(({ curveNumber, pointIndex }) => {
        const dot = this.#loaded[curveNumber]?.curve.dots[pointIndex];
        return dot ? [{ line: this.#loaded[curveNumber].line, dot }] : [];
      });
    if (found.length === 0) return null;
    return {
      title: this.#spec.title,
      rows: found.map(({ line, dot }) => [
        h("span", {}, swatch(`var(--${line.ink})`), line.name),
        h(
          "span",
          {},
          show[this.#spec.kind](dot.value),
          h(
            "span",
            { class: "muted" },
            this.#x === "time" ? ` at ${seconds(dot.time)}` : ` at ${count(dot[this.#x])}`,
          ),
        ),
      ]),
    };
  }
}
