// The Charts page: the selected runs' scalars, timers and energy, overlaid.

import { link, numberParameter, parameters, remember, selectedRuns } from "./address.js";
import { failures, get } from "./api.js";
import { Chart } from "./chart.js";
import { fill, h, patch } from "./elements.js";
import { count, runNames } from "./format.js";
import { followRuns } from "./live.js";
import { nothingToShow } from "./needs_runs.js";
import { lineName } from "./theme.js";
import {
  clippedName,
  muted,
  note,
  notice,
  problem,
  searchBox,
  swatch,
  switcher,
} from "./widgets.js";

/** @import { Line, Options, Spec } from "./chart.js" */
/** @import { ChartList } from "./types.js" */
/** @typedef {{key: string, name: string, ink: string, list: ChartList}} Run */

const UNGROUPED = "scalars";
const LAST_SECTIONS = ["timing", "energy"];

/** @returns {Options} */
const options = () => ({
  x: parameters().get("x") === "time" ? "time" : "step",
  log: parameters().has("log"),
  smoothing: Math.min(Math.max(numberParameter("smoothing") ?? 0, 0), 0.99),
});

/**
 * Timers go by their names without the prefix, which may differ from run to run.
 * @param {ChartList["scalars"][number]} scalar
 * @returns {Pick<Spec, "section" | "title" | "kind"> & {detail?: string}}
 */
function describeScalar({ key, kind }) {
  const slash = key.indexOf("/");
  const title = key.slice(slash + 1);
  if (kind === "logged")
    return { section: slash > 0 ? key.slice(0, slash) : UNGROUPED, title: key, kind: "plain" };

  return {
    section: "timing",
    title,
    kind: "seconds",
    detail: kind === "sum" ? "summed" : "per call",
  };
}

/**
 * @param {Run[]} runs
 * @returns {Map<string, Spec>}
 */
function specsOf(runs) {
  /** @type {Map<string, Spec>} */
  const specs = new Map();
  /** @type {(what: Pick<Spec, "section" | "title" | "kind">, line: Line, details: unknown[]) => void} */
  const add = ({ section, title, kind }, line, details) => {
    const id = [section, kind, title].join("/");
    const spec = specs.get(id) ?? { id, section, title, kind, details: new Set(), lines: [] };
    specs.set(id, spec);
    spec.lines.push(line);
    for (const detail of details) if (detail) spec.details.add(String(detail));
  };
  for (const { key, name, ink, list } of runs) {
    const several = (list.summary.ranks ?? 1) > 1;
    const rank = numberParameter("rank");
    const run = { name, ink, resumed: (list.summary.attempts ?? 1) > 1 };
    const estimated = list.summary.estimated && "estimated";
    for (const scalar of list.scalars.toSorted((a, b) => a.key.localeCompare(b.key))) {
      const what = describeScalar(scalar);
      const line = { ...run, query: "scalar", values: { run: key, rank, key: scalar.key } };
      const whose = several && scalar.kind !== "logged" && `rank ${list.rank}`;
      add(what, line, [what.detail, whose]);
    }
    for (const { path, epoch, coarse, rank: whose } of list.timers) {
      const last = path[path.length - 1];
      const repeated = list.timers.filter((other) => other.path.at(-1) === last).length > 1;
      const title = repeated ? path.join(" › ") : last;
      const line = { ...run, query: "joules", values: { run: key, rank, timer: path } };
      const per = epoch === last ? "per call" : `per ${epoch}`;
      const details = [per, several && `rank ${whose}`, coarse && "coarse", estimated];
      add({ section: "energy", title, kind: "joules" }, line, details);
    }
    for (const { index, name: title, source, counted } of list.channels) {
      const line = { ...run, query: "power", values: { run: key, channel: index } };
      const details = ["power", source !== "measured" && source, !counted && "not counted"];
      add({ section: "energy", title, kind: "watts" }, line, details);
    }
  }
  return specs;
}

/** @param {() => void} changed */
function controls(changed) {
  const { x, log, smoothing } = options();
  /** @param {import("./address.js").Parameters} changes */
  const set = (changes) => {
    remember(changes);
    changed();
  };
  const logScale = h("input", {
    type: "checkbox",
    checked: log,
    onchange: () => set({ log: logScale.checked ? 1 : null }),
  });
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 0.99,
    step: 0.01,
    value: smoothing,
    oninput: () => set({ smoothing: Number(slider.value) || null }),
  });
  const filter = searchBox("Filter charts", parameters().get("filter"), (to) =>
    set({ filter: to }),
  );
  return h(
    "div",
    { class: "tools" },
    switcher("X axis", { step: "Step", time: "Time" }, x, (to) =>
      set({ x: to === "time" ? to : null, zoom: null }),
    ),
    h("label", {}, logScale, "Log scale"),
    h("label", {}, "Smoothing", slider),
    filter,
  );
}

