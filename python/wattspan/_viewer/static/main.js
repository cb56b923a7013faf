// The frame around the pages, and the way from a URL to its page.

import { remember } from "./address.js";
import { chartsPage } from "./charts.js";
import { diffPage } from "./diff.js";
import { fill, h, patch } from "./elements.js";
import { notePlace, placeOn } from "./places.js";
import { runsPage } from "./runs.js";
import { themePicker } from "./theme.js";
import { timingPage } from "./timing_page.js";
import { hideTip } from "./tooltip.js";
import { tradeoffPage } from "./tradeoff.js";
import { notice, problem } from "./widgets.js";

/** @type {Record<string, [title: string, (into: HTMLElement, signal: AbortSignal) => Promise<unknown>]>} */
const PAGES = {
  "/": ["Runs", runsPage],
  "/charts": ["Charts", chartsPage],
  "/timing": ["Timing", timingPage],
  "/diff": ["Diff", diffPage],
  "/tradeoff": ["Trade-off", tradeoffPage],
};

const nav = h("nav", { "aria-label": "Pages" });
const logo = h("img", { src: "/static/icon.svg", alt: "", width: 18, height: 18 });
const brand = h("a", { class: "brand" }, logo, "wattspan");
const trouble = h("div", { class: "stack" });
const notices = h("div", { class: "stack" });
const main = h("main");
let visit = new AbortController();

function drawNav() {
  notePlace();
  const links = Object.entries(PAGES).map(([path, [title]]) =>
    h("a", { href: placeOn(path), "aria-current": path === location.pathname && "page" }, title),
  );
  patch(nav, links);
  brand.href = placeOn("/");
}

function showPage() {
  visit.abort();
  visit = new AbortController();
  const [title, page] = PAGES[location.pathname];
  const content = h("div", { class: "stack" });
  document.title = `${title} · wattspan`;
  hideTip();
  drawNav();
  fill(main, fill(trouble), fill(notices), content);
  page(content, visit.signal);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const anchor = event.target instanceof Element && event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", anchor.href);
  scrollTo(0, 0);
  showPage();
}

document.body.prepend(h("header", { class: "top" }, h("div", {}, brand, nav, themePicker())), main);
addEventListener("click", followLink);
addEventListener("popstate", showPage);
addEventListener("addresschange", drawNav);
addEventListener("refreshed", (event) => {
  const { detail: failure } = /** @type {CustomEvent} */ (event);
  patch(trouble, failure && problem(failure));
});
addEventListener("dropped", (event) => {
  for (const key of /** @type {CustomEvent} */ (event).detail)
    notices.append(
      notice(`The run ${key} is no longer in this folder, and is no longer selected.`),
    );
});
// The cookie holds it now, and it must not be in a screenshot or a shared link.
remember({ token: null });
showPage();
