// The Trade-off page: time against energy over the selected runs' configurations.

import { numberParameter, remember, selectedRuns } from "./address.js";
import { get } from "./api.js";
import { fill, h } from "./elements.js";
import { ESTIMATED, count, markedJoules, percent, seconds, watts } from "./format.js";
import { followRuns } from "./live.js";
import { needsRuns } from "./needs_runs.js";
import { Plot, axis, quantityAxis } from "./plot.js";
import { colour } from "./theme.js";
import { badge, card, muted, note, problem, table, tile, tiles } from "./widgets.js";

/** @import { Figure } from "./plot.js" */
/**
 * @typedef {{bs: number, pl: number | null, energy: number, time: number, reached: number, runs: number}} Point
 * @typedef {object} Tradeoff what `wattspan tradeoff --json` prints
 * @property {Point} least_energy
 * @property {Point} fastest
 * @property {Point | null} best
 * @property {Point[]} front
 * @property {string[]} warnings
 * @property {Point[]} points
 * @property {number} eta
 * @property {boolean} estimated some of the joules are
 */

const LABELLED_POINTS = 12;

/** @param {Point} point */
const setting = ({ bs, pl }) => `batch ${count(bs)}${pl == null ? "" : ` at ${watts(pl)}`}`;

/** @type {(a: Point | null, b: Point) => boolean} */
const same = (a, b) => a?.bs === b.bs && a.pl === b.pl;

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
  const labelled = tradeoff.points.length <= LABELLED_POINTS;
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
      text: points.map((point) => `  ${setting(point)}`),
      textposition: "top right",
      cliponaxis: false,
      mode: labelled ? "text+markers" : "markers",
      ...styles[index],
    })),
    layout: {
      xaxis: axis({ ...x.own, showline: true }, "time to the target"),
      yaxis: axis(y.own, "energy to the target"),
      margin: { l: 8, r: labelled ? 70 : 10, t: 20, b: 8 },
      hovermode: "closest",
      hoverdistance: 30,
    },
  };
}

/** @param {Tradeoff} tradeoff */
function choices({ best, least_energy: leanest, fastest, eta, estimated }) {
  /** @type {(label: string, point: Point) => Node} */
  const one = (label, point) =>
    tile(
      label,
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

  let requests = 0;
  async function refresh() {
    const request = ++requests;
    const run = selectedRuns();
    if (run.length < 2) {
      const how = "Select runs with different settings, to see time against energy.";
      return void fill(into, needsRuns("Which configuration?", how));
    }
    fill(into, heading, body);
    const [reply] = await Promise.allSettled([get("tradeoff", { run, eta: eta.value })]);
    if (request !== requests) return;
    if (reply.status === "rejected") return void fill(body, problem(reply.reason));
    shown = reply.value;
    fill(
      body,
      choices(shown),
      front,
      card(
        "Configurations",
        [],
        pointTable(shown),
        shown.estimated && note(ESTIMATED),
        shown.warnings.map((text) => h("p", { class: "note sentence" }, text)),
      ),
    );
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
