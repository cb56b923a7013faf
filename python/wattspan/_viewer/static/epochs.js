// The chosen timer: its duration over the epochs, and a histogram of its calls.

import { parameters, remember } from "./address.js";
import { h, patch } from "./elements.js";
import { amount, count, counted, place, plain, seconds } from "./format.js";
import { Plot, axis, faded, quantityAxis } from "./plot.js";
import { colour } from "./theme.js";
import { pathKey } from "./timers.js";
import { card, note, problem } from "./widgets.js";

/** @import { Figure, PlotPoint } from "./plot.js" */
/** @import { Timers } from "./timers.js" */
/** @import { EpochPoint, Epochs } from "./types.js" */

const MARKED_POINTS = 60;
const LINE_TRACES = 3; // the band's two edges, and the line

/**
 * Steps are the user's own numbers for the epochs, where they tell them apart. Epochs that a later
 * attempt did again then stand apart from the line.
 * @param {Epochs} epochs
 */
export function numbering({ points, epoch }) {
  const kept = points.filter((point) => !point.replaced);
  const byStep =
    new Set(kept.map((point) => point.step)).size === kept.length &&
    kept.every(
      (point, i) => point.attempt !== kept[i - 1]?.attempt || point.step > kept[i - 1].step,
    );
  const line = byStep ? kept.toSorted((a, b) => a.step - b.step) : points;
  const apart = byStep ? points.filter((point) => point.replaced) : [];
  const word = byStep ? "step" : "call";
  const x = (/** @type {EpochPoint} */ point) => (byStep ? point.step : point.number);
  /** @param {EpochPoint} point */
  const label = (point) =>
    point.count > 1
      ? `${count(point.count)} calls of ${epoch.at(-1)} from ${word} ${count(x(point))}`
      : `${epoch.at(-1)}, ${word} ${count(x(point))}${point.replaced ? ", before a restart" : ""}`;
  return { word, x, label, line, apart };
}

/** @param {Epochs} epochs */
const hasSpread = ({ points }) => points.some((point) => point.most > point.least);

/**
 * @param {Epochs} epochs
 * @param {EpochPoint | undefined} chosen
 * @returns {Figure}
 */
function durationFigure(epochs, chosen) {
  const { word, x: xOf, line: points, apart } = numbering(epochs);
  const x = points.map(xOf);
  const most = points.map((point) => point.most);
  const { scale, own } = quantityAxis("seconds", most);
  const ink = colour("time");
  const edge = { x, mode: /** @type {const} */ ("lines"), line: { width: 0 } };
  const marker = chosen && { x0: xOf(chosen), x1: xOf(chosen), y0: 0, y1: 1 };
  const line = { color: colour("text"), width: 1, dash: /** @type {const} */ ("dot") };
  const [from, to] = (parameters().get("epochs") ?? "").split(",").map(Number);
  const range = from < to ? [from, to] : undefined;
  const few = x[x.length - 1] - x[0] < 8;
  /** @type {Figure["data"][number]} */
  const replaced = {
    x: apart.map(xOf),
    y: scale(apart.map((point) => point.seconds)),
    mode: "markers",
    marker: { size: 5, color: colour("muted"), symbol: "circle-open" },
  };
  return {
    data: [
      { ...edge, y: scale(points.map((point) => point.least)) },
      { ...edge, y: scale(most), fill: "tonexty", fillcolor: faded(ink, 0.2) },
      {
        x,
        y: scale(points.map((point) => point.seconds)),
        mode: points.length <= MARKED_POINTS ? "lines+markers" : "lines",
        line: { color: ink, width: points.length <= MARKED_POINTS ? 2 : 1.25 },
        marker: { size: 5 },
      },
      ...(apart.length > 0 ? [replaced] : []),
    ],
    layout: {
      xaxis: axis(
        { range, showgrid: false, showline: true, dtick: few ? 1 : undefined, nticks: 10 },
        word,
      ),
      yaxis: axis({ ...own, rangemode: "tozero", fixedrange: true }),
      shapes: marker ? [{ type: "line", yref: "paper", line, ...marker }] : [],
    },
  };
}

