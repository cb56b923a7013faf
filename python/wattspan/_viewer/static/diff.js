// The Diff page: what got slower or hungrier from one run to another.

import { parameters, remember, selectedRuns } from "./address.js";
import { failures, get, listRuns } from "./api.js";
import { fill, h, patch } from "./elements.js";
import {
  ESTIMATED,
  change,
  count,
  markedJoules,
  percent,
  place,
  resolvedWatts,
  runNames,
  seconds,
} from "./format.js";
import { dropRuns, keepFresh, namedRuns } from "./live.js";
import { needsRuns } from "./needs_runs.js";
import {
  badge,
  button,
  card,
  clippedName,
  muted,
  note,
  picker,
  problem,
  table,
  tile,
  tiles,
} from "./widgets.js";

/** @import { Figure, Resolved, Summary } from "./types.js" */
/** @typedef {{base: Figure, new: Figure, change: Figure}} Pair */
/**
 * @typedef {Pair & {name: string, path: string[], verdict: string, noise: Figure, too_few: boolean,
 *   effect: Figure, cause: string[] | null, work_change: Figure,
 *   joules: Pair & {verdict: string}, resolved: {base: Resolved, new: Resolved} | null}} TimerChange
 * @typedef {object} Diff what `wattspan diff --json` prints
 * @property {{seconds: number, estimated?: boolean}} base
 * @property {{seconds: number, estimated?: boolean}} new
 * @property {string} per the unit of work that they are compared by
 * @property {string[]} units those that they could be
 * @property {(Pair & {noise: Figure, verdict: string}) | null} overall seconds for one unit
 * @property {Record<string, {base: string, new: string}>} config the settings that differ
 * @property {TimerChange[]} timers
 * @property {Pair & {verdict: string, same_work_change: Figure}} joules
 * @property {string[]} warnings
 * @property {Record<string, number>} left_out
 */

/** @type {Record<string, string>} */
const TONES = { slower: "bad", hungrier: "bad", faster: "good", thriftier: "good" };

/**
 * @param {string} verdict
 * @param {string} text
 */
const toned = (verdict, text) => h("span", { class: TONES[verdict] ?? "muted" }, text);

/** @param {Figure} value */
const signedSeconds = (value) => (value && value > 0 ? "+" : "") + seconds(value);

/** @param {Diff} diff */
function totals(diff) {
  const { overall, joules: energy } = diff;
  const among = (/** @type {string} */ verdict) =>
    diff.timers.filter((timer) => timer.verdict === verdict);
  const [slower, faster] = [among("slower"), among("faster")];
  const verdict = h(
    "span",
    {},
    toned(energy.verdict, change(energy.same_work_change)),
    " for the same work",
  );
  return tiles(
    overall &&
      tile(
        `Time for the same ${diff.per}`,
        toned(overall.verdict, `${change(overall.change)}, ${overall.verdict}`),
        `${seconds(overall.base)} → ${seconds(overall.new)} each · noise ±${percent(overall.noise)}`,
      ),
    tile("Duration", `${seconds(diff.base.seconds)} → ${seconds(diff.new.seconds)}`),
    tile(
      "Energy",
      `${markedJoules(energy.base, diff.base.estimated)} → ${markedJoules(energy.new, diff.new.estimated)}`,
      energy.same_work_change != null && verdict,
    ),
    tile("Slower timers", count(slower.length), slower[0] && `most of all ${slower[0].name}`),
    tile("Faster timers", count(faster.length), faster[0] && `most of all ${faster[0].name}`),
  );
}

/** @param {Diff} diff */
function timerTable(diff) {
  const { timers } = diff;
  const withEnergy = timers.some((timer) => timer.joules.base != null || timer.joules.new != null);
  const byWork = diff.per !== "calls";
  const withPower = timers.some((timer) => timer.resolved);
  const rows = timers.map((timer) => {
    const parents = timer.path
      .slice(0, -1)
      .map((name) => `${name} › `)
      .join("");
    const power =
      timer.resolved && [timer.resolved.base, timer.resolved.new].map(resolvedWatts).join(" → ");
    const energy = [
      markedJoules(timer.joules.base, diff.base.estimated),
      markedJoules(timer.joules.new, diff.new.estimated),
      toned(byWork ? "" : timer.joules.verdict, change(timer.joules.change)),
    ];
    return [
      h("span", { class: "clipped", title: place(timer.path) }, muted(parents), timer.name),
      h(
        "span",
        {},
        timer.too_few && timer.verdict === "same"
          ? badge("too few calls")
          : toned(timer.verdict, timer.verdict),
        timer.cause && muted(` due to ${timer.cause.at(-1)}`),
      ),
      seconds(timer.base),
      seconds(timer.new),
      toned(byWork ? "" : timer.verdict, change(timer.change)),
      ...(byWork ? [toned(timer.verdict, change(timer.work_change))] : []),
      muted(timer.noise == null ? percent(null) : `±${percent(timer.noise)}`),
      signedSeconds(timer.effect),
      ...(withEnergy ? energy : []),
      ...(withPower ? [power] : []),
    ];
  });
  const headings = [
    ...["Timer", "Verdict", ">Base", ">New", ">Change"],
    ...(byWork ? [`>For the same ${diff.per}`] : []),
    ...[">Noise", ">Effect"],
    ...(withEnergy ? [">Base energy", ">New energy", ">Change"] : []),
    ...(withPower ? [">Power"] : []),
  ];
  return table(headings, rows);
}

