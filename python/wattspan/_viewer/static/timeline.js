// The timeline's canvas: zooming, panning and pointing, by mouse, touch and keyboard.

import { fill, h, patch } from "./elements.js";
import { count, counted, seconds, watts } from "./format.js";
import {
  MERGED,
  OPEN,
  ROW_HEIGHT,
  gutterFor,
  layOut,
  paint,
  scaleFor,
  trackName,
} from "./lanes.js";
import { onThemeChange } from "./theme.js";
import { hideTip, showTip } from "./tooltip.js";
import { problem } from "./widgets.js";

/** @import { Band, Row } from "./lanes.js" */
/** @import { Timers } from "./timers.js" */
/** @import { Tip } from "./tooltip.js" */
/** @import { Block, Lane, Source, Stretch, Timeline } from "./types.js" */
/** @typedef {{row: Row, block: Block}} Mark */

const SHORTEST_VIEW = 200e-9;
const ZOOM_STEP = 2;

/**
 * With a little on either side.
 * @param {Stretch} stretch
 */
export function padded({ start, end }) {
  const margin = Math.max((end - start) / 100, SHORTEST_VIEW);
  return { start: start - margin, end: end + margin };
}

export class TimelineCanvas {
  canvas = h("canvas", {
    class: "timeline",
    tabindex: 0,
    role: "application",
    "aria-label": "Timeline",
  });
  trouble = h("div", { class: "stack" });
  view = { start: 0, end: 1 };
  /** The time at which the axis reads 0. */
  origin = 0;
  /** The first lane's place among the ranks. */
  first = 0;
  /** The end of the run. */
  end = 1;
  withPower = false;
  /** @type {number | null} the rank whose lane stands out */
  chosenRank = null;
  /** @type {Timeline | null} */
  timeline = null;
  /** @type {Band[]} */
  #bands = [];
  /** @type {Map<number, number>} */
  #heights = new Map();
  /** @type {Mark | null} */
  #marked = null;
  /** @type {number | null} the time that a drag holds on to */
  #held = null;
  #loading = false;
  #stale = false;
  #frame = 0;
  #source;
  #timers;
  #events;

