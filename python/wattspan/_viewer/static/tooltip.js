// The one tooltip. Plots use it too, as plotly's own would read users' names as markup.

import { fill, h } from "./elements.js";

/** @import { Child } from "./elements.js" */
/** @typedef {{title: Child, rows: ([Child, Child] | false)[], footer?: Child}} Tip */

const GAP = 14;
const box = h("div", { class: "tooltip", role: "tooltip", "aria-live": "polite", hidden: true });
document.body.append(box);
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
// A tip that a finger opened stays until the next touch.
addEventListener("pointerdown", hideTip, { capture: true });

/**
 * @param {number} x in the viewport
 * @param {number} y
 * @param {Tip} tip
 */
export function showTip(x, y, { title, rows, footer }) {
  const cells = rows.flatMap((row) => (row ? [h("dt", {}, row[0]), h("dd", {}, row[1])] : []));
  fill(box, h("strong", {}, title), h("dl", {}, cells), footer && h("p", {}, footer));
  box.hidden = false;
  const { width, height } = box.getBoundingClientRect();
  const left = x + GAP + width < document.documentElement.clientWidth ? x + GAP : x - GAP - width;
  const top = y + GAP + height < innerHeight ? y + GAP : y - GAP - height;
  box.style.translate = `${Math.max(4, left)}px ${Math.max(4, top)}px`;
}

export function hideTip() {
  box.hidden = true;
}
