// The parts of the Timing tab that only show: totals, findings, open spans, channels and config.

import { h } from "./elements.js";
import * as format from "./format.js";
import { badge, card, clippedName, muted, note, runStatus, table, tile, tiles } from "./widgets.js";

/** @import { Child } from "./elements.js" */
/** @import { Finding, Report, Summary, Timing } from "./types.js" */

const OPEN_RANKS_SHOWN = 8;
const SITES_SHOWN = 10;
/** @type {Record<string, string>} */
const SOURCES = {
  measured: "measured",
  log: "from a log",
  estimated: "estimated",
  mixed: "from mixed sources",
};

/** @param {Summary} run */
export function title(run) {
  const facts = [
    h("span", {}, runStatus(run)),
    h("span", {}, `started ${format.date(run.start)}`),
    run.name && h("span", {}, run.id),
    ...(run.tags ?? []).map(badge),
  ];
  const name = h("h1", {}, muted(`${run.project} / `), format.runName(run));
  return [name, h("div", { class: "facts" }, facts)];
}

/** @param {Report} report */
function energyDetail({ joules, energy_source: source, energy_coverage: coverage }) {
  if (joules == null) return "no source of energy";
  const partial = coverage != null && coverage < 0.9995;
  const parts = [format.wattHours(joules), SOURCES[source ?? ""]];
  return parts.join(" · ") + (partial ? ` · covers ${format.percent(coverage)}` : "");
}

