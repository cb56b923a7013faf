// Paints a timeline: an axis, and for each rank its rows of spans above its power.

import { axisUnit, watts } from "./format.js";
import { faded } from "./plot.js";
import { colour } from "./theme.js";

/** @import { Timers } from "./timers.js" */
/** @import { Block, Lane, Stretch, Timeline, Track } from "./types.js" */
/** @typedef {{top: number, lane: Lane, track: Track, blocks: Block[]}} Row */
/** @typedef {{top: number, powerTop: number, bottom: number, lane: Lane, rows: Row[]}} Band */

export const MERGED = 1;
export const OPEN = 2;
export const ROW_HEIGHT = 19;
const AXIS_HEIGHT = 22;
const POWER_HEIGHT = 30;
const PADDING = 7;
const NARROWEST_LABEL = 34;
// In pixels, as in src/analysis/views/timeline.c. A saved report holds finer detail than this.
const NARROWEST_SPAN = 2;
const MERGED_STRETCH = 8;
const POWER_CELL = 3;

/** @param {Track} track */
export function trackName({ kind, id, job }) {
  return [job, kind !== "main" && (kind === "GPU" ? kind : `${kind} ${id}`)]
    .filter(Boolean)
    .join(" ");
}

/**
 * Where each lane and row lies. `heights` remembers each rank's most rows, so that a zoom does not
 * move what is under the pointer.
 * @param {Timeline} timeline
 * @param {Map<number, number>} heights
 * @param {boolean} withPower
 * @returns {Band[]}
 */
export function layOut({ lanes }, heights, withPower) {
  let bottom = AXIS_HEIGHT;
  return lanes.map((lane) => {
    const top = bottom + PADDING;
    const rows = lane.tracks
      .toSorted((a, b) => Number(!!trackName(a)) - Number(!!trackName(b)) || a.id - b.id)
      .flatMap((track) => track.rows.map((blocks) => ({ lane, track, blocks })))
      .map((row, index) => ({ ...row, top: top + index * ROW_HEIGHT }));
    const height = Math.max(rows.length, heights.get(lane.rank) ?? 1);
    heights.set(lane.rank, height);
    const powerTop = top + height * ROW_HEIGHT + 2;
    bottom = powerTop + (withPower ? POWER_HEIGHT : PADDING - 3);
    return { top, powerTop, bottom, lane, rows };
  });
}

/** @param {number} width of the canvas */
export const gutterFor = (width) => (width < 560 ? 56 : 84);

/**
 * From a timeline's nanoseconds to pixels.
 * @param {Timeline} timeline
 * @param {Stretch} view
 * @param {number} width
 */
export function scaleFor(timeline, view, width) {
  const perSecond = (width - gutterFor(width)) / (view.end - view.start);
  const origin = gutterFor(width) + (timeline.start - view.start) * perSecond;
  return (/** @type {number} */ nanoseconds) => origin + nanoseconds * 1e-9 * perSecond;
}

/**
 * Round times in the view, counted from `origin`.
 * @param {Stretch} view
 * @param {number} origin
 * @param {number} most
 */
function ticks(view, origin, most) {
  const [from, to] = [view.start - origin, view.end - origin];
  const { size, suffix } = axisUnit("seconds", Math.max(-from, to));
  const least = (to - from) / size / most;
  const power = Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** power).find((s) => s >= least) ?? least;
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const first = Math.ceil(from / size / step);
  return Array.from({ length: Math.floor(to / size / step) - first + 1 }, (_, i) => {
    const value = (first + i) * step;
    return { time: origin + value * size, text: value.toFixed(decimals) + suffix };
  });
}

/**
 * @typedef {object} Scene
 * @property {Timeline} timeline
 * @property {Band[]} bands
 * @property {Stretch} view
 * @property {number} origin the time at which the axis reads 0
 * @property {number | null} chosenRank
 * @property {Timers} timers
 * @property {{row: Row, block: Block} | null} marked
 */

/** @param {Block} block */
const endOf = ([, , start, length]) => start + length;