/**
 * @param {Epochs} epochs
 * @returns {Figure}
 */
function histogramFigure({ bins }) {
  // Plotly's bars cannot be given widths on a logarithmic axis, so the axis is of the logarithms.
  const from = bins.map((bin) => Math.max(bin.from, 0.5e-9));
  const to = bins.map((bin) => bin.to);
  const [least, largest] = [from[0] / 1.03, to[to.length - 1] * 1.03];
  const ticks = [0.08, 0.36, 0.64, 0.92].map((part) => {
    const digits = largest / least > 30 ? 1 : largest / least > 1.6 ? 2 : 3;
    return Number((least * (largest / least) ** part).toPrecision(digits));
  });
  const most = Math.max(...bins.map((bin) => bin.calls));
  return {
    data: [
      {
        type: "bar",
        x: from.map((edge, i) => Math.log10(edge * to[i]) / 2),
        width: from.map((edge, i) => Math.log10(to[i] / edge) * 0.9),
        // A lone slow call must show beside a million others.
        y: bins.map(({ calls }) => calls && Math.max(calls, most / 70)),
        marker: { color: faded(colour("time"), 0.75), line: { width: 0 } },
      },
    ],
    layout: {
      xaxis: axis(
        {
          range: [least, largest].map(Math.log10),
          tickvals: ticks.map(Math.log10),
          ticktext: ticks.map((tick) => seconds(tick).replace(/\.0+ /, " ")),
          showgrid: false,
          showline: true,
          fixedrange: true,
        },
        "duration of a call",
      ),
      yaxis: axis({ fixedrange: true, dtick: most < 6 ? 1 : undefined }, "calls"),
    },
  };
}

