// Makes elements, and brings those on the page up to date. Strings always become text nodes, so
// users' text is never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {(event: any) => void} Listener */
/** @typedef {Record<string, string | number | boolean | null | undefined | Listener>} Attributes */

/** @type {WeakMap<EventTarget, Map<string, Listener>>} */
const listeners = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  if (event.currentTarget) listeners.get(event.currentTarget)?.get(event.type)?.(event);
}

/**
 * @param {Element} element
 * @param {Map<string, Listener>} byType these replace all that it had
 */
function listen(element, byType) {
  listeners.set(element, byType);
  for (const type of byType.keys()) element.addEventListener(type, dispatch);
}

/** @param {(Child | Child[])[]} children */
const nodesOf = (children) =>
  children.flat().flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child) : child;
  });

/**
 * A function is a listener: `{onclick: ...}`. Null and false leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const byType = new Map();
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") byType.set(name.slice(2), value);
    // The content security policy refuses style attributes, but not the style object.
    else if (name === "style") element.style.cssText = String(value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  if (byType.size > 0) listen(element, byType);
  element.append(...nodesOf(children));
  return element;
}

/**
 * @param {Element} parent
 * @param {string} key the `data-key` of a descendant
 * @param {FocusOptions} [options]
 */
export function focusOn(parent, key, options) {
  const element = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (element instanceof HTMLElement) element.focus(options);
}

/**
 * Makes these the element's children. One that is already in its place is not touched.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const nodes = nodesOf(children);
  const kept = new Set(nodes);
  const active = document.activeElement;
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  // Moving an element takes its focus away.
  if (active instanceof HTMLElement && active !== document.activeElement)
    active.focus({ preventScroll: true });
  return parent;
}

/** @param {Node} node */
const keyOf = (node) =>
  node instanceof HTMLElement ? `${node.tagName} ${node.dataset.key ?? ""}` : "text";

/**
 * Makes the element's children look and act like these, by changing the ones that it has. A click
 * that is half done, selected text, the focus and a scroll position all outlast that. An old child
 * stands in for the next new one with its tag and `data-key`, so keep no reference to a new one.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...(Child | Child[])} children
 */
export function patch(parent, ...children) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const child of [...parent.childNodes].reverse()) {
    const alike = spare.get(keyOf(child)) ?? [];
    alike.push(child);
    spare.set(keyOf(child), alike);
  }
  const nodes = nodesOf(children).map((wanted) => {
    const old = spare.get(keyOf(wanted))?.pop();
    if (old instanceof Text && wanted instanceof Text) patchText(old, wanted.data);
    if (old instanceof HTMLElement && wanted instanceof HTMLElement) patchElement(old, wanted);
    return old ?? wanted;
  });
  return fill(parent, nodes);
}

/**
 * @param {Text} node
 * @param {string} text
 */
function patchText(node, text) {
  if (node.data === text) return;
  const selection = getSelection();
  const range = selection?.rangeCount ? selection.getRangeAt(0) : null;
  const [start, end] = [range?.startOffset ?? 0, range?.endOffset ?? 0].map((offset) =>
    offset === node.length ? text.length : Math.min(offset, text.length),
  );
  node.data = text;
  if (range?.endContainer === node) range.setEnd(node, end);
  if (range?.startContainer === node) range.setStart(node, start);
}

/**
 * @param {HTMLElement} element
 * @param {HTMLElement} wanted
 */
function patchElement(element, wanted) {
  for (const name of new Set([...element.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a <details> is open is the user's choice.
    if (name === "open" || value === element.getAttribute(name)) continue;
    if (value == null) element.removeAttribute(name);
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  listen(element, listeners.get(wanted) ?? new Map());
  const value = wanted instanceof HTMLSelectElement && wanted.value;
  patch(element, [...wanted.childNodes]);
  if (element instanceof HTMLInputElement) element.checked = wanted.hasAttribute("checked");
  if (element instanceof HTMLSelectElement && value !== false && element.value !== value)
    element.value = value;
}
