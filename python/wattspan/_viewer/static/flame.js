// The flame graph: each timer as wide as its part of the run's seconds, or of its joules.

import { h, patch } from "./elements.js";
import { count, percent, place, seconds } from "./format.js";
import { pathKey } from "./timers.js";
import { hideTip, showTip } from "./tooltip.js";

/** @import { Timers } from "./timers.js" */
/** @import { Report, Timer } from "./types.js" */
/** @typedef {{row: number, left: number, width: number}} Box fractions of the whole width */

const NARROWEST = 0.001;

/**
 * @param {Box} box
 * @param {string} name
 * @param {string} figure
 * @param {import("./elements.js").Attributes} attributes
 */
function bar({ row, left, width }, name, figure, { style = "", ...attributes }) {
  const position = `--row:${row};left:${100 * left}%;width:${100 * width}%;${style}`;
  const label = h("span", { class: "label" }, h("span", {}, name), " ", h("span", {}, figure));
  return h("button", { style: position, tabindex: -1, ...attributes }, label);
}

/**
 * The seconds that a bar's width stands for. They are the timer's total, unless a call has not
 * ended or calls overlap.
 * @param {Timer} timer
 * @param {Report} report
 */
function busySeconds({ share, total }, report) {
  const busy = share * report.seconds;
  return Math.abs(busy - total) > 0.01 * busy ? busy : total;
}

export class Flame {
  element = h("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  #timers;
  #choose;

  /**
   * @param {Timers} timers
   * @param {(path: string[]) => void} choose
   */
  constructor(timers, choose) {
    this.#timers = timers;
    this.#choose = choose;
    this.element.addEventListener("pointerleave", hideTip);
  }

  /**
   * @param {Report} report
   * @param {string[]} chosen
   * @param {boolean} inJoules
   */
  show(report, chosen, inJoules) {
    const timers = this.#timers;
    const size = (/** @type {Timer} */ timer) =>
      inJoules ? (timer.joules ?? 0) / (report.joules || 1) : timer.share;
    const whole = inJoules ? timers.joules(report.joules) : seconds(report.seconds);
    const top = { row: 0, left: 0, width: 1 };
    const bars = [bar(top, "whole run", whole, { onpointermove: hideTip })];
    let rows = 1;

    /** @type {(path: string[], parent: Box, parentSize: number) => void} */
    const addChildren = (path, parent, parentSize) => {
      const children = timers.children(path);
      // Threads and GPU streams run side by side, so children may add up to more than their parent.
      const sum = children.reduce((total, child) => total + size(child), 0);
      const scale = parent.width / Math.max(parentSize, sum);
      let left = parent.left;
      for (const timer of children) {
        const box = { row: parent.row + 1, left, width: size(timer) * scale };
        if (!(box.width >= NARROWEST)) continue;
        const busy = busySeconds(timer, report);
        const figure = inJoules ? timers.joules(timer.joules, timer.path) : seconds(busy);
        bars.push(bar(box, timer.name, figure, this.#attributes(timer, busy, chosen)));
        rows = Math.max(rows, box.row + 1);
        left += box.width;
        addChildren(timer.path, box, size(timer));
      }
    };
    addChildren([], top, 1);
    this.element.style.setProperty("--rows", String(rows));
    patch(this.element, bars);
  }

  /**
   * @param {Timer} timer
   * @param {number} busy
   * @param {string[]} chosen
   */
  #attributes(timer, busy, chosen) {
    /** @param {PointerEvent} event */
    const onpointermove = (event) =>
      showTip(event.clientX, event.clientY, {
        title: place(timer.path),
        rows: [
          ["Total", seconds(timer.total)],
          busy !== timer.total && ["With a call open", seconds(busy)],
          ["Share of run", percent(timer.share)],
          ["Calls", count(timer.calls)],
          timer.joules != null && ["Energy", this.#timers.joules(timer.joules, timer.path)],
        ],
        footer: this.#timers.footnote([timer]),
      });
    return {
      style: `--fill:var(--${this.#timers.fill(timer.name)})`,
      "data-key": pathKey(timer.path),
      "aria-pressed": String(pathKey(timer.path) === pathKey(chosen)),
      onclick: () => this.#choose(timer.path),
      onpointermove,
    };
  }
}
