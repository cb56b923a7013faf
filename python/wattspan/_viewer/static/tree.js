// The tree of timers, as a table to walk with the arrow keys.

import { parameters, remember } from "./address.js";
import { focusOn, h, patch } from "./elements.js";
import { count, counted, percent, resolvedWatts, seconds } from "./format.js";
import { pathKey } from "./timers.js";
import { badge, muted, scroller, searchBox, sortHeading, swatch } from "./widgets.js";

/** @import { Child } from "./elements.js" */
/** @import { Timers } from "./timers.js" */
/** @import { Figure, Report, Timer } from "./types.js" */

/** @typedef {"name" | "calls" | "mean" | "p95" | "total" | "self" | "share" | "joules" | "self_joules"} Field */
/** @typedef {{timer: Timer} | {parent: string[], minor: number, shown: boolean}} Line */

/** @type {Record<Field, string>} */
const COLUMNS = {
  name: "Timer",
  calls: "Calls",
  mean: "Mean",
  p95: "p95",
  total: "Total",
  self: "Self",
  share: "Share of run",
  joules: "Energy",
  self_joules: "Self energy",
};
const RESOLVED_HEADINGS = ["Power", "Resolved energy"];
/** A tree of more rows than this folds the timers that have less of the run than MINOR_SHARE. */
const SHORT_TREE = 20;
const MINOR_SHARE = 0.001;

const filterText = () => (parameters().get("find") ?? "").toLowerCase();

/** A column's name, after `-` to descend. */
function sortOrder() {
  const sort = parameters().get("order") ?? "";
  return Object.hasOwn(COLUMNS, sort.replace(/^-/, "")) ? sort : "-share";
}

