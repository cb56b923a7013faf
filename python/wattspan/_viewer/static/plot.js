// Plots, by plotly.js. It reads text as markup, so legends and tooltips are ours.

import { h } from "./elements.js";
import { axisUnit, show } from "./format.js";
import { colour, onThemeChange } from "./theme.js";
import { hideTip, showTip } from "./tooltip.js";
import { problem } from "./widgets.js";

/** @import * as Plotly from "plotly.js" */
/** @import { Kind } from "./format.js" */
/** @import { Tip } from "./tooltip.js" */
/** @typedef {{data: Partial<Plotly.PlotData>[], layout: Partial<Plotly.Layout>}} Figure */
/** @typedef {{curveNumber: number, pointIndex: number}} PlotPoint */
/**
 * @typedef {object} Listeners
 * @property {(points: PlotPoint[]) => Tip | null} tip
 * @property {(points: PlotPoint[]) => void} [click] also makes the first trace's points reachable
 *   by keyboard
 * @property {(range: [number, number] | null) => void} [zoom] null when the zoom is undone
 */

const DOUBLE_CLICK_MS = 500;
/** @type {Partial<Plotly.Config>} */
const CONFIG = {
  displayModeBar: false,
  showTips: false,
  doubleClick: "autosize",
  doubleClickDelay: DOUBLE_CLICK_MS,
};

/** @type {Promise<typeof Plotly> | undefined} */
let library;
let libraryAddress = async () => "/static/plotly.js";

/** @param {() => Promise<string>} address */
export function loadPlotsFrom(address) {
  libraryAddress = address;
}

/** Loaded at the first plot, and after a frame, as it takes longer than all the rest of a page. */
async function load() {
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const src = await libraryAddress();
  await new Promise((onload, reject) => {
    const onerror = () => {
      library = undefined; // the next plot tries again
      reject(new Error("The plotting library did not load."));
    };
    document.head.append(h("script", { src, onload, onerror }));
  });
  return /** @type {typeof Plotly} */ (Reflect.get(window, "Plotly"));
}

/** For a page that is about to plot, while it waits for its data. A failure shows in each plot. */
export function preloadPlots() {
  (library ??= load()).catch(() => {});
}

/**
 * @param {Partial<Plotly.LayoutAxis>} own
 * @param {string} [title]
 * @returns {Partial<Plotly.LayoutAxis>}
 */
export function axis(own, title) {
  return {
    automargin: true,
    zeroline: false,
    gridcolor: colour("grid"),
    linecolor: colour("border"),
    ticks: "outside",
    ticklen: 4,
    tickcolor: "rgba(0,0,0,0)",
    exponentformat: "none",
    separatethousands: true,
    nticks: 6,
    title: title ? { text: title, standoff: 6, font: { size: 11 } } : undefined,
    ...own,
  };
}

/**
 * Round values for a logarithmic axis, at most about `most` of them.
 * @param {number} least
 * @param {number} largest
 */
function logTicks(least, largest, most = 6) {
  const decades = Math.log10(largest / least);
  const steps = decades > most / 1.5 ? [1] : decades > most / 3 ? [1, 3] : [1, 2, 5];
  const stride = Math.ceil(decades / most) || 1;
  const ticks = [];
  for (let power = Math.floor(Math.log10(least)); 10 ** power <= largest * 10; power += stride)
    ticks.push(...steps.map((step) => step * 10 ** power));
  return ticks;
}

/**
 * An axis with a unit on its ticks. Pass the values through `scale`.
 * @param {Kind} kind
 * @param {(number | null)[]} values all that it must show
 * @param {boolean} [log]
 * @returns {{size: number, scale: (some: (number | null)[]) => (number | null)[], own: Partial<Plotly.LayoutAxis>}}
 */
export function quantityAxis(kind, values, log = false) {
  let [least, largest] = [Infinity, 0];
  for (const value of values) {
    largest = Math.max(largest, Math.abs(value ?? 0));
    if (value != null && value > 0) least = Math.min(least, value);
  }
  const { size, suffix } = axisUnit(kind, largest);
  /** @type {Partial<Plotly.LayoutAxis>} */
  const own = { type: log ? "log" : "linear", ticksuffix: suffix };
  // Plotly would give all ticks one exponent, as in 0.2e+5.
  if (largest / size >= 1e9 || (largest > 0 && largest / size < 1e-3)) own.tickformat = "~g";
  // Over less than this, plotly's own ticks are even and in full.
  if (log && largest / least > 5) {
    const ticks = logTicks(least, largest);
    own.ticksuffix = "";
    own.tickvals = ticks.map((tick) => tick / size);
    own.ticktext = ticks.map((tick) => show[kind](tick).replace(/\.0+ /, " "));
  }
  return { size, own, scale: (some) => some.map((value) => value && value / size) };
}

/**
 * @param {string} hex a colour of the theme
 * @param {number} opacity
 */