  /**
   * @param {Source} source
   * @param {Timers} timers
   * @param {{moved: () => void, loaded: () => void, reset: () => void}} events
   * @param {AbortSignal} signal
   */
  constructor(source, timers, events, signal) {
    this.#source = source;
    this.#timers = timers;
    this.#events = events;
    const { canvas } = this;
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#onKey(event));
    canvas.addEventListener("pointermove", (event) => this.#onMove(event));
    canvas.addEventListener("pointerdown", (event) => {
      this.#onMove(event);
      this.#held = this.#timeAt(event.offsetX);
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("lostpointercapture", () => (this.#held = null));
    canvas.addEventListener("dblclick", (event) => this.#zoomTo(this.#markAt(event)));
    canvas.addEventListener("mouseleave", () => this.#point(null));
    canvas.addEventListener("blur", () => this.#point(null));
    onThemeChange(() => this.#paint(), signal);
    let width = 0;
    const widths = new ResizeObserver(() => {
      if (width && width !== canvas.clientWidth && this.timeline) this.#load();
      width = canvas.clientWidth;
    });
    widths.observe(canvas);
    signal.addEventListener("abort", () => widths.disconnect());
  }

  /** @param {Stretch} view */
  show(view) {
    if (view.start !== this.view.start || view.end !== this.view.end) this.#heights.clear();
    this.view = view;
    this.#load();
  }

  /**
   * @param {number} factor above 1 to zoom in
   * @param {number} [around] the time that stays in its place
   */
  zoom(factor, around = (this.view.start + this.view.end) / 2) {
    const { start, end } = this.view;
    const length = Math.min(Math.max((end - start) / factor, SHORTEST_VIEW), 1.1 * this.end);
    const from = around - ((around - start) * length) / (end - start);
    this.#move({ start: from, end: from + length });
  }

  /** @param {number} time */
  #pan(time) {
    const { start, end } = this.view;
    const middle = (start + end) / 2;
    const shift = Math.min(Math.max(middle + time, 0), this.end) - middle;
    this.#move({ start: start + shift, end: end + shift });
  }

  /** @param {Stretch} view what is at hand is drawn in the next frame, and then replaced */
  #move(view) {
    this.view = view;
    this.#marked = null;
    hideTip();
    this.#load();
    this.#paintSoon();
    this.#events.moved();
  }

  /** One request at a time; the view as it is by then is asked for next. */
  async #load() {
    this.#stale = true;
    if (this.#loading) return;
    this.#loading = true;
    this.canvas.setAttribute("aria-busy", "true");
    while (this.#stale) {
      this.#stale = false;
      const width = this.canvas.clientWidth;
      try {
        const pixels = Math.max(width - gutterFor(width), 100);
        this.#take(await this.#source.timeline(this.view, pixels, this.first));
        fill(this.trouble);
      } catch (error) {
        this.#take(null);
        patch(this.trouble, problem(error));
      }
    }
    this.#loading = false;
    this.canvas.setAttribute("aria-busy", "false");
  }

  /** @param {Timeline | null} timeline */
  #take(timeline) {
    const before = this.#marked && { top: this.#marked.row.top, ...this.#stretchOf(this.#marked) };
    this.timeline = timeline;
    this.#bands = timeline ? layOut(timeline, this.#heights, this.withPower) : [];
    const row = this.#rows().find(({ top }) => top === before?.top);
    this.#marked = before && this.#nearest(row, (before.start + before.end) / 2);
    if (!timeline) this.canvas.style.height = "0";
    this.#paint();
    this.#events.loaded();
  }

  /** A drag or a wheel may send several events in a frame. */
  #paintSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { timeline, view, origin, chosenRank } = this;
    const scene = { view, origin, bands: this.#bands, timers: this.#timers, marked: this.#marked };
    if (timeline) paint(this.canvas, { timeline, chosenRank, ...scene });
  }

  #rows = () => this.#bands.flatMap((band) => band.rows);

  /** @param {number} x */
  #timeAt(x) {
    const width = this.canvas.clientWidth;
    const part = (x - gutterFor(width)) / (width - gutterFor(width));
    return this.view.start + part * (this.view.end - this.view.start);
  }

  /** @param {{block: Block}} mark */
  #stretchOf({ block: [, , start, length] }) {
    const from = (this.timeline?.start ?? 0) + start * 1e-9;
    return { start: from, end: from + length * 1e-9 };
  }

  /**
   * @param {Row | undefined} row
   * @param {number} time
   * @param {number} [within] seconds
   * @returns {Mark | null}
   */
  #nearest(row, time, within = Infinity) {
    let best = null;
    for (const block of row?.blocks ?? []) {
      const { start, end } = this.#stretchOf({ block });
      const distance = Math.max(start - time, time - end);
      if (row && distance < within) [best, within] = [{ row, block }, distance];
    }
    return best;
  }

  /** @param {MouseEvent} event */
  #markAt({ offsetX: x, offsetY: y }) {
    if (x < gutterFor(this.canvas.clientWidth)) return null;
    const row = this.#rows().find(({ top }) => y >= top && y < top + ROW_HEIGHT);
    return this.#nearest(row, this.#timeAt(x), this.#timeAt(x + 2) - this.#timeAt(x));
  }

  /** @param {Mark | null} mark */
  #zoomTo(mark) {
    if (mark) this.#move(padded(this.#stretchOf(mark)));
  }

  /**
   * @param {Mark | null} mark
   * @param {number} x in the viewport
   * @param {number} y
   */
  #point(mark, x = 0, y = 0) {
    const changed = mark?.block !== this.#marked?.block;
    this.#marked = mark;
    if (changed) this.#paint();
    if (mark) showTip(x, y, this.#blockTip(mark));
    else hideTip();
  }

  /**
   * @param {Mark} mark
   * @returns {Tip}
   */
  #blockTip({ row, block }) {
    const timers = this.#timers;
    const pathOf = (/** @type {Block} */ [index]) => this.timeline?.paths[index] ?? [];
    const [, kind, start, length, duration, , step, joules, metadata] = block;
    const where = [`${row.lane.rank}`, row.lane.host, trackName(row.track)]
      .filter(Boolean)
      .join(" · ");
    if (kind === MERGED) {
      const parts = row.blocks.filter((other) => other[1] === MERGED && other[2] === start);
      const figures = (/** @type {Block} */ part) =>
        [
          counted(part[5], "call"),
          seconds(part[4] * 1e-9),
          part[7] != null && timers.joules(part[7], pathOf(part)),
        ]
          .filter(Boolean)
          .join(" · ");
      /** @type {[string, string][]} */
      const rows = parts.slice(0, 12).map((part) => [pathOf(part).at(-1) ?? "", figures(part)]);
      const footer = timers.footnote(parts.map((part) => timers.find(pathOf(part))));
      return {
        title: `Short calls, merged over ${seconds(length * 1e-9)}`,
        rows: [...rows, ["Rank", where]],
        footer,
      };
    }
    return {
      title: pathOf(block).at(-1),
      rows: [
        [kind === OPEN ? "Open for" : "Duration", seconds(duration * 1e-9)],
        joules != null && ["Energy", timers.joules(joules, pathOf(block))],
        ["Start", `${seconds(this.#stretchOf({ block }).start)} into the run`],
        kind !== OPEN && ["Step", count(step)],
        ["Rank", where],
        !!metadata && ["Metadata", h("code", {}, metadata)],
      ],
      footer: timers.footnote([timers.find(pathOf(block))]),
    };
  }

