// Quantities as the terminal shows them. A test holds these to src/support/units.c.

/** @typedef {number | null | undefined} Quantity */

const UNKNOWN = "–";

/**
 * @param {number} value
 * @param {number} decimals
 */
function fixed(value, decimals) {
  const scale = 10 ** decimals;
  const size = Math.round(Math.abs(value) * scale) / scale;
  return (value < 0 && size ? "-" : "") + size.toFixed(decimals);
}

/**
 * Three digits and a unit.
 * @param {Quantity} value
 * @param {string[]} units going up by thousands
 * @param {number} plain the index of the unit that `value` is in
 */
function scaled(value, units, plain) {
  if (value == null || !Number.isFinite(value)) return UNKNOWN;
  if (value === 0) return `0 ${units[plain]}`;
  let index = plain;
  for (; index > 0 && Math.abs(value) < 0.9995; index--) value *= 1000;
  for (; index + 1 < units.length && Math.abs(value) >= 999.5; index++) value /= 1000;
  const size = Math.abs(value);
  return `${fixed(value, Number(size < 9.995) + Number(size < 99.95))} ${units[index]}`;
}

/** @param {number} value */
const twoDigits = (value) => String(value).padStart(2, "0");

/** @param {Quantity} value */
export function seconds(value) {
  if (value == null || !(Math.abs(value) >= 59.95 && Math.abs(value) < 1e12))
    return scaled(value, ["ns", "µs", "ms", "s"], 3);
  const sign = value < 0 ? "-" : "";
  const whole = Math.round(Math.abs(value));
  if (whole < 3600) return `${sign}${Math.floor(whole / 60)}m ${twoDigits(whole % 60)}s`;
  const minutes = Math.floor((whole + 30) / 60);
  return `${sign}${Math.floor(minutes / 60)}h ${twoDigits(minutes % 60)}m`;
}

/** @param {Quantity} value */
export const joules = (value) => scaled(value, ["pJ", "nJ", "µJ", "mJ", "J", "kJ", "MJ", "GJ"], 4);

/** @param {Quantity} value */
export const watts = (value) => scaled(value, ["mW", "W", "kW", "MW"], 1);

/**
 * @param {Quantity} value
 * @param {boolean | undefined} estimated
 */
export const markedJoules = (value, estimated) =>
  (estimated && value != null ? "~" : "") + joules(value);

export const ESTIMATED = "~ estimated, not measured.";

/** @param {Quantity} value of work: 12.4k */
export function amount(value) {
  if (value != null && value > 0 && value < 0.9995) return plain(value, 3);
  return scaled(value, ["", "k", "M", "G", "T", "P", "E"], 0).replace(" ", "");
}

/** @param {Quantity} value */
export function bytes(value) {
  if (value == null) return UNKNOWN;
  return value >= 999.5 * 2 ** 20
    ? scaled(value / 2 ** 30, ["GiB"], 0)
    : scaled(value / 2 ** 20, ["MiB"], 0);
}

/** @param {{watts: number, margin: number}} resolved the margin is rounded up */
export function resolvedWatts({ watts: mean, margin }) {
  const decimals = Number(margin < 1) + Number(margin < 0.1);
  const half = Math.ceil(margin * 10 ** decimals) / 10 ** decimals;
  return `${fixed(mean, decimals)} ± ${fixed(half, decimals)} W`;
}

/** @param {number} value in joules */
export const wattHours = (value) =>
  scaled(value / 3600, ["nWh", "µWh", "mWh", "Wh", "kWh", "MWh"], 3);

/** @param {Quantity} fraction */
export function percent(fraction) {
  if (fraction == null) return UNKNOWN;
  return `${fixed(fraction * 100, Number(Math.abs(fraction) < 0.9995))}%`;
}

/** @param {Quantity} fraction */
export const change = (fraction) => (fraction && fraction > 0 ? "+" : "") + percent(fraction);

/** @param {Quantity} value */
export const count = (value) => (value == null ? UNKNOWN : value.toLocaleString("en-US"));

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {Quantity} value with no unit */
export const plain = (value, digits = 5) =>
  value == null ? UNKNOWN : String(Number(value.toPrecision(digits)));

/** @param {number} value */
export const grams = (value) => `${scaled(value, ["mg", "g", "kg", "t"], 1)} CO₂e`;

/** @param {Quantity} unixSeconds shown in the browser's zone */
export function date(unixSeconds) {
  if (unixSeconds == null) return UNKNOWN;
  const at = new Date(unixSeconds * 1000);
  const day = [at.getFullYear(), at.getMonth() + 1, at.getDate()].map(twoDigits).join("-");
  return `${day} ${twoDigits(at.getHours())}:${twoDigits(at.getMinutes())}`;
}

/** @param {string[]} path */
export const place = (path) => path.join(" › ");

/** @typedef {"seconds" | "joules" | "watts" | "plain"} Kind */

export const show = { seconds, joules, watts, plain };

/** @type {Record<Kind, [size: number, suffix: string][]>} */
// prettier-ignore
const AXIS_UNITS = {
  seconds: [[1e-9, " ns"], [1e-6, " µs"], [1e-3, " ms"], [1, " s"], [60, " min"], [3600, " h"]],
  joules: [[1e-6, " µJ"], [1e-3, " mJ"], [1, " J"], [1e3, " kJ"], [1e6, " MJ"], [1e9, " GJ"]],
  watts: [[1e-3, " mW"], [1, " W"], [1e3, " kW"], [1e6, " MW"]],
  plain: [[1, ""]],
};

/**
 * The one unit for an axis that reaches `largest`.
 * @param {Kind} kind
 * @param {number} largest
 */
export function axisUnit(kind, largest) {
  const units = AXIS_UNITS[kind];
  const [size, suffix] = units.findLast(([one]) => (largest || 2) >= 1.2 * one) ?? units[0];
  return { size, suffix };
}

/** @param {{id: string, name?: string | null}} run */
export const runName = (run) => run.name || run.id;

/**
 * Names that tell these runs apart: with the id where two share one.
 * @param {{id: string, name?: string | null}[]} runs
 */
export function runNames(runs) {
  const uses = new Map();
  for (const run of runs) uses.set(runName(run), uses.has(runName(run)));
  return runs.map((run) =>
    uses.get(runName(run)) && run.name ? `${run.name} (${run.id})` : runName(run),
  );
}