/** @param {import("./types.js").Timer | undefined} timer */
function factsOf(timer) {
  if (!timer?.calls) return null;
  const { p50, p95, p99, work, coarse, unresolved } = timer;
  const facts = [
    ...Object.entries({ p50, p95, p99 }).map(([name, value]) => `${name} ${seconds(value)}`),
    ...Object.entries(work).map(
      ([unit, total]) => `${total < 1e4 ? plain(total) : amount(total)} ${unit}`,
    ),
    coarse && unresolved && `power not resolved: ${unresolved}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

export class EpochCharts {
  /** @type {Epochs | null} */
  #epochs = null;
  #title = h("span");
  #facts = h("span");
  #caption = h("h3");
  #key = h("span", { class: "key" });
  #histogramKey = h("span", { class: "key" });
  #message = h("div", { class: "stack" });
  #pair;
  #durations;
  #histogram;
  #timers;

  /**
   * @param {Timers} timers
   * @param {{choose: (point: EpochPoint) => void, zoomed: () => void}} events
   * @param {AbortSignal} signal
   */
  constructor(timers, { choose, zoomed }, signal) {
    this.#timers = timers;
    this.#durations = new Plot(
      "Duration over the epochs",
      {
        tip: (points) => this.#pointTip(points),
        click: (points) => {
          const [point] = this.#pointsAt(points);
          if (point) choose(point);
        },
        zoom: (range) => {
          remember({ epochs: range?.join() });
          zoomed();
        },
      },
      signal,
    );
    this.#histogram = new Plot(
      "Histogram of calls",
      { tip: ([{ pointIndex }]) => this.#binTip(pointIndex) },
      signal,
    );
    const legend = (/** @type {Node[]} */ ...parts) => h("div", { class: "legend" }, parts);
    const single = h("h3", {}, "Single calls");
    this.#pair = h(
      "div",
      { class: "pair" },
      h("div", {}, legend(this.#caption, this.#key), this.#durations.element),
      h("div", {}, legend(single, this.#histogramKey), this.#histogram.element),
    );
    this.element = card(this.#title, [this.#facts], this.#message, this.#pair);
  }

  /**
   * @param {string[]} path
   * @param {unknown} error
   */
  fail(path, error) {
    patch(this.#title, place(path));
    patch(this.#facts);
    patch(this.#message, problem(error));
    this.#pair.hidden = true;
  }

  /**
   * @param {Epochs} epochs
   * @param {EpochPoint | undefined} chosen
   */
  show(epochs, chosen) {
    const changed = epochs !== this.#epochs;
    const { path, epoch, points, bins, rank } = (this.#epochs = epochs);
    patch(this.#title, place(path));
    patch(this.#facts, factsOf(this.#timers.find(path)));
    patch(this.#message, points.length === 0 && note("None of its calls has ended."));
    this.#pair.hidden = points.length === 0;
    if (points.length === 0) return;

    const nested = pathKey(epoch) !== pathKey(path);
    patch(this.#caption, nested ? `Time in each ${epoch.at(-1)}` : "Duration of each call");
    const merged = points.some((point) => point.count > 1);
    const spread = merged ? "least to most" : "all ranks";
    patch(
      this.#key,
      [h("i", { class: "line" }), merged ? `mean of rank ${rank}` : `rank ${rank}`],
      hasSpread(epochs) && [h("i"), spread],
      numbering(epochs).apart.length > 0 && [h("i", { class: "ring" }), "before a restart"],
    );
    const calls = bins.reduce((sum, bin) => sum + bin.calls, 0);
    patch(this.#histogramKey, `${counted(calls, "call")} on rank ${rank}`);
    this.#durations.draw(() => durationFigure(epochs, chosen));
    this.#histogram.element.hidden = bins.length === 0;
    if (changed && bins.length > 0) this.#histogram.draw(() => histogramFigure(epochs));
  }

  /**
   * The line's point, and the one that it replaced.
   * @param {PlotPoint[]} hovered
   */
  #pointsAt(hovered) {
    if (!this.#epochs) return [];
    const { line, apart } = numbering(this.#epochs);
    const found = hovered
      .toSorted((a, b) => a.curveNumber - b.curveNumber)
      .map(({ curveNumber, pointIndex }) => (curveNumber < LINE_TRACES ? line : apart)[pointIndex]);
    return [...new Set(found)];
  }

  /**
   * @param {PlotPoint[]} hovered
   * @returns {import("./tooltip.js").Tip | null}
   */
  #pointTip(hovered) {
    const epochs = this.#epochs;
    const [point, before] = this.#pointsAt(hovered);
    if (!epochs || !point) return null;
    const spread = point.most > point.least;
    const slowest = point.stands_out ? `Slowest: rank ${point.slowest_rank}` : "Slowest";
    const mean = point.count > 1 ? ", mean" : "";
    return {
      title: numbering(epochs).label(point),
      rows: [
        [`Rank ${epochs.rank}${mean}`, seconds(point.seconds)],
        point.calls !== 1 && [`Calls${mean}`, plain(point.calls, 9)],
        spread && ["Fastest", seconds(point.least)],
        spread && [slowest, seconds(point.most)],
        before?.step === point.step && ["Before the restart", seconds(before.seconds)],
        point.joules != null && [
          `Energy${spread ? " of all ranks" : ""}${mean}`,
          this.#timers.joules(point.joules, epochs.path),
        ],
      ],
      footer: `Click for ${point.count > 1 ? "the slowest one's" : "its"} timeline.`,
    };
  }

  /**
   * @param {number} index
   * @returns {import("./tooltip.js").Tip | null}
   */
  #binTip(index) {
    const bin = this.#epochs?.bins[index];
    if (!bin) return null;
    return {
      title: `${seconds(bin.from)} to ${seconds(bin.to)}`,
      rows: [["Calls", count(bin.calls)]],
    };
  }
}