export function faded(hex, opacity) {
  const channels = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${channels},${opacity})`;
}

export class Plot {
  /** @type {(() => Figure) | null} */
  #figure = null;
  #listeners;
  #listening = false;
  /** The point that the arrow keys are on. */
  #cursor = -1;
  #clicking = 0;
  #signal;

  /**
   * @param {string} label for screen readers
   * @param {Listeners} listeners
   * @param {AbortSignal} signal
   */
  constructor(label, listeners, signal) {
    this.element = h("div", { class: "plot", role: "img", "aria-label": label });
    this.#listeners = listeners;
    this.#signal = signal;
    if (listeners.click) {
      this.element.tabIndex = 0;
      this.element.addEventListener("keydown", (event) => this.#onKey(event));
      this.element.addEventListener("blur", hideTip);
    }
    onThemeChange(() => this.#render(), signal);
  }

  /** @param {() => Figure} figure called again when the theme or the width changes */
  draw(figure) {
    this.#figure = figure;
    return this.#render();
  }

  async #render() {
    if (!this.#figure) return;
    const plotly = await (library ??= load()).catch((error) => {
      this.element.replaceChildren(problem(error));
    });
    if (plotly && !this.#listening) this.element.querySelector(".problem")?.remove();
    if (!plotly || this.#signal.aborted || !this.element.clientWidth) return;
    const { data, layout } = this.#figure();
    const plot = await plotly.react(
      this.element,
      data.map((trace) => ({ hoverinfo: "none", ...trace })),
      {
        width: this.element.clientWidth,
        height: this.element.clientHeight,
        margin: { l: 8, r: 10, t: 10, b: 8 },
        font: {
          family: getComputedStyle(this.element).fontFamily,
          size: 11,
          color: colour("muted"),
        },
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        showlegend: false,
        hovermode: "x",
        hoverdistance: -1,
        ...layout,
      },
      CONFIG,
    );
    if (!this.#listening) this.#listen(plot, plotly);
  }

  /** @param {number} curveNumber */
  #xs(curveNumber) {
    return /** @type {number[]} */ (this.#figure?.().data[curveNumber]?.x ?? []);
  }

  /** The x values at the left and right edges. */
  #range() {
    const plot = /** @type {Partial<Plotly.PlotlyHTMLElement>} */ (this.element);
    return /** @type {number[]} */ (plot.layout?.xaxis?.range ?? []);
  }

  /** @param {PlotPoint[]} points */
  #showTipAt(points) {
    const content = this.#listeners.tip(points);
    const box = this.element.querySelector(".nsewdrag")?.getBoundingClientRect();
    if (!content || !box) return;
    const [left, right] = this.#range();
    const x = this.#xs(points[0].curveNumber)[points[0].pointIndex];
    showTip(box.left + (box.width * (x - left)) / (right - left), box.top, content);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const [left, right] = this.#range();
    const inView = this.#xs(0).flatMap((x, index) => (x >= left && x <= right ? [index] : []));
    const at = inView.indexOf(this.#cursor);
    /** @type {Record<string, number | undefined>} */
    const targets = {
      ArrowLeft: inView.at(at < 0 ? -1 : Math.max(at - 1, 0)),
      ArrowRight: inView[Math.min(at + 1, inView.length - 1)],
      Home: inView[0],
      End: inView.at(-1),
      Enter: inView[at],
    };
    const pointIndex = targets[event.key];
    if (pointIndex == null || event.altKey) return;
    event.preventDefault();
    this.#cursor = pointIndex;
    this.#showTipAt([{ curveNumber: 0, pointIndex }]);
    if (event.key === "Enter") this.#listeners.click?.([{ curveNumber: 0, pointIndex }]);
  }

  /**
   * @param {Plotly.PlotlyHTMLElement} plot
   * @param {typeof Plotly} plotly
   */
  #listen(plot, plotly) {
    this.#listening = true;
    const { tip, click, zoom } = this.#listeners;
    plot.on("plotly_hover", ({ event, points }) => {
      const content = tip(points);
      if (content && event) showTip(event.clientX, event.clientY, content);
    });
    let [touched, doubled] = [false, false];
    plot.addEventListener("pointerdown", (event) => {
      [touched, doubled] = [event.pointerType === "touch", false];
      clearTimeout(this.#clicking);
    });
    plot.on("plotly_unhover", () => touched || hideTip());
    plot.on("plotly_click", ({ points }) => {
      // A finger cannot hover.
      if (touched) this.#showTipAt(points);
      // A double click undoes a zoom, and neither of its halves may choose a point.
      const wait = plot.layout.xaxis?.autorange ? 0 : DOUBLE_CLICK_MS;
      this.#clicking = setTimeout(() => doubled || click?.(points), wait);
    });
    plot.on("plotly_doubleclick", () => (doubled = true));
    plot.on("plotly_relayout", (change) => {
      const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (from != null && to != null) zoom?.([from, to]);
      else if (change["xaxis.autorange"]) zoom?.(null);
    });
    const widths = new ResizeObserver(() => {
      if (plot.clientWidth !== plot.layout.width) this.#render();
    });
    widths.observe(plot);
    this.#signal.addEventListener("abort", () => {
      clearTimeout(this.#clicking);
      widths.disconnect();
      plotly.purge(plot);
    });
  }
}
