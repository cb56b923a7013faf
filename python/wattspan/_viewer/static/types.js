// The server's replies. Figures are seconds, joules and watts; null is unknown. Times within a run
// count from its start.

/** @typedef {number | null} Figure */

/**
 * @typedef {object} Summary
 * @property {string} key the name of its folder; only in the list of runs
 * @property {string} id
 * @property {string} status
 * @property {string} [failure] why it cannot be read; it then has none of the rest
 * @property {string} [project]
 * @property {string | null} [name]
 * @property {number} [start] Unix time
 * @property {number} [seconds]
 * @property {Figure} [joules]
 * @property {boolean} [estimated]
 * @property {number} [ranks]
 * @property {string[]} [tags]
 * @property {[name: string, value: string][]} [config]
 * @property {string} [notes]
 * @property {number} [attempts]
 * @property {boolean} [damaged] part of it could not be read
 */

/** @typedef {{watts: number, margin: number, joules: Figure}} Resolved */

/**
 * @typedef {object} Timer a place in the call tree
 * @property {string} name
 * @property {string[]} path
 * @property {"host" | "gpu"} clock
 * @property {number} rank
 * @property {number} calls
 * @property {Figure} mean
 * @property {Figure} p50
 * @property {Figure} p95
 * @property {Figure} p99
 * @property {number} total
 * @property {number} self
 * @property {number} share of the run with any call open, one that has not ended too
 * @property {Figure} joules
 * @property {Figure} self_joules
 * @property {boolean} coarse
 * @property {Record<string, number>} work by unit
 * @property {Resolved | null} resolved
 * @property {string | null} unresolved why it is not
 */

/** @typedef {{function: string, file: string, line: Figure, seconds: number}} Site */

/**
 * @typedef {Pick<Timer, "path" | "calls" | "mean" | "p50" | "p95" | "p99" | "total" | "joules" |
 *   "work"> & {value: unknown, per_second: Record<string, Figure>,
 *   joules_per_unit: Record<string, Figure>}} Group a timer's calls with one value of a metadata key
 */

/**
 * @typedef {object} Lateness
 * @property {number} end its stretches divide the time up to this equally
 * @property {{first: number, last: number, late: Figure[], latest: number[]}[]} rows each is of the
 *   ranks from `first` to `last`. For each stretch it has the latest of them, and by what fraction
 *   that rank's work exceeds the median rank's
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {Figure} rank
 * @property {string[] | null} path
 * @property {string} message
 * @property {string} advice
 * @property {Figure} start null for the whole run
 * @property {Figure} end
 */

/**
 * @typedef {object} Report what `wattspan report --json` prints
 * @property {string} status
 * @property {number} seconds
 * @property {number} ranks
 * @property {Figure} joules
 * @property {Figure} rank the one that it is of
 * @property {boolean} estimated
 * @property {number} attempts
 * @property {number} steps
 * @property {Figure} joules_per_step
 * @property {Figure} [carbon_grams]
 * @property {Figure} [cost]
 * @property {Figure} [pue]
 * @property {string | null} energy_source
 * @property {Figure} energy_coverage
 * @property {{name: string, host: string | null, model: string | null, source: string, counted: boolean, seconds: number, joules: Figure, watts: Figure, utilization: Figure, peak_memory_bytes: Figure}[]} channels
 * @property {Timer[]} timers each parent before its children
 * @property {{seconds: number, joules: Figure, sites?: Site[]}} untimed
 * @property {Record<string, {total: number, per_second: Figure, joules_per_unit: Figure}>} work
 * @property {{rank: number, name: string, path: string[], seconds: number}[]} open
 * @property {Finding[]} findings
 * @property {string[]} warnings
 * @property {string[]} notes what the marks mean
 * @property {Record<string, number>} left_out how many each list lost, to keep the reply small
 */

/**
 * @typedef {object} Timing
 * @property {Summary} summary
 * @property {Report} report
 * @property {Figure} watts
 * @property {number[]} ranks
 * @property {{rank: number, status: string, time: number}[]} dead the latest attempt's ranks that
 *   crashed or failed while the run goes on
 * @property {Record<string, string>} singular of each unit of work
 * @property {Lateness | null} lateness
 * @property {number} lanes how many ranks a timeline holds
 * @property {number} end of the run, with any time in a queue
 */

/**
 * @typedef {object} EpochPoint `count` epochs from `number` on; figures are per epoch
 * @property {number} number from 1
 * @property {number} count
 * @property {number} step
 * @property {number} attempt from 0
 * @property {Figure} seconds of the reported rank
 * @property {Figure} calls
 * @property {number} least of any rank
 * @property {number} most
 * @property {number} slowest_rank
 * @property {boolean} stands_out that rank is clearly slower than every other
 * @property {boolean} replaced a later attempt did this step again
 * @property {Figure} joules of all ranks
 * @property {number} start of the epoch; of the slowest, if several
 * @property {number} end
 */

/**
 * @typedef {object} Epochs
 * @property {string[]} path
 * @property {string[]} epoch the path of the timer whose calls are the epochs
 * @property {number} rank
 * @property {EpochPoint[]} points
 * @property {Pick<EpochPoint, "attempt" | "replaced" | "stands_out">[]} marks one for each point,
 *   which the tab adds to it
 * @property {{from: number, to: number, calls: number}[]} bins
 */

/**
 * `path` indexes the timeline's paths. `kind` is 0 for a call, 1 for merged calls and 2 for an open
 * span. `start` (from the timeline's), `length` and `duration` (of the calls) are nanoseconds.
 * @typedef {[path: number, kind: number, start: number, length: number, duration: number,
 *   calls: number, step: number, joules: Figure, metadata?: string]} Block
 * @typedef {{kind: string, id: number, job: string, rows: Block[][]}} Track
 * @typedef {{rank: number, host: string, left_out: number, tracks: Track[], watts: Figure[]}} Lane
 * @typedef {{start: number, end: number, first: number, pixels: number, lanes: Lane[],
 *   paths: string[][]}} Timeline
 * @typedef {{start: number, end: number}} Stretch
 */

/**
 * @typedef {object} Source where the Timing tab gets its detail: the server, or a saved page
 * @property {(path: string[], per: Figure) => Promise<Epochs>} epochs `per` is the depth of the
 *   timer whose calls are the epochs; null leaves that to the analysis
 * @property {(stretch: Stretch, pixels: number, first: number) => Promise<Timeline>} timeline
 * @property {() => Promise<string[]>} metadataKeys
 * @property {(key: string) => Promise<Group[]>} groups
 */

/**
 * @typedef {object} ChartList
 * @property {Summary} summary
 * @property {number} rank
 * @property {{index: number, name: string, source: string, counted: boolean}[]} channels
 * @property {{key: string, kind: "logged" | "call" | "sum" }[]} scalars
 * @property {{path: string[], epoch: string, rank: number, coarse: boolean}[]} timers
 * @property {Record<string, number>} left_out
 */

/**
 * @typedef {{number: number, step: number, time: number, value: number, smooth?: number,
 *   after_gap?: boolean}} Dot `after_gap`: what came just before it is lost
 * @typedef {{count: number, not_finite: number, not_finite_step: number, not_positive: number,
 *   dots: Dot[]}} Curve
 */

export {};
