// The Trade-off page: time against energy over the selected runs' configurations.

import { numberParameter, parameters, remember, selectedRuns } from "./address.js";
import { get } from "./api.js";
import { fill, h, patch } from "./elements.js";
import { ESTIMATED, count, markedJoules, percent, seconds, watts } from "./format.js";
import { followRuns } from "./live.js";
import { needsRuns } from "./needs_runs.js";
import { Plot, axis, quantityAxis } from "./plot.js";
import { colour } from "./theme.js";
import {
  badge,
  button,
  card,
  clippedName,
  muted,
  note,
  notice,
  problem,
  table,
  tile,
  tiles,
} from "./widgets.js";

/** @import { Figure } from "./plot.js" */
/**
 * @typedef {{config: Record<string, unknown>, energy: number, time: number, reached: number, runs: number}} Point
 * @typedef {object} Tradeoff what `wattspan tradeoff --json` prints
 * @property {Point} least_energy
 * @property {Point} fastest
 * @property {Point | null} best
 * @property {Point[]} front
 * @property {string[]} warnings
 * @property {Point[]} points
 * @property {number} eta
 * @property {string[]} by the settings that tell the points apart
 * @property {string[]} differing those that differ among the runs
 * @property {{input: string, reason: string}[]} unused the runs that are left out
 * @property {boolean} estimated some of the joules are
 */

const LABELLED_POINTS = 12;

const LONGEST_LABEL = 28;

/**
 * A batch size and a power limit are said in words: batch 32 at 250 W.
 * @param {Point} point
 */
function setting({ config }) {
  const known = Object.entries(config).filter(([, value]) => value != null);
  const words = known.map(([key, value], index) => {
    if (key === "batch_size" && typeof value === "number") return `batch ${count(value)}`;
    if (key === "power_limit" && typeof value === "number")
      return `${index > 0 ? "at " : ""}${watts(value)}`;
    return `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`;
  });
  return words.join(" ") || "no setting";
}

/**
 * Plotly reads text as markup.
 * @param {Point} point
 */