class Sections {
  element = h("div", { class: "sections" });
  /** @type {Map<string, Spec>} */
  specs = new Map();
  /** @type {Map<string, Chart>} */
  #charts = new Map();
  /** @type {Set<string>} */
  #closed = new Set();
  /** @type {string | null} */
  #layout = null;
  #signal;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.#signal = signal;
  }

  draw() {
    const filter = (parameters().get("filter") ?? "").toLowerCase();
    const shown = [...this.specs].filter(([, spec]) =>
      `${spec.section}/${spec.title}`.toLowerCase().includes(filter),
    );
    /** @type {Map<string, HTMLElement[]>} */
    const sections = new Map();
    for (const [id, spec] of shown) {
      const chart = this.#charts.get(id) ?? new Chart(spec, options(), this.#signal);
      this.#charts.set(id, chart);
      chart.update(spec, options());
      sections.set(spec.section, [...(sections.get(spec.section) ?? []), chart.element]);
    }
    // Moving the charts would end a drag, so a live update leaves them where they are.
    const layout = shown.map(([id]) => id).join();
    if (layout === this.#layout) return;
    this.#layout = layout;
    const place = (/** @type {string} */ name) =>
      name === UNGROUPED ? -2 : LAST_SECTIONS.indexOf(name);
    const ordered = [...sections].sort(([a], [b]) => place(a) - place(b) || a.localeCompare(b));
    const none = this.specs.size ? "No chart matches." : "No scalars or timers have been logged.";
    fill(
      this.element,
      ordered.map(([name, charts]) => this.#section(name, charts)),
      shown.length === 0 && note(none),
    );
  }

  /**
   * @param {string} name
   * @param {HTMLElement[]} charts
   */
  #section(name, charts) {
    const ontoggle = () => this.#closed[details.open ? "delete" : "add"](name);
    const summary = h("summary", {}, h("h2", {}, name), muted(count(charts.length)));
    const attributes = {
      class: "section",
      style: `--charts:${charts.length}`,
      open: !this.#closed.has(name),
      ontoggle,
      "aria-label": name,
    };
    const details = h("details", attributes, summary, h("div", { class: "charts" }, charts));
    return details;
  }
}

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function chartsPage(into, signal) {
  const sections = new Sections(signal);
  const legend = h("div", { class: "legend", role: "group", "aria-label": "Legend" });
  const problems = h("div", { class: "stack" });
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, "Charts"),
    controls(() => sections.draw()),
  );

  async function refresh() {
    const keys = selectedRuns();
    if (keys.length === 0) return fill(into, nothingToShow());
    const rank = numberParameter("rank");
    const failed = failures();
    const replies = await Promise.allSettled(keys.map((run) => get("charts", { run, rank })));
    if (signal.aborted) return;
    // An outage says nothing of the runs, so their charts stay.
    const refused = replies.find((reply) => reply.status === "rejected");
    if (refused && failures() > failed) throw refused.reason;
    const read = replies.flatMap((reply, i) =>
      reply.status === "fulfilled" ? [{ key: keys[i], ink: lineName(i), list: reply.value }] : [],
    );
    const names = runNames(read.map(({ list }) => list.summary));
    const runs = read.map((run, i) => ({ ...run, name: names[i] }));
    const entries = runs.map(({ key, name, ink }) => {
      const href = link("/timing", { run: keys, of: key });
      return h("a", { href, "data-key": key }, swatch(`var(--${ink})`), clippedName(name));
    });
    fill(into, heading, legend, problems, runs.length > 0 && sections.element);
    patch(legend, entries);
    patch(
      problems,
      replies.map(
        (reply, i) => reply.status === "rejected" && problem(`${keys[i]}: ${reply.reason.message}`),
      ),
      runs.map(
        ({ name, list }) =>
          list.summary.damaged &&
          notice(`${name} is partly damaged. Its lines break where the record is lost.`),
      ),
      runs.map(
        ({ name, list }) =>
          Object.keys(list.left_out).length > 0 &&
          note(`${name} has too many charts to list them all.`),
      ),
    );
    sections.specs = specsOf(runs);
    sections.draw();
  }
  await followRuns(refresh, signal, true);
}
