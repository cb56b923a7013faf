// The Runs page: a table to sort, search and select from.

import { link, parameters, remember, selectedRuns } from "./address.js";
import { listRuns } from "./api.js";
import { fill, h, patch } from "./elements.js";
import { ESTIMATED, count, counted, date, markedJoules, runName, seconds } from "./format.js";
import { dropRuns, keepFresh } from "./live.js";
import { placeOn } from "./places.js";
import { search } from "./run_search.js";
import { SelectionTotal } from "./total.js";
import {
  badge,
  button,
  clippedName,
  muted,
  note,
  runStatus,
  scroller,
  searchBox,
  sortHeading,
} from "./widgets.js";

/** @import { Child } from "./elements.js" */
/** @import { Summary } from "./types.js" */
/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(run: Summary) => string | number | null | undefined} order
 * @property {(run: Summary) => Child | Child[]} cell
 * @property {boolean} [number] set to the right, and sorted from the largest
 */

const ROWS_AT_A_TIME = 100;

const collator = new Intl.Collator(undefined, { numeric: true });

/** @param {string | undefined} text */
const clipped = (text) => h("span", { class: "clipped", title: text }, text);

/** @param {[string, string][]} entries */
const configText = (entries) => entries.map((entry) => entry.filter(Boolean).join("=")).join(", ");

/**
 * The settings that tell runs apart come first.
 * @param {Summary[]} runs
 * @returns {(run: Summary) => string}
 */
function configTexts(runs) {
  /** @type {Map<string, Set<string>>} */
  const values = new Map();
  const id = (/** @type {Summary} */ run, /** @type {string} */ name) => `${run.project}\n${name}`;
  for (const run of runs)
    for (const [name, value] of run.config ?? [])
      values.set(id(run, name), (values.get(id(run, name)) ?? new Set()).add(value));
  return (run) => {
    const shared = (/** @type {string} */ name) => Number(values.get(id(run, name))?.size === 1);
    return configText((run.config ?? []).toSorted(([a], [b]) => shared(a) - shared(b)));
  };
}

/** @param {Summary} run */
const energyCell = (run) => markedJoules(run.joules, run.estimated);

/**
 * @param {(run: Summary) => string} config
 * @returns {Record<string, Column>}
 */
const columnsWith = (config) => ({
  project: { title: "Project", order: (run) => run.project, cell: (run) => clipped(run.project) },
  name: {
    title: "Name",
    order: runName,
    cell: (run) => {
      // Looking at one run does not undo a selection of several.
      const several = selectedRuns().length > 1;
      const href = link(
        "/timing",
        several ? { run: selectedRuns(), of: run.key } : { run: run.key },
      );
      return h("a", { href }, clippedName(runName(run)));
    },
  },
  status: {
    title: "Status",
    order: (run) => run.status,
    cell: runStatus,
  },
  start: { title: "Start", number: true, order: (r) => r.start, cell: (r) => muted(date(r.start)) },
  duration: {
    title: "Duration",
    number: true,
    order: (run) => run.seconds,
    cell: (run) => seconds(run.seconds),
  },
  joules: { title: "Energy", number: true, order: (run) => run.joules, cell: energyCell },
  ranks: { title: "Ranks", number: true, order: (r) => r.ranks, cell: (r) => count(r.ranks) },
  tags: {
    title: "Tags",
    order: (run) => run.tags?.join() || null,
    cell: (run) => h("span", { class: "clipped" }, run.tags?.map(badge)),
  },
  config: { title: "Config", order: config, cell: (run) => muted(clipped(config(run))) },
});

/**
 * Runs with no value come last, either way.
 * @param {Summary[]} runs
 * @param {Column} column
 * @param {number} direction
 */