  /**
   * @param {Lane} lane
   * @param {PointerEvent} event
   */
  #showPower(lane, event) {
    const { start, end } = this.timeline ?? this.view;
    const time = this.#timeAt(event.offsetX);
    const value = lane.watts[Math.floor(((time - start) / (end - start)) * lane.watts.length)];
    const power = value == null ? "no reading" : this.#timers.marked(watts(value));
    showTip(event.clientX, event.clientY, {
      title: `Rank ${lane.rank}`,
      rows: [
        ["Power", power],
        ["Time", `${seconds(time)} into the run`],
      ],
    });
  }

  /** @param {PointerEvent} event */
  #onMove(event) {
    if (this.#held != null) return this.#pan(this.#held - this.#timeAt(event.offsetX));
    this.#point(this.#markAt(event), event.clientX, event.clientY);
    const band = this.#bands.find(
      ({ powerTop, bottom }) => event.offsetY >= powerTop && event.offsetY < bottom,
    );
    if (band && this.withPower && event.offsetX >= gutterFor(this.canvas.clientWidth))
      this.#showPower(band.lane, event);
  }

  /** @param {WheelEvent} event a plain wheel scrolls the page, until the timeline is clicked */
  #onWheel(event) {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!sideways && !event.ctrlKey && !event.metaKey && document.activeElement !== this.canvas)
      return;
    event.preventDefault();
    const pixels = event.deltaMode === event.DOM_DELTA_PIXEL ? 1 : 30;
    if (sideways) this.#pan(this.#timeAt(event.deltaX * pixels) - this.#timeAt(0));
    else this.zoom(2 ** ((-event.deltaY * pixels) / 200), this.#timeAt(event.offsetX));
  }

  /**
   * Moves the mark by rows or by spans, and says what it is on.
   * @param {number} down
   * @param {number} along
   */
  #step(down, along) {
    const rows = this.#rows();
    const from = this.#marked;
    const here = from ? this.#stretchOf(from) : this.view;
    const middle = (Math.max(here.start, this.view.start) + Math.min(here.end, this.view.end)) / 2;
    let mark = this.#nearest(rows[from ? rows.indexOf(from.row) + down : 0], middle) ?? from;
    if (from && along) {
      const later = (/** @type {Block} */ block) => along * (block[2] - from.block[2]) > 0;
      const block = from.row.blocks[along > 0 ? "find" : "findLast"](later);
      mark = block ? { row: from.row, block } : from;
    }
    if (!mark || !this.timeline) return;
    const box = this.canvas.getBoundingClientRect();
    const x = scaleFor(this.timeline, this.view, box.width)(mark.block[2]);
    const left = Math.min(Math.max(x, gutterFor(box.width)), box.width);
    this.#point(mark, box.left + left, box.top + mark.row.top + ROW_HEIGHT / 2);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const stride = (this.view.end - this.view.start) / 5;
    const sideways = (/** @type {number} */ direction) =>
      this.#marked ? this.#step(0, direction) : this.#pan(direction * stride);
    /** @type {Record<string, () => void>} */
    const actions = {
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      0: this.#events.reset,
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      ArrowUp: () => this.#step(-1, 0),
      ArrowDown: () => this.#step(1, 0),
      Enter: () => this.#zoomTo(this.#marked),
      Escape: () => this.#point(null),
    };
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }
}
