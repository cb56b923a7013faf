// The small parts that pages are made of.

import { h } from "./elements.js";

/** @import { Child } from "./elements.js" */

const WHOLE_TEXT = 32;
const KEPT_ENDING = 14;

/**
 * @param {Child} title
 * @param {Child[]} tools shown beside the title
 * @param {...(Child | Child[])} body
 */
export function card(title, tools, ...body) {
  const heading = h("header", {}, h("h2", {}, title), h("div", { class: "tools" }, tools));
  return h(
    "section",
    { class: "card", "data-key": typeof title === "string" && title },
    heading,
    ...body,
  );
}

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {string} [label] for a button whose text is a symbol
 */
export function button(text, onclick, label) {
  return h("button", { type: "button", onclick, "aria-label": label, title: label }, text);
}

/**
 * A row of radio buttons.
 * @param {string} label
 * @param {Record<string, string>} options the text of each value
 * @param {string} chosen
 * @param {(value: string) => void} onchange
 */
export function switcher(label, options, chosen, onchange) {
  const choices = Object.entries(options).map(([value, text]) => {
    const input = h("input", {
      type: "radio",
      name: label,
      checked: value === chosen,
      onchange: () => onchange(value),
    });
    return h("label", {}, input, h("span", {}, text));
  });
  return h("div", { class: "switcher", role: "radiogroup", "aria-label": label }, choices);
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} onchange
 */
export function picker(label, options, chosen, onchange) {
  return h(
    "select",
    { "aria-label": label, "data-key": label, onchange: ({ target }) => onchange(target.value) },
    options.map(([value, text]) =>
      h("option", { value, selected: value === chosen, "data-key": value }, text),
    ),
  );
}

/**
 * @param {string} label
 * @param {string | null} value
 * @param {(value: string) => void} oninput
 */
export function searchBox(label, value, oninput, placeholder = label) {
  const attributes = { type: "search", placeholder, "aria-label": label, value };
  return h("input", { ...attributes, oninput: ({ target }) => oninput(target.value) });
}

/**
 * The heading of a column that a click sorts by. `sort` is a column's name, after `-` to descend.
 * @param {{name: string, title: string, number?: boolean}} column numbers start from the largest
 * @param {string} sort
 * @param {(sort: string) => void} onchange
 */
export function sortHeading({ name, title, number }, sort, onchange) {
  const order = { [name]: "ascending", [`-${name}`]: "descending" }[sort];
  const descend = order ? order === "ascending" : number;
  const onclick = () => onchange(descend ? `-${name}` : name);
  const control = h("button", { class: "bare", onclick }, title);
  return h("th", { class: number && "number", "aria-sort": order }, control);
}

/**
 * One line. A long name loses its middle, as names that begin alike differ at the end.
 * @param {string} name
 */
export function clippedName(name) {
  const letters = [...name];
  if (letters.length <= WHOLE_TEXT) return h("span", { class: "clipped", title: name }, name);
  const ending = letters.splice(-KEPT_ENDING);
  const parts = [letters, ending].map((part) => h("span", {}, part.join("")));
  return h("span", { class: "clipped in-two", title: name }, parts);
}

/**
 * @param {string[]} headings those that start with `>` are of numbers, set to the right.
 *   A user's text goes after a space, in case it starts so
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => (heading.startsWith(">") ? "number" : null));
  const head = headings.map((text, i) => h("th", { class: classes[i] }, text.replace(/^[> ]/, "")));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, i) => h("td", { class: classes[i] }, cell)),
    ),
  );
  return scroller(h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {Child} content that may be wider than the page */
export const scroller = (content) => h("div", { class: "scroller" }, content);

/** @param {...Child} text */
export const note = (...text) => h("p", { class: "note" }, ...text);

/** @param {...Child} text */
export const muted = (...text) => h("span", { class: "muted" }, ...text);

/** @param {string} text */
export const badge = (text) => h("span", { class: "badge" }, text);

/** @param {string} colour */
export const swatch = (colour) => h("span", { class: "swatch", style: `background:${colour}` });

/** @param {{status: string, damaged?: boolean}} run */
export function runStatus({ status, damaged }) {
  const title = "Part of this run's files could not be read. What it held is left out.";
  return [
    h("span", { class: `status ${status}` }, status),
    damaged && h("span", { class: "badge bad", title }, "partly damaged"),
  ];
}

/** @param {...Child} text what the user should know before reading on */
export const notice = (...text) => h("p", { class: "notice", role: "status" }, ...text);

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  return h("p", { class: "problem", role: "alert" }, message);
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [detail]
 */
export function tile(label, value, detail) {
  return h(
    "div",
    { class: "tile", "data-key": label },
    h("dt", {}, label),
    h("dd", { class: "value" }, value),
    h("dd", { class: "detail" }, detail),
  );
}

/** @param {...(Child | Child[])} children */
export const tiles = (...children) => h("dl", { class: "tiles" }, ...children);
