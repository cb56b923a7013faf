// One chart of the Charts page: a line for each run. It loads when it comes into view.

import { parameters, remember } from "./address.js";
import { get } from "./api.js";
import { h, patch } from "./elements.js";
import { count, counted, seconds, show } from "./format.js";
import { Plot, axis, faded, quantityAxis } from "./plot.js";
import { colour } from "./theme.js";
import { card, clippedName, note, swatch } from "./widgets.js";

/** @import { Parameters } from "./address.js" */
/** @import { Kind } from "./format.js" */
/** @import { Figure } from "./plot.js" */
/** @import { Curve, Dot } from "./types.js" */
/** @typedef {{name: string, ink: string, resumed: boolean, query: string, values: Parameters}} Line */
/** @typedef {{id: string, section: string, title: string, kind: Kind, details: Set<string>, lines: Line[]}} Spec */
/** @typedef {{x: "step" | "time", log: boolean, smoothing: number}} Options */
/** @typedef {{line: Line, curve: Curve}} Loaded */
/** @typedef {"step" | "time" | "number"} Axis */
/** @typedef {{axis: Axis, start: number, end: number}} Zoom */

const MARKED_DOTS = 30;
const DENSE_DOTS = 300;
// Power swings with every batch, so a long curve needs its trend to be read at all.
const POWER_SMOOTHING = 0.9;

/** The URL has a `zoom=AXIS,START,END,CHART` for each chart that is zoomed. */
function zooms() {
  /** @type {Map<string, Zoom>} */
  const found = new Map();
  for (const text of parameters().getAll("zoom")) {
    const [, x, start, end, id] = /^(step|time|number),([^,]+),([^,]+),(.*)/s.exec(text) ?? [];
    if (Number(start) < Number(end))
      found.set(id, { axis: /** @type {Axis} */ (x), start: Number(start), end: Number(end) });
  }
  return found;
}

/**
 * @param {string} id
 * @param {Zoom | null} zoom
 */
function rememberZoom(id, zoom) {
  const all = zooms();
  if (zoom) all.set(id, zoom);
  else all.delete(id);
  remember({
    zoom: [...all].map(([each, its]) => [its.axis, its.start, its.end, each].join()),
  });
}

/**
 * In the order of the line, with null where it breaks.
 * @param {Loaded} loaded
 * @param {Axis} x
 * @returns {(Dot | null)[]}
 */
function dotsInLine({ line, curve }, x) {
  // Until a resumed run has caught up, its earlier attempt's last steps lie ahead of its own.
  const dots = line.resumed ? curve.dots.toSorted((a, b) => a[x] - b[x]) : curve.dots;
  return dots.flatMap((dot) => (dot.after_gap ? [null, dot] : [dot]));
}

/**
 * What a line does not show.
 * @param {Loaded} loaded
 * @param {boolean} log
 */
function notesOn({ line, curve }, log) {
  const { not_finite: bad, not_finite_step: step, not_positive: low } = curve;
  return [
    bad > 0 && `${counted(bad, "value")} NaN or infinite, first at step ${count(step)}.`,
    log && low > 0 && `${counted(low, "value")} zero or negative, which a log scale cannot show.`,
  ].map((text) => text && note(`${line.name}: ${text}`));
}

export class Chart {
  /** @type {Loaded[]} */
  #loaded = [];
  /** @type {(Dot | null)[][]} by line */
  #drawn = [];
  /** @type {Axis} */
  #x = "step";
  #xUnit = 1;
  /** @type {Zoom | undefined} */
  #zoom;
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
          const [start, end] = range?.map((edge) => edge * this.#xUnit) ?? [];
          rememberZoom(spec.id, range && { axis: this.#x, start, end });
          this.update(this.#spec, this.#options);
        },
      },
      signal,
    );
    this.element = card(clippedName(spec.title), [this.#detail], this.#plot.element, this.#notes);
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
    this.#zoom = zooms().get(spec.id);
    [this.#spec, this.#options, this.#stale] = [spec, options, true];
    patch(this.#detail, [...spec.details].join(" · "));
    this.#load();
  }

  async #load() {
    if (this.#loading) return;
    this.#loading = true;
    while (this.#stale && this.#inView) {
      this.#stale = false;
      const { lines } = this.#spec;
      const shared = {
        smoothing: this.#options.smoothing || (this.#spec.kind === "watts" ? POWER_SMOOTHING : 0),
        ...this.#zoom,
      };
      const replies = await Promise.allSettled(
        lines.map((line) => get(line.query, { ...line.values, ...shared })),
      );
      this.#loaded = replies.flatMap((reply, i) =>
        reply.status === "fulfilled" ? [{ line: lines[i], curve: reply.value }] : [],
      );
      patch(
        this.#notes,
        replies.map(
          (reply, i) =>
            reply.status === "rejected" && note(`${lines[i].name}: ${reply.reason.message}`),
        ),
        this.#loaded.flatMap((loaded) => notesOn(loaded, this.#options.log)),
      );
      await this.#plot.draw(() => this.#figure());
    }
    this.#loading = false;
  }

  /** A timer that was given no steps has all its calls at one, so those are counted instead. */
  #chooseAxis() {
    const stuck = this.#loaded.some(
      ({ curve: { dots } }) => dots.length > 1 && dots.every((dot) => dot.step === dots[0].step),
    );
    if (this.#zoom) this.#x = this.#zoom.axis;
    else if (this.#spec.kind === "watts") this.#x = "time";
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
    this.#drawn = this.#loaded.map((loaded) => dotsInLine(loaded, this.#x));
    /** @type {(smooth: boolean) => Figure["data"]} */
    const traces = (smooth) =>
      this.#loaded.map(({ line, curve }, index) => {
        const faint = smoothed && !smooth;
        const ink = faded(colour(line.ink), faint ? 0.2 : 1);
        return {
          x: x.scale(this.#drawn[index].map((dot) => dot && dot[this.#x])),
          y: y.scale(this.#drawn[index].map((dot) => dot?.[smooth ? "smooth" : "value"] ?? null)),
          mode: curve.dots.length <= MARKED_DOTS && !faint ? "lines+markers" : "lines",
          line: { color: ink, width: dense && !smooth ? 1 : 1.75 },
          marker: { size: 4.5 },
          hoverinfo: smooth ? "skip" : "none",
        };
      });
    const title = { step: "step", time: "time into the run", number: "call" }[this.#x];
    const few = this.#x !== "time" && xs.every((value) => Math.abs(value - xs[0]) < 6);
    const range = this.#zoom && [this.#zoom.start / x.size, this.#zoom.end / x.size];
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
   * @param {import("./plot.js").PlotPoint[]} points
   * @returns {import("./tooltip.js").Tip | null}
   */
  #tip(points) {
    const found = points
      .toSorted((a, b) => a.curveNumber - b.curveNumber)
      .flatMap(({ curveNumber, pointIndex }) => {
        const dot = this.#drawn[curveNumber]?.[pointIndex];
        return dot ? [{ line: this.#loaded[curveNumber].line, dot }] : [];
      });
    if (found.length === 0) return null;
    return {
      title: clippedName(this.#spec.title),
      rows: found.map(({ line, dot }) => [
        h("span", { class: "named" }, swatch(`var(--${line.ink})`), clippedName(line.name)),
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