/** @param {Timer[]} siblings in the report's order, which is by share */
function sorted(siblings) {
  const field = /** @type {Field} */ (sortOrder().replace(/^-/, ""));
  const direction = sortOrder() === field ? 1 : -1;
  return siblings.toSorted((a, b) =>
    field === "name"
      ? direction * a.name.localeCompare(b.name)
      : direction * ((a[field] ?? -1) - (b[field] ?? -1)),
  );
}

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
  element = h("div", { class: "limited" }, scroller(this.#table));
  filter = searchBox("Filter timers", parameters().get("find"), (find) => this.#change({ find }));
  /** @type {Set<string>} */
  #folded = new Set();
  /** @type {Set<string>} the parents whose minor timers are shown */
  #unfolded = new Set();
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
    const lines = this.#lines([], report, chosen);
    const visible = lines.flatMap((line) => ("timer" in line ? [line.timer] : []));
    const isChosen = (/** @type {Timer} */ timer) => pathKey(timer.path) === pathKey(chosen);
    const entry = visible.find(isChosen) ?? visible[0];
    const columns = Object.entries(COLUMNS).filter(
      ([name]) => report.joules != null || !name.endsWith("joules"),
    );
    const resolving = report.timers.some((timer) => timer.resolved);
    const width = columns.length + (resolving ? RESOLVED_HEADINGS.length : 0);
    const rows = lines.map((line) => {
      if (!("timer" in line)) return this.#minorRow(line, width);
      const { timer } = line;
      const attributes = {
        tabindex: timer === entry ? 0 : -1,
        "aria-selected": String(isChosen(timer)),
        "aria-level": timer.path.length,
        "aria-expanded": this.#hasChildren(timer) && String(!this.#isFolded(timer)),
        "data-key": pathKey(timer.path),
        onclick: () => this.#choose(timer.path),
        onkeydown: (/** @type {KeyboardEvent} */ event) =>
          this.#onKey(event, visible, visible.indexOf(timer)),
      };
      return h(
        "tr",
        attributes,
        this.#cells(timer, report),
        resolving && this.#resolvedCells(timer),
      );
    });
    const head = columns.map(([name, title]) =>
      sortHeading({ name, title, number: name !== "name" }, sortOrder(), (order) =>
        this.#change({ order }),
      ),
    );
    if (resolving)
      head.push(...RESOLVED_HEADINGS.map((text) => h("th", { class: "number" }, text)));
    const none = h("td", { colspan: width }, muted("No timer matches."));
    const last = filterText()
      ? rows.length === 0 && h("tr", {}, none)
      : this.#untimedRow(report, resolving);
    patch(this.#table, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows, last));
  }

  /** @param {import("./address.js").Parameters} changes */
  #change(changes) {
    remember(changes);
    this.#redraw();
  }

  /** @param {Timer} timer */
  #isFolded = (timer) => this.#folded.has(pathKey(timer.path));

  /** @param {Timer} timer */
  #hasChildren = (timer) => this.#timers.children(timer.path).length > 0;

  /**
   * What is shown under a timer. A filter shows each timer that matches, and those around it.
   * @param {string[]} parent
   * @param {Report} report
   * @param {string[]} chosen
   * @returns {Line[]}
   */
  #lines(parent, report, chosen) {
    const filter = filterText();
    const children = sorted(this.#timers.children(parent));
    const minor = new Set(filter ? [] : children.filter((timer) => this.#isMinor(timer, report)));
    const shown = minor.size < 2 || this.#unfolded.has(pathKey(parent));
    /** @type {Line[]} */
    const lines = children.flatMap((timer) => {
      const leadsToChosen = timer.path.every((name, depth) => name === chosen[depth]);
      if (!shown && minor.has(timer) && !leadsToChosen) return [];
      if (!shown) minor.delete(timer);
      const inner = this.#isFolded(timer) && !filter ? [] : this.#lines(timer.path, report, chosen);
      return inner.length || timer.name.toLowerCase().includes(filter) ? [{ timer }, ...inner] : [];
    });
    const foldable = !shown || minor.size > 1;
    return foldable ? [...lines, { parent, minor: minor.size, shown }] : lines;
  }

  /**
   * @param {Timer} timer
   * @param {Report} report
   */
  #isMinor({ share, joules }, report) {
    const energyShare = (joules ?? 0) / (report.joules || 1);
    return report.timers.length > SHORT_TREE && Math.max(share, energyShare) < MINOR_SHARE;
  }

  /**
   * @param {{parent: string[], minor: number, shown: boolean}} line
   * @param {number} colspan
   */
  #minorRow({ parent, minor, shown }, colspan) {
    const key = pathKey(parent);
    const onclick = () => {
      if (!this.#unfolded.delete(key)) this.#unfolded.add(key);
      this.#redraw();
    };
    const text = `${shown ? "Hide" : "Show"} ${counted(minor, "timer")} under ${percent(MINOR_SHARE)}`;
    const control = h("button", { class: "bare", onclick }, text);
    const name = h("span", { class: "name", style: `--depth:${parent.length + 1}` }, control);
    const cells = [h("td", {}, name), h("td", { colspan: colspan - 1 })];
    return h("tr", { class: "minor", "data-key": `\t${key}` }, cells);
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
      h("span", { class: "wraps" }, timer.name),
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

  /** @param {Timer} timer */
  #resolvedCells({ resolved, unresolved }) {
    if (!resolved) return numberCells([h("span", { class: "muted", title: unresolved }, "–"), ""]);
    const power = this.#timers.marked(resolvedWatts(resolved));
    return numberCells([power, h("strong", {}, this.#timers.joules(resolved.joules))]);
  }

  /**
   * @param {Report} report
   * @param {boolean} resolving
   */
  #untimedRow(report, resolving) {
    const { seconds: time, joules } = report.untimed;
    const parts = [h("span", { class: "twisty" }), swatch("var(--border)"), muted("untimed")];
    const share = time / (report.seconds || 1);
    return h(
      "tr",
      {},
      h("td", {}, h("span", { class: "name" }, parts)),
      numberCells(["", "", "", seconds(time), seconds(time), meter(percent(share), share, "time")]),
      this.#energyCells(report, joules, joules),
      resolving && numberCells(["", ""]),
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