/** @param {Diff} diff */
function settings({ config }) {
  const rows = Object.entries(config).map(([key, sides]) =>
    [key, sides.base, sides.new].map(clippedName),
  );
  const list = h("div", { class: "limited" }, table(["Setting", "Base", "New"], rows));
  return rows.length > 0 && card("Settings that differ", [], list);
}

/** @param {Diff} diff */
function result(diff) {
  const more = diff.left_out.timers;
  return [
    totals(diff),
    settings(diff),
    diff.warnings.length > 0 &&
      card(
        "Cautions",
        [],
        diff.warnings.map((text) => h("p", { class: "wraps" }, text)),
      ),
    card(
      "Timers",
      ["Base, New and Change are means per call. Largest effect first"],
      diff.timers.length > 0 ? timerTable(diff) : note("Neither run has a timer."),
      note("Effect is the change over all the new run's work."),
      (diff.base.estimated || diff.new.estimated) && note(ESTIMATED),
      !!more && note(`${count(more)} with less effect are left out here; wattspan diff has all.`),
    ),
  ];
}

/**
 * The older of two selected runs is the base; of one, the run before it in its project.
 * @param {Summary[]} runs newest first
 */
function usualPair(runs) {
  const selected = runs.filter((run) => selectedRuns().includes(run.key));
  const next = selected[0] ?? runs[0];
  const earlier = runs.slice(runs.indexOf(next) + 1);
  const base =
    selected[1] ??
    earlier.find((run) => run.project === next.project) ??
    runs.find((run) => run !== next);
  return { base: base?.key, new: next.key };
}

const chosenPair = () => ({ base: parameters().get("base"), new: parameters().get("new") });

/**
 * @param {Summary[]} runs
 * @param {(changes: import("./address.js").Parameters) => void} onchange
 */
function pairPickers(runs, onchange) {
  const names = runNames(runs);
  const pair = chosenPair();
  /** @type {(label: string, side: "base" | "new") => HTMLElement} */
  const pickerOf = (label, side) => {
    /** @type {[string, string][]} */
    const options = runs.map((run, index) => [run.key, names[index]]);
    if (pair[side] == null) options.unshift(["", "Choose a run"]);
    const select = picker(label, options, pair[side] ?? "", (key) => onchange({ [side]: key }));
    return h("label", {}, label, select);
  };
  const swap = button("⇄", () => onchange({ base: pair.new, new: pair.base }), "Swap base and new");
  return [pickerOf("Base", "base"), swap, pickerOf("New", "new")];
}

/**
 * @param {Diff} diff
 * @param {(unit: string) => void} onchange
 */
function unitPicker({ per, units }, onchange) {
  /** @type {[string, string][]} */
  const options = units.map((unit) => [unit, `By ${unit}`]);
  return units.length > 1 && picker("Unit of work", options, per, onchange);
}

/**
 * @param {HTMLElement} into
 * @param {AbortSignal} signal
 */
export async function diffPage(into, signal) {
  const tools = h("div", { class: "tools" });
  const units = h("span");
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, "Diff"),
    h("div", { class: "tools" }, units, tools),
  );
  const body = h("div", { class: "stack" });
  /** @type {Summary[]} */
  let runs = [];
  // Once a run is gone, the user picks the next: a diff of another pair would mislead.
  let mayChoose = true;
  let shown = "";

  /** @param {import("./address.js").Parameters} changes */
  function go(changes) {
    remember({ per: null, ...changes });
    compare();
  }

  async function compare() {
    const [pair, per] = [chosenPair(), parameters().get("per")];
    patch(tools, pairPickers(runs, go));
    const sides = runs.filter((run) => Object.values(pair).includes(run.key));
    const asked = JSON.stringify([pair, per, sides, failures()]);
    if (asked === shown) return;
    shown = asked;
    const chosen = pair.base != null && pair.new != null;
    const [reply] = await Promise.allSettled([chosen && get("diff", { ...pair, per })]);
    if (asked !== shown) return;
    /** @type {Diff | false} */
    const diff = reply.status === "fulfilled" && reply.value;
    if (reply.status === "rejected") patch(body, problem(reply.reason));
    else patch(body, diff ? result(diff) : note("Choose the two runs to compare."));
    patch(units, diff && unitPicker(diff, (to) => go({ per: to })));
  }

  await keepFresh(async () => {
    const all = (await listRuns()).runs;
    signal.throwIfAborted();
    const gone = namedRuns().filter((key) => !all.some((run) => run.key === key));
    dropRuns(gone);
    runs = all.filter((run) => !run.failure);
    mayChoose &&= gone.length === 0;
    if (runs.length < 2)
      return fill(into, needsRuns("Nothing to compare", "A diff needs two runs."));
    const [usual, pair] = [usualPair(runs), chosenPair()];
    if (mayChoose) remember({ base: pair.base ?? usual.base, new: pair.new ?? usual.new });
    fill(into, heading, body);
    return compare();
  }, signal);
}
