// All that a page shows is in its URL, so that it can be reloaded and shared.

/** @typedef {Record<string, string | number | string[] | null | undefined>} Parameters */

// A saved report has no server, and keeps its state in the fragment.
const part = document.querySelector("script#run-data") ? "hash" : "search";

export const parameters = () => new URLSearchParams(location[part].slice(1));

/** @param {string} name */
export function numberParameter(name) {
  const value = Number(parameters().get(name) ?? NaN);
  return Number.isFinite(value) ? value : null;
}

/**
 * @param {Parameters} changes null or "" removes one
 * @param {URLSearchParams} [search]
 */
export function query(changes, search = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    search.delete(name);
    if (value != null && value !== "")
      for (const item of [value].flat()) search.append(name, String(item));
  }
  return search.toString();
}

/**
 * @param {string} path
 * @param {Parameters} values
 */
export const link = (path, values) => [path, query(values)].filter(Boolean).join("?");

/**
 * Changes the URL, with no new entry in the history.
 * @param {Parameters} changes
 */
export function remember(changes) {
  const url = new URL(location.href);
  url[part] = query(changes, parameters());
  history.replaceState(null, "", url);
  dispatchEvent(new Event("addresschange"));
}

/** The folder names of the selected runs. */
export const selectedRuns = () => [...new Set(parameters().getAll("run"))];
