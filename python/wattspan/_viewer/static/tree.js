// The tree of timers, as a table to walk with the arrow keys.

import { badge, fill, focusOn, h, muted, scroller, swatch } from "./dom.js";
import { count, percent, seconds } from "./format.js";
import { pathKey } from "./timers.js";

/** @import { Child } from "./dom.js" */
/** @import { Timers } from "./timers.js" */
/** @import { Figure, Report, Timer } from "./types.js" */

const HEADINGS = ["Calls", "Mean", "p95", "Total", "Self", "Share of run"];
const ENERGY_HEADINGS = ["Energy", "Self energy"];

/**
 * A figure with a bar beside it.
 * @param {Child} text
 * @param {number} fraction
 * @param {"time" | "energy"} ink
 */
function meter(text, fraction, ink) {
  const style = `--ink:var(--${ink});--part:${100 * fraction}%`;
  const parts = [h("span", { class: "track", style }), h("span", { class: `figure ${ink}` }, text)];
  return h("span", { class: "meter" }, parts);
}

/** @param {Child[]} values */
const numberCells = (values) => values.map((value) => h("td", { class: "number" }, value));

export class Tree {
  #table = h("table", { class: "tree", role: "treegrid", "aria-label": "Timers" });
  element = scroller(this.#table);
  /** @type {Set<string>} */
  #folded = new Set();
  #redraw = () => {};
  #timers;
  #choose;

  /**
   * @param {Timers} timers
   * @param {(path: string[]) => void} choose
   */
  constructor(timers, choose) {
    this.#timers = timers;
    this.#choose = choose;
  }

  /**
   * @param {Report} report
   * @param {string[]} chosen
   */
  show(report, chosen) {
    this.#redraw = () => this.show(report, chosen);
    for (let depth = 1; depth < chosen.length; depth++)
      this.#folded.delete(pathKey(chosen.slice(0, depth)));
    const visible = this.#visible([]);
    const rows = visible.map((timer, index) =>
      h(
        "tr",
        {
          tabindex: pathKey(timer.path) === pathKey(chosen) ? 0 : -1,
          "aria-selected": String(pathKey(timer.path) === pathKey(chosen)),
          "aria-level": timer.path.length,
          "aria-expanded": this.#hasChildren(timer) && String(!this.#isFolded(timer)),
          "data-focus": pathKey(timer.path),
          onclick: () => this.#choose(timer.path),
          onkeydown: (event) => this.#onKey(event, visible, index),
        },
        this.#cells(timer, report),
      ),
    );
    const titles = [...HEADINGS, ...(report.joules == null ? [] : ENERGY_HEADINGS)];
    const head = titles.map((text) => h("th", { class: "number" }, text));
    fill(
      this.#table,
      h("thead", {}, h("tr", {}, h("th", {}, "Timer"), head)),
      h("tbody", {}, rows, this.#untimedRow(report)),
    );
  }

  /** @param {Timer} timer */
  #isFolded = (timer) => this.#folded.has(pathKey(timer.path));

  /** @param {Timer} timer */
  #hasChildren = (timer) => this.#timers.children(timer.path).length > 0;

  /**
   * @param {string[]} path
   * @returns {Timer[]}
   */
  #visible(path) {
    return this.#timers
      .children(path)
      .flatMap((timer) => [timer, ...(this.#isFolded(timer) ? [] : this.#visible(timer.path))]);
  }

  /**
   * @param {Report} report
   * @param {Figure} whole
   * @param {Figure} self
   * @param {string[]} [path]
   */
  #energyCells({ joules: all }, whole, self, path) {
    if (all == null) return [];
    const figure = (/** @type {Figure} */ value) => {
      const [digits, mark] = this.#timers.joules(value, path).split(/(?=\*$)/);
      return h("span", {}, digits, mark && h("span", { class: "coarse" }, mark));
    };
    return numberCells([meter(figure(whole), (whole ?? 0) / (all || 1), "energy"), figure(self)]);
  }

  /**
   * @param {Timer} timer
   * @param {Report} report
   */
  #cells(timer, report) {
    const name = h(
      "span",
      { class: "name", style: `--depth:${timer.path.length - 1}` },
      h("span", { class: "twisty", onclick: () => this.#toggle(timer) }),
      swatch(`var(--${this.#timers.fill(timer.name)})`),
      h("span", { class: "clipped", title: timer.name }, timer.name),
      timer.clock === "gpu" && badge("GPU time"),
    );
    const times = [timer.mean, timer.p95, timer.total, timer.self].map(seconds);
    const share = meter(percent(timer.share), timer.share, "time");
    return [
      h("td", {}, name),
      ...numberCells([count(timer.calls), ...times, share]),
      ...this.#energyCells(report, timer.joules, timer.self_joules, timer.path),
    ];
  }

  /** @param {Report} report */
  #untimedRow(report) {
    const { seconds: time, joules } = report.untimed;
    const parts = [h("span", { class: "twisty" }), swatch("var(--border)"), muted("untimed")];
    const share = time / (report.seconds || 1);
    return h(
      "tr",
      {},
      h("td", {}, h("span", { class: "name" }, parts)),
      numberCells(["", "", "", seconds(time), seconds(time), meter(percent(share), share, "time")]),
      this.#energyCells(report, joules, joules),
    );
  }

  /** @param {Timer} timer that is then chosen, so that the choice is never hidden */
  #toggle(timer) {
    if (!this.#folded.delete(pathKey(timer.path))) this.#folded.add(pathKey(timer.path));
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Timer[]} visible
   * @param {number} index
   */
  #onKey(event, visible, index) {
    const timer = visible[index];
    const open = this.#hasChildren(timer) && !this.#isFolded(timer);
    /** @type {Record<string, Timer | undefined>} */
    const targets = {
      ArrowUp: visible[index - 1],
      ArrowDown: visible[index + 1],
      ArrowLeft: open ? timer : this.#timers.find(timer.path.slice(0, -1)),
      ArrowRight: open ? visible[index + 1] : timer,
      Home: visible[0],
      End: visible.at(-1),
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    const target = targets[event.key];
    if (target === timer && event.key.startsWith("Arrow")) {
      this.#toggle(timer);
      this.#redraw();
    } else if (target) {
      this.#choose(target.path);
      focusOn(this.#table, pathKey(target.path));
    }
  }
}