/** @param {Timing} timing */
export function totals({ report, watts, singular }) {
  const {
    rank,
    seconds,
    joules,
    joules_per_step: perStep,
    carbon_grams: grams,
    cost,
    pue,
  } = report;
  const marked = (/** @type {string} */ text) => (report.estimated ? `~${text}` : text);
  const hosts = new Set(report.channels.map((channel) => channel.host).filter(Boolean)).size;
  const used = report.channels.filter((channel) => channel.counted).length;
  const facility = pue != null && pue !== 1 && `with a PUE of ${pue}`;
  return tiles(
    tile("Duration", format.seconds(seconds), `${format.seconds(report.untimed.seconds)} untimed`),
    tile(
      rank == null ? "Energy" : `Energy of rank ${rank}`,
      joules == null ? format.joules(null) : marked(format.joules(joules)),
      energyDetail(report),
    ),
    watts != null &&
      tile("Mean power", marked(format.watts(watts)), format.counted(used, "channel")),
    Object.entries(report.work).map(([unit, { total, per_second: rate, joules_per_unit: each }]) =>
      tile(
        `${unit} a second`.replace(/^./, (first) => first.toUpperCase()),
        format.amount(rate),
        [
          each != null && `${marked(format.joules(each))} per ${singular[unit]}`,
          `${Number.isInteger(total) && total < 1e9 ? format.count(total) : format.amount(total)} in all`,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    ),
    perStep != null &&
      !("steps" in report.work) &&
      tile("Energy per step", marked(format.joules(perStep)), format.counted(report.steps, "step")),
    grams != null && tile("Emissions", marked(format.grams(grams)), facility),
    cost != null && tile("Cost", marked(format.plain(cost, 3)), facility),
    tile("Ranks", format.count(report.ranks), hosts > 1 && format.counted(hosts, "host")),
  );
}

/**
 * @param {Report} report
 * @param {string} list
 */
export function leftOut(report, list) {
  const more = report.left_out[list];
  return more
    ? note(`${format.count(more)} more are left out here; wattspan report has all.`)
    : null;
}

/**
 * @param {Report} report
 * @param {(finding: Finding) => void} look
 */
export function findings(report, look) {
  const entries = report.findings.flatMap((finding) => {
    const { kind, message, advice, path, start } = finding;
    const name = kind.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
    const somewhere = !!path?.length || start != null;
    const control =
      somewhere && h("button", { class: "bare", onclick: () => look(finding) }, "Show");
    const toTry = advice && h("p", { class: "advice" }, advice);
    return [h("dt", { class: "finding" }, name), h("dd", {}, message, control, toTry)];
  });
  const none = entries.length === 0;
  return card(
    "Findings",
    [
      none &&
        (report.open.length > 0 && report.status !== "running" ? "None" : "Nothing stands out"),
    ],
    !none && h("dl", { class: "entries" }, entries),
    leftOut(report, "findings"),
    report.warnings.map((text) => note(text)),
  );
}

/**
 * Where each rank is now, or was when it died. In a run that goes on, the dead come first.
 * @param {Timing} timing
 */
export function openSpans({ report, dead }) {
  if (report.open.length === 0 && dead.length === 0) return null;
  /** @type {Map<number, Child[]>} */
  const ranks = new Map();
  for (const { rank, name, path, seconds } of report.open) {
    const spans = ranks.get(rank) ?? [];
    const joint = spans.length > 0 && muted(path.length > 1 ? " › " : " and ");
    ranks.set(rank, [...spans, joint, name, muted(` ${format.seconds(seconds)}`)]);
  }
  const rows = dead.map(({ rank, status, time }) => {
    const spans = ranks.get(rank);
    ranks.delete(rank);
    const fate = h("span", { class: "bad" }, `${status} ${format.seconds(time)} into the run`);
    const where = spans ? [", inside ", ...spans] : ", outside any timer";
    return [h("dt", {}, `Rank ${rank}`), h("dd", {}, fate, where)];
  });
  for (const [rank, spans] of ranks) rows.push([h("dt", {}, `Rank ${rank}`), h("dd", {}, spans)]);
  const list = (/** @type {Node[][]} */ some) => h("dl", { class: "entries" }, some.flat());
  const rest = rows.slice(OPEN_RANKS_SHOWN);
  const more = h("summary", {}, format.counted(rest.length, "more rank"));
  return card(
    report.status === "running" ? "Inside now" : `Inside when it ${report.status}`,
    [],
    list(rows.slice(0, OPEN_RANKS_SHOWN)),
    rest.length > 0 && h("details", {}, more, list(rest)),
    leftOut(report, "open"),
  );
}

/** @param {Report} report */
export function sites({ untimed, seconds }) {
  if (!untimed.sites?.length) return null;
  const rows = untimed.sites
    .filter((site, index) => index === 0 || (index < SITES_SHOWN && site.seconds >= seconds / 200))
    .map((site) => [
      clippedName(site.function),
      h(
        "span",
        { title: site.file },
        [site.file.split("/").at(-1), site.line].filter(Boolean).join(":"),
      ),
      `~${format.seconds(site.seconds)}`,
      `~${Math.max(1, Math.round((100 * site.seconds) / seconds))}%`,
    ]);
  return card(
    "Where the untimed time went",
    ["Sampled, so approximate"],
    table(["Function", "Line", ">Time", ">Share of run"], rows),
  );
}

/** @param {Report} report */
export function channels(report) {
  if (report.channels.length === 0) return null;
  /** @type {(source: string, figure: string) => string} */
  const marked = (source, figure) => (source === "estimated" ? `~${figure}` : figure);
  const gauged = report.channels.some(
    (each) => (each.utilization ?? each.peak_memory_bytes) != null,
  );
  const rows = report.channels.map((channel) => [
    h(
      "span",
      {},
      channel.name,
      " ",
      muted(channel.model),
      " ",
      !channel.counted && badge("not counted"),
    ),
    channel.host,
    channel.source,
    format.seconds(channel.seconds),
    marked(channel.source, format.watts(channel.watts)),
    marked(channel.source, format.joules(channel.joules)),
    ...(gauged
      ? [format.percent(channel.utilization), format.bytes(channel.peak_memory_bytes)]
      : []),
  ]);
  const headings = ["Channel", "Host", "Source", ">Read for", ">Mean power", ">Energy"];
  if (gauged) headings.push(">Mean utilisation", ">Peak memory");
  return card(
    "Energy channels",
    [],
    h("div", { class: "limited" }, table(headings, rows)),
    leftOut(report, "channels"),
  );
}

/** @param {Summary} run */
export function config({ config: entries = [], notes }) {
  if (entries.length === 0 && !notes) return null;
  const rows = entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return card(
    entries.length > 0 ? "Config" : "Notes",
    [],
    notes && h("p", { class: "wraps" }, notes),
    entries.length > 0 && h("dl", { class: "entries" }, rows),
  );
}
