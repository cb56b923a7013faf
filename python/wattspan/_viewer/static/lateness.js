// The picture of ranks against time, coloured by how late each is.

import { focusOn, h, patch } from "./elements.js";
import { count, percent, seconds } from "./format.js";
import { hideTip, showTip } from "./tooltip.js";
import { card } from "./widgets.js";

/** @import { Lateness, Stretch } from "./types.js" */
/** @typedef {(place: Stretch & {rank: number}) => void} Look */

/** Differences under this are jitter, and get no colour. */
const NOTICED = 0.03;
/** The deepest colour is the latest rank's, within these, so that a spike does not wash out the rest. */
const [LEAST_SCALE, MOST_SCALE] = [0.25, 1];
const HEIGHT = 224;
const TALLEST_ROW = 16;
const MOST_LABELS = 8;

export class LatenessCard {
  #key = h("span", { class: "key" });
  #picture = h("div", { class: "lateness", onpointerleave: hideTip, onfocusout: hideTip });
  element = card("How late each rank is", [this.#key], this.#picture);
  /** @type {Lateness | null} */
  #lateness = null;
  #look;

  /** @param {Look} look */
  constructor(look) {
    this.#look = look;
  }

  /** @param {Lateness | null} lateness */
  show(lateness) {
    this.#lateness = lateness;
    this.element.hidden = !lateness;
    if (!lateness) return;
    const { rows, end } = lateness;
    const worst = rows.map(({ late }) => Math.max(0, ...late.map(Number)));
    const scale = Math.min(Math.max(LEAST_SCALE, ...worst), MOST_SCALE);
    const height = Math.min(TALLEST_ROW, Math.ceil(HEIGHT / rows.length));
    const stride = Math.ceil(rows.length / Math.max(MOST_LABELS, (rows.length * height) / 40));
    const entry = worst.indexOf(Math.max(...worst));
    const lines = rows.flatMap((row, index) => [
      h("span", { class: "label" }, (height > 13 || index % stride === 0) && `Rank ${row.first}`),
      this.#row(index, scale, index === entry),
    ]);
    const times = [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", {}, seconds(part * end)));
    this.#picture.style.setProperty("--row", `${height}px`);
    patch(this.#picture, lines, h("span"), h("div", { class: "times" }, times));
    patch(
      this.#key,
      "on time",
      h("i", { class: "ramp" }),
      `${percent(scale)} more work than usual`,
    );
  }

  /**
   * One gradient with a flat stop for each stretch: thousands of elements would be slow.
   * @param {number} index
   * @param {number} scale
   * @param {boolean} isEntry whether the Tab key stops here
   */
  #row(index, scale, isEntry) {
    const { first, last, late } = this.#lateness?.rows[index] ?? {
      late: /** @type {number[]} */ ([]),
    };
    const stops = late.map((value, at) => {
      const depth = Math.round(
        100 * Math.sqrt(Math.min(Math.max(0, (value ?? 0) - NOTICED) / scale, 1)),
      );
      const ink = `color-mix(in srgb, var(--bad) ${depth}%, var(--sunken))`;
      return `${value == null ? "transparent" : ink} 0 ${(100 * (at + 1)) / late.length}%`;
    });
    const latest = late.indexOf(Math.max(...late.map((value) => value ?? -Infinity)));
    /** @param {MouseEvent} event a key's click has no place */
    const stretchAt = ({ currentTarget, offsetX, type, detail }) => {
      const width = /** @type {HTMLElement} */ (currentTarget).clientWidth;
      const at = Math.min(Math.floor((late.length * offsetX) / width), late.length - 1);
      return type === "click" && detail === 0 ? latest : Math.max(at, 0);
    };
    return h("button", {
      style: `--stretches:linear-gradient(to right,${stops})`,
      tabindex: isEntry ? 0 : -1,
      "aria-label": first === last ? `Rank ${first}` : `Ranks ${first} to ${last}`,
      "data-key": index,
      onpointermove: (event) => this.#tip(index, stretchAt(event), event.clientX, event.clientY),
      onfocus: ({ target }) => {
        const box = target.getBoundingClientRect();
        const x = box.left + (box.width * (latest + 0.5)) / late.length;
        if (target.matches(":focus-visible")) this.#tip(index, latest, x, box.bottom);
      },
      onclick: (event) => {
        const cell = this.#cell(index, stretchAt(event));
        if (cell) this.#look(cell);
      },
      onkeydown: (event) => {
        const down = { ArrowUp: -1, ArrowDown: 1 }[/** @type {string} */ (event.key)];
        if (!down) return;
        event.preventDefault();
        focusOn(this.#picture, String(index + down));
      },
    });
  }

  /**
   * @param {number} index
   * @param {number} at
   */
  #cell(index, at) {
    const row = this.#lateness?.rows[index];
    const late = row?.late[at];
    if (!row || late == null) return null;
    const length = (this.#lateness?.end ?? 0) / row.late.length;
    return { row, late, rank: row.latest[at], start: at * length, end: (at + 1) * length };
  }

  /**
   * @param {number} index
   * @param {number} at
   * @param {number} x
   * @param {number} y
   */
  #tip(index, at, x, y) {
    const cell = this.#cell(index, at);
    if (!cell) return hideTip();
    const { row, late, rank, start, end } = cell;
    const several = row.first !== row.last;
    const group = `${count(row.first)} to ${count(row.last)}`;
    showTip(x, y, {
      title: late < NOTICED && several ? `Ranks ${group}` : `Rank ${rank}`,
      rows: [
        ["Work", late < NOTICED ? "as usual" : `${percent(late)} more than the median rank's`],
        ["When", `${seconds(start)} to ${seconds(end)}`],
        late >= NOTICED && several && ["Latest of ranks", group],
      ],
      footer: "Waits for other ranks are left out. Click for its timeline.",
    });
  }
}
