// Builds elements. Strings always become text nodes, so users' text is never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * A function is a listener: `{onclick: ...}`. Null and false leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    // The content security policy refuses style attributes, but not the style object.
    else if (name === "style") element.style.cssText = String(value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children. Focus returns to the new element with the same `data-focus`, so
 * that a live update does not throw a keyboard user out.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const focused = active && parent.contains(active) ? active.getAttribute("data-focus") : null;
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.flat().filter(Boolean)));
  if (focused) focusOn(parent, focused, { preventScroll: true });
  return parent;
}

/**
 * @param {Element} parent
 * @param {string} key the `data-focus` of a descendant
 * @param {FocusOptions} [options]
 */
export function focusOn(parent, key, options) {
  const element = parent.querySelector(`[data-focus="${CSS.escape(key)}"]`);
  if (element instanceof HTMLElement) element.focus(options);
}

/**
 * @param {Child} title
 * @param {Child[]} tools shown beside the title
 * @param {...(Child | Child[])} body
 */
export function card(title, tools, ...body) {
  const heading = h("header", {}, h("h2", {}, title), h("div", { class: "tools" }, tools));
  return h("section", { class: "card" }, heading, ...body);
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
  const select = h(
    "select",
    { "aria-label": label, "data-focus": label, onchange: () => onchange(select.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return select;
}

/**
 * @param {string[]} headings those that start with `>` are of numbers, set to the right
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => (heading.startsWith(">") ? "number" : null));
  const head = headings.map((text, i) => h("th", { class: classes[i] }, text.replace(/^>/, "")));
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

/** @param {string} status */
export const statusPill = (status) => h("span", { class: `status ${status}` }, status);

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
    { class: "tile" },
    h("dt", {}, label),
    h("dd", { class: "value" }, value),
    h("dd", { class: "detail" }, detail),
  );
}

/** @param {...(Child | Child[])} children */
export const tiles = (...children) => h("dl", { class: "tiles" }, ...children);