class Painter {
  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} width
   * @param {Scene} scene
   */
  constructor(pen, width, scene) {
    const { timeline, view, timers, bands } = scene;
    this.pen = pen;
    this.width = width;
    this.scene = scene;
    this.height = bands.at(-1)?.bottom ?? 0;
    this.gutter = gutterFor(width);
    this.x = scaleFor(timeline, view, width);
    this.names = timeline.paths.map((path) => path.at(-1) ?? "");
    this.fills = this.names.map((name) => colour(timers.fill(name)));
    this.labelColour = colour("on-fill");
    this.energyColour = colour("energy");
    this.fill = "";
    this.ratio = devicePixelRatio;
    this.font = getComputedStyle(pen.canvas).fontFamily;
    this.powers = new Map(bands.map(({ lane }) => [lane, this.powerInView(lane)]));
    this.mostWatts = Math.max(0, ...[...this.powers.values()].flat().map((c) => c.watts ?? 0));
  }

  /**
   * The lane's power cells that are in view, joined where they are too narrow to see.
   * @param {Lane} lane
   */
  powerInView({ watts: all }) {
    const { start, end } = this.scene.timeline;
    const [origin, width] = [this.x(0), (this.x((end - start) * 1e9) - this.x(0)) / all.length];
    const joined = Math.max(1, Math.round(POWER_CELL / width));
    const cells = [];
    const last = Math.min((this.width - origin) / width, all.length);
    for (let i = Math.max(0, Math.floor((this.gutter - origin) / width)); i < last; i += joined) {
      const known = all.slice(i, i + joined).filter((value) => value != null);
      cells.push({
        left: origin + i * width,
        right: origin + Math.min(i + joined, all.length) * width,
        watts: known.length ? known.reduce((sum, value) => sum + value) / known.length : null,
      });
    }
    return cells;
  }

  /** @param {string} fill the canvas would parse it again each time */
  use(fill) {
    if (fill !== this.fill) this.pen.fillStyle = this.fill = fill;
  }

  /**
   * @param {string} text cut to `room` pixels
   * @param {number} x
   * @param {number} y
   * @param {number} room
   */
  label(text, x, y, room) {
    const width = this.pen.measureText(text).width;
    const fits = Math.floor((text.length * room) / width) - 2;
    if (width <= room) this.pen.fillText(text, x, y);
    else if (fits >= 3) this.pen.fillText(`${text.slice(0, fits)}…`, x, y);
  }

  axis() {
    const { pen, width, gutter } = this;
    const { view, origin } = this.scene;
    const [grid, ink] = [colour("grid"), colour("muted")];
    for (const { time, text } of ticks(view, origin, Math.max(3, (width - gutter) / 110))) {
      const x = Math.round(
        gutter + ((time - view.start) / (view.end - view.start)) * (width - gutter),
      );
      const half = pen.measureText(text).width / 2;
      this.use(grid);
      pen.fillRect(x, AXIS_HEIGHT - 4, 1, this.height);
      this.use(ink);
      pen.fillText(text, Math.min(x - half, width - 2 * half), 8);
    }
  }

  /** @param {Band} band */
  heading({ top, powerTop, bottom, lane, rows }) {
    const { pen, gutter } = this;
    this.use(faded(colour("time"), 0.09));
    if (lane.rank === this.scene.chosenRank)
      pen.fillRect(0, top - PADDING, this.width, bottom - top + PADDING);
    this.use(colour("border"));
    pen.fillRect(0, top - PADDING, this.width, 1);
    this.use(colour("text"));
    pen.font = `600 12px ${this.font}`;
    this.label(`Rank ${lane.rank}`, 0, top + ROW_HEIGHT / 2, gutter);
    pen.font = `11px ${this.font}`;
    this.use(colour("muted"));
    rows.forEach((row, index) => {
      const isNew = row.track !== rows[index - 1]?.track;
      const text = isNew ? trackName(row.track) : index === 1 ? lane.host : "";
      if (index > 0) this.label(text, 0, row.top + ROW_HEIGHT / 2, gutter - 6);
    });
    if (lane.watts.some((value) => value != null)) {
      const highest = this.scene.timers.marked(watts(this.mostWatts));
      pen.font = `10px ${this.font}`;
      pen.textAlign = "right";
      pen.fillText(highest, gutter - 6, powerTop + 5, gutter - 6);
      pen.fillText("0 W", gutter - 6, bottom - 6);
      pen.textAlign = "left";
    }
  }

  /**
   * On whole pixels of the screen: those are filled many times faster, and leave no seams.
   * @param {string} fill
   * @param {number} left
   * @param {number} top
   * @param {number} right
   * @param {number} bottom
   */
  box(fill, left, top, right, bottom) {
    const { ratio } = this;
    const [x, y] = [Math.round(left * ratio), Math.round(top * ratio)];
    const width = Math.max(Math.round(right * ratio) - x, 1);
    const height = Math.round(bottom * ratio) - y;
    if (height <= 0) return;
    this.use(fill);
    this.pen.fillRect(x / ratio, y / ratio, width / ratio, height / ratio);
  }

  /**
   * Timers that are merged in one stretch are stacked, each as high as its part of the time.
   * @param {Row} row
   * @param {Block[]} blocks
   */
  stack({ top }, blocks) {
    const [start, length] = [blocks[0][2], endOf(blocks[blocks.length - 1]) - blocks[0][2]];
    const [left, right] = [this.x(start), this.x(start + length)];
    /** @type {Map<number, number>} */
    const durations = new Map();
    for (const [path, , , , duration] of blocks)
      durations.set(path, (durations.get(path) ?? 0) + duration);
    const busy = blocks.reduce((sum, block) => sum + block[4], 0);
    // However little time they take, they show.
    const whole = Math.max(((ROW_HEIGHT - 1) * busy) / Math.max(length, busy, 1), 1);
    let bottom = top + ROW_HEIGHT - 1;
    for (const [path, duration] of [...durations].sort(([a], [b]) => a - b)) {
      const height = busy ? (whole * duration) / busy : whole / durations.size;
      this.box(this.fills[path], left, bottom - height, right, bottom);
      bottom -= height;
    }
  }

  /**
   * @param {Row} row
   * @param {Block} block
   */
  span({ top }, [path, kind, start, length]) {
    const { pen } = this;
    const left = Math.max(this.x(start), this.gutter - 4);
    const width = Math.min(this.x(start + length), this.width + 4) - left;
    const fill = kind === OPEN ? faded(this.fills[path], 0.55) : this.fills[path];
    if (width < NARROWEST_LABEL) {
      this.box(fill, left, top, left + width - (width > 4 ? 1 : 0), top + ROW_HEIGHT - 1);
      return;
    }
    this.use(fill);
    pen.beginPath();
    pen.roundRect(left, top, width - 1, ROW_HEIGHT - 1, 2.5);
    pen.fill();
    const from = Math.max(left, this.gutter) + 5;
    this.use(this.labelColour);
    const text = this.names[path] + (kind === OPEN ? " (open)" : "");
    this.label(text, from, top + ROW_HEIGHT / 2, left + width - from - 4);
  }

  /** @param {Row} row */
  row(row) {
    const { blocks } = row;
    const perPixel = 1e9 / (this.x(1e9) - this.x(0));
    const mergeable = (/** @type {Block} */ [, kind, , length]) =>
      kind === MERGED || (kind !== OPEN && length < NARROWEST_SPAN * perPixel);
    for (let i = 0, next = 1; i < blocks.length; i = next++) {
      const [, kind, start, length] = blocks[i];
      if (this.x(start + length) < this.gutter || this.x(start) > this.width) continue;
      const reach = start + Math.max(length, MERGED_STRETCH * perPixel);
      if (mergeable(blocks[i]))
        while (next < blocks.length && mergeable(blocks[next]) && endOf(blocks[next]) <= reach)
          next++;
      if (kind === MERGED || next > i + 1) this.stack(row, blocks.slice(i, next));
      else this.span(row, blocks[i]);
    }
  }

  /**
   * In boxes, one for each level stretch: a path of as many steps takes longer than all the spans.
   * @param {Band} band
   */
  power({ lane, powerTop, bottom }) {
    const cells = this.powers.get(lane) ?? [];
    const perWatt = (bottom - powerTop - 2) / this.mostWatts;
    const levels = cells.map(({ watts: value }) =>
      value == null ? null : Math.round((bottom - value * perWatt) * this.ratio) / this.ratio,
    );
    const [line, area] = [this.energyColour, faded(this.energyColour, 0.14)];
    for (let i = 0, next = 1; i < levels.length; i = next++) {
      const y = levels[i];
      if (y == null) continue;
      while (levels[next] === y) next++;
      const [left, right, before] = [cells[i].left, cells[next - 1].right, levels[i - 1] ?? y];
      this.box(area, left, y, right, bottom);
      this.box(line, left, y - 1, right, y);
      this.box(line, left, Math.min(y, before) - 1, left + 1, Math.max(y, before));
    }
  }

  mark() {
    if (!this.scene.marked) return;
    const { row, block } = this.scene.marked;
    const left = Math.max(this.x(block[2]), 0);
    const width = Math.min(this.x(block[2] + block[3]), this.width + 4) - left;
    this.pen.strokeStyle = colour("text");
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(left, row.top, Math.max(width - 1, 1), ROW_HEIGHT - 1);
  }

  all() {
    const { pen } = this;
    pen.textBaseline = "middle";
    pen.font = `11px ${this.font}`;
    this.axis();
    for (const band of this.scene.bands) this.heading(band);
    pen.font = `11px ${this.font}`;
    pen.beginPath();
    pen.rect(this.gutter, 0, this.width, this.height);
    pen.clip();
    for (const band of this.scene.bands) {
      for (const row of band.rows) this.row(row);
      this.power(band);
    }
    this.mark();
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paint(canvas, scene) {
  const height = scene.bands.at(-1)?.bottom ?? 0;
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  // Setting the size also clears the canvas.
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  if (!pen || width <= gutterFor(width)) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  new Painter(pen, width, scene).all();
}