function sorted(runs, column, direction) {
  const keyed = runs.map((run) => ({ run, key: column.order(run) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return direction * (column.number ? +a - +b : collator.compare(String(a), String(b)));
  });
  return keyed.map(({ run }) => run);
}

/** @param {string} folder */
function noRunsYet(folder) {
  const code = `import wattspan
run = wattspan.init("my-project", dir=${JSON.stringify(folder)})
with run.timer("work"): sum(range(10**7))`;
  return h(
    "section",
    { class: "card empty" },
    h("h1", {}, "No runs yet"),
    h("p", {}, "These three lines make one. It will appear here by itself."),
    h("pre", { tabindex: 0 }, code),
    note("Looking in ", h("code", {}, folder), ". Set WATTSPAN_DIR to record there from anywhere."),
  );
}

class RunTable {
  /** @type {Summary[]} */
  #runs = [];
  #columns = columnsWith(() => "");
  #found = { keys: new Set(), failure: /** @type {string | null} */ (null) };
  #searches = 0;
  #total = new SelectionTotal();
  #limit = ROWS_AT_A_TIME;
  #tally = muted();
  #actions = h("div", { class: "tools" });
  #table = h("table", { class: "runs", "aria-label": "Runs" });
  #more = h("div", { class: "tools" });

  constructor() {
    const box = searchBox(
      "Search runs",
      parameters().get("q"),
      (q) => {
        remember({ q });
        this.#search();
      },
      "Search, or batch_size=16",
    );
    const title = h("h1", {}, "Runs ", this.#tally);
    this.elements = [
      h("div", { class: "heading" }, title, h("div", { class: "tools" }, this.#actions, box)),
      h("section", { class: "card flush" }, scroller(this.#table)),
      this.#more,
      this.#total.element,
    ];
  }

  /** @param {Summary[]} runs */
  show(runs) {
    this.#runs = runs;
    this.#columns = columnsWith(configTexts(runs));
    return this.#search();
  }

  async #search() {
    const request = ++this.#searches;
    const found = await search(this.#runs, parameters().get("q") ?? "");
    if (request !== this.#searches) return;
    this.#found = found;
    this.#draw();
  }

  /** @param {import("./address.js").Parameters} changes */
  #change(changes) {
    remember(changes);
    this.#draw();
  }

  /**
   * @param {Summary[]} runs
   * @param {string} label
   */
  #checkbox(runs, label) {
    const keys = runs.map((run) => run.key);
    const selected = selectedRuns();
    const checked = keys.length > 0 && keys.every((key) => selected.includes(key));
    const others = selected.filter((key) => !keys.includes(key));
    const onchange = () => this.#change({ run: checked ? others : [...others, ...keys] });
    return h("input", { type: "checkbox", checked, onchange, "aria-label": label });
  }

  /** A column's name, after `-` to descend. */
  #sort() {
    const sort = parameters().get("sort") ?? "";
    return Object.hasOwn(this.#columns, sort.replace(/^-/, "")) ? sort : "-start";
  }

  /** @param {Summary[]} shown */
  #head(shown) {
    const cells = Object.entries(this.#columns).map(([name, column]) =>
      sortHeading({ name, ...column }, this.#sort(), (sort) => this.#change({ sort })),
    );
    const readable = shown.filter((run) => !run.failure);
    const all = this.#checkbox(readable, "Select all shown");
    return h("thead", {}, h("tr", {}, h("th", {}, all), cells));
  }

  /** @param {Summary} run */
  #row(run) {
    const columns = Object.entries(this.#columns);
    const known = run.failure ? columns.slice(0, 3) : columns;
    const box = !run.failure && this.#checkbox([run], `Select ${runName(run)}`);
    const failure = h("span", { class: "bad wraps" }, run.failure);
    return h(
      "tr",
      { "data-key": run.key },
      h("td", {}, box),
      known.map(([name, { cell, number }]) =>
        h("td", { class: number ? "number" : `of-${name}` }, cell(run)),
      ),
      run.failure && h("td", { colspan: columns.length - known.length }, failure),
    );
  }

  #drawActions() {
    const run = selectedRuns();
    const action = (/** @type {string} */ path, /** @type {string} */ text) =>
      h("a", { class: "action", href: placeOn(path), "data-key": path }, text);
    if (run.length === 0) return patch(this.#actions, "Select runs to compare them");
    return patch(
      this.#actions,
      `${count(run.length)} selected`,
      action("/charts", "Compare charts"),
      run.length === 2 && action("/diff", "Diff"),
      run.length >= 2 && action("/tradeoff", "Trade-off"),
      button("Clear", () => this.#change({ run: null })),
    );
  }

  #draw() {
    const [name, direction] = [this.#sort().replace(/^-/, ""), this.#sort()[0] === "-" ? -1 : 1];
    const found = this.#runs.filter((run) => this.#found.keys.has(run.key));
    const shown = sorted(found, this.#columns[name], direction).slice(0, this.#limit);
    const rows = shown.map((run) => this.#row(run));
    if (rows.length === 0)
      rows.push(
        h(
          "tr",
          {},
          h("td", { colspan: 10, class: "prose" }, muted(this.#found.failure ?? "No run matches.")),
        ),
      );
    patch(this.#table, this.#head(shown), h("tbody", {}, rows));
    const all = count(this.#runs.length);
    patch(this.#tally, found.length < this.#runs.length ? `${count(found.length)} of ${all}` : all);
    const showMore = () => {
      this.#limit *= 4;
      this.#draw();
    };
    const hidden = found.length - shown.length;
    patch(
      this.#more,
      hidden > 0 && [button("Show more", showMore), counted(hidden, "more run")],
      shown.some((run) => run.estimated) && note(ESTIMATED),
    );
    this.#drawActions();
    this.#total.show(this.#runs.filter((run) => !run.failure && selectedRuns().includes(run.key)));
  }
}

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function runsPage(into, signal) {
  const table = new RunTable();
  let shown = "";
  async function refresh() {
    const { folder, runs } = await listRuns();
    signal.throwIfAborted();
    dropRuns(selectedRuns().filter((key) => !runs.some((run) => run.key === key)));
    const text = JSON.stringify(runs);
    if (text === shown) return;
    shown = text;
    await table.show(runs);
    fill(into, runs.length === 0 ? noRunsYet(folder) : table.elements);
  }
  await keepFresh(refresh, signal);
}
