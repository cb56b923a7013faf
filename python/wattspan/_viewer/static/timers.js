// What the parts of the Timing tab share: the timers by path, their colours and the marks on joules.

import { ESTIMATED, joules } from "./format.js";
import { fillName } from "./theme.js";

/** @import { Figure, Report, Timer } from "./types.js" */

/** @param {string[]} path names hold no control characters */
export const pathKey = (path) => path.join("\n");

export class Timers {
  /** @type {Map<string, number>} */
  #colours = new Map();
  /** @type {Map<string, Timer>} */
  #byPath = new Map();
  /** @type {Map<string, Timer[]>} */
  #children = new Map();
  estimated = false;

  /** @param {Report} report a name keeps its colour from one report to the next */
  update({ timers, estimated }) {
    this.#byPath = new Map(timers.map((timer) => [pathKey(timer.path), timer]));
    this.#children = new Map([["", []]]);
    for (const timer of timers) {
      this.#children.set(pathKey(timer.path), []);
      this.#children.get(pathKey(timer.path.slice(0, -1)))?.push(timer);
      this.fill(timer.name);
    }
    this.estimated = estimated;
  }

  /** @param {string[]} path */
  find(path) {
    return this.#byPath.get(pathKey(path));
  }

  /** @param {string[]} path empty for the top level */
  children(path) {
    return this.#children.get(pathKey(path)) ?? [];
  }

  /**
   * The theme's name for a timer's colour.
   * @param {string} name
   */
  fill(name) {
    if (!this.#colours.has(name)) this.#colours.set(name, this.#colours.size);
    return fillName(this.#colours.get(name) ?? 0);
  }

  /** @param {string} figure that follows from the run's energy */
  marked(figure) {
    return this.estimated ? `~${figure}` : figure;
  }

  /**
   * With the terminal's marks: ~ if estimated, * if coarse.
   * @param {Figure} value
   * @param {string[]} path of the timer that they belong to
   */
  joules(value, path = []) {
    if (value == null) return joules(value);
    return this.marked(joules(value)) + (this.find(path)?.coarse ? "*" : "");
  }

  /**
   * What the marks mean, for those that these timers have.
   * @param {(Timer | undefined)[]} timers
   */
  footnote(timers) {
    const coarse = timers.some((timer) => timer?.coarse && timer.joules != null);
    return [
      coarse && "* coarse: too short for the sensor, so mostly a share by time.",
      this.estimated && ESTIMATED,
    ]
      .filter(Boolean)
      .join(" ");
  }
}