const label = (point) =>
  `  ${setting(point).replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`)}`;

/** @type {(a: Point | null, b: Point) => boolean} */
const same = (a, b) => JSON.stringify(a?.config) === JSON.stringify(b.config);

/**
 * Those that never reached the target, the rest off the front, the front, and the best.
 * @param {Tradeoff} tradeoff
 */
function groups({ points, front, best }) {
  const off = points.filter((point) => !front.some((other) => same(other, point)));
  const reached = (/** @type {Point} */ point) => point.reached > 0;
  return [
    off.filter((point) => !reached(point)),
    off.filter(reached),
    front.toSorted((a, b) => a.time - b.time),
    best ? [best] : [],
  ];
}

/**
 * @param {Tradeoff} tradeoff
 * @returns {Figure}
 */
function figure(tradeoff) {
  const x = quantityAxis(
    "seconds",
    tradeoff.points.map((point) => point.time),
  );
  const y = quantityAxis(
    "joules",
    tradeoff.points.map((point) => point.energy),
  );
  const [grey, ink] = [colour("muted"), colour("time")];
  // Long labels would cover the points. The table and the tips have them.
  const labelled =
    tradeoff.points.length <= LABELLED_POINTS &&
    tradeoff.points.every((point) => setting(point).length <= LONGEST_LABEL);
  /** @type {Figure["data"]} */
  const styles = [
    { marker: { color: grey, size: 8, symbol: "x-thin-open" } },
    { marker: { color: grey, size: 8, opacity: 0.6 } },
    {
      marker: { color: ink, size: 9 },
      line: { color: ink, width: 2 },
      mode: labelled ? "text+lines+markers" : "lines+markers",
    },
    {
      marker: { color: colour("energy"), size: 19, symbol: "circle-open", line: { width: 2 } },
      mode: "markers",
    },
  ];
  return {
    data: groups(tradeoff).map((points, index) => ({
      x: x.scale(points.map((point) => point.time)),
      y: y.scale(points.map((point) => point.energy)),
      text: points.map(label),
      textposition: "top right",
      cliponaxis: false,
      mode: labelled ? "text+markers" : "markers",
      ...styles[index],
    })),
    layout: {
      xaxis: axis({ ...x.own, showline: true }, "time to the target"),
      yaxis: axis(y.own, "energy to the target"),
      margin: {
        l: 8,
        r: labelled
          ? 20 + 5 * Math.max(...tradeoff.points.map((point) => setting(point).length))
          : 10,
        t: 20,
        b: 8,
      },
      hovermode: "closest",
      hoverdistance: 30,
    },
  };
}

/** @param {Tradeoff} tradeoff */
function choices({ best, least_energy: leanest, fastest, eta, estimated }) {
  /** @type {(title: string, point: Point) => Node} */
  const one = (title, point) =>
    tile(
      title,
      setting(point),
      `${markedJoules(point.energy, estimated)} in ${seconds(point.time)}`,
    );
  return tiles(
    best && one(`Best at η = ${eta}`, best),
    one("Least energy", leanest),
    one("Fastest", fastest),
  );
}

/** @param {Tradeoff} tradeoff */
function pointTable({ points, front, best, estimated }) {
  const rows = points
    .toSorted((a, b) => Number(!a.reached) - Number(!b.reached) || a.time - b.time)
    .map((point) => [
      h(
        "span",
        {},
        `${setting(point)} `,
        same(best, point) && badge("best"),
        front.some((other) => same(other, point)) && badge("on the front"),
        !point.reached && muted("never reached the target"),
      ),
      count(point.runs),
      percent(point.reached),
      seconds(point.time),
      markedJoules(point.energy, estimated),
    ]);
  return table(["Configuration", ">Runs", ">Reached", ">Time", ">Energy"], rows);
}

/**
 * A box for each setting that the points could go by.
 * @param {Tradeoff} tradeoff
 * @param {(by: string[]) => void} onchange
 */
function settingBoxes({ by, differing }, onchange) {
  const boxes = [...new Set([...differing, ...by])].sort().map((key) => {
    const checked = by.includes(key);
    const others = by.filter((other) => other !== key);
    const toggle = () => onchange(checked ? others : [...others, key]);
    const box = h("input", { type: "checkbox", checked, onchange: toggle });
    return h("label", { "data-key": key }, box, clippedName(key));
  });
  return [muted("A point for each"), ...boxes];
}

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function tradeoffPage(into, signal) {
  /** @type {Tradeoff} */
  let shown;
  const plot = new Plot(
    "Energy against time",
    {
      tip: ([{ curveNumber, pointIndex }]) => {
        const point = groups(shown)[curveNumber][pointIndex];
        return {
          title: setting(point),
          rows: [
            ["Time", seconds(point.time)],
            ["Energy", markedJoules(point.energy, shown.estimated)],
            ["Reached the target", `${percent(point.reached)} of ${count(point.runs)}`],
          ],
        };
      },
    },
    signal,
  );
  plot.element.classList.add("tall");
  const meaning = note(
    "The line is the front: nothing beats those points in both. The ring is the best.",
  );
  const front = card("Front", [meaning], plot.element);
  const body = h("div", { class: "stack" });

  const settings = h("div", { class: "tools", role: "group", "aria-label": "Settings" });
  const [above, below] = [h("div", { class: "stack" }), h("div", { class: "stack" })];

  /** @param {string[]} by */
  function goBy(by) {
    remember({ by });
    refresh();
  }

  let requests = 0;
  async function refresh() {
    const request = ++requests;
    const run = selectedRuns();
    if (run.length < 2) {
      const how = "Select runs with different settings, to see time against energy.";
      return void fill(into, needsRuns("Which configuration?", how));
    }
    fill(into, heading, body);
    const [reply] = await Promise.allSettled([
      get("tradeoff", { run, eta: eta.value, by: parameters().getAll("by") }),
    ]);
    if (request !== requests) return;
    if (reply.status === "rejected") {
      // The way back from settings that these runs lack.
      const reset = parameters().has("by") && button("Use the usual settings", () => goBy([]));
      return void fill(body, problem(reply.reason), reset && h("div", {}, reset));
    }
    shown = reply.value;
    patch(settings, settingBoxes(shown, goBy));
    patch(
      above,
      shown.warnings.map((text) => notice(text.replace(/^./, (first) => first.toUpperCase()))),
      shown.unused.map(({ input, reason }) => notice(`${input} is left out: ${reason}`)),
      choices(shown),
    );
    patch(below, card("Configurations", [], pointTable(shown), shown.estimated && note(ESTIMATED)));
    fill(body, settings, above, front, below);
    await plot.draw(() => figure(shown));
  }
  const eta = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.05,
    value: numberParameter("eta") ?? 0.5,
    "aria-label": "Weight of energy, η",
    oninput: () => {
      remember({ eta: eta.value });
      refresh();
    },
  });
  const tools = h("div", { class: "tools" }, h("label", {}, "Favour time", eta, "energy"));
  const heading = h("div", { class: "heading" }, h("h1", {}, "Trade-off"), tools);
  await followRuns(refresh, signal);
}
