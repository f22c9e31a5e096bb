// Draws the page that the link names: #/streams/NAME, then /groups/FINGERPRINT or /letters/ID. A search is #/?find=QUERY.
import { ask, link, Locked, rangeIn, refresh, Refusal, remember, route, useToken } from "./api.js";
import { ago, byID, h, messageOf, put, renewAges, tag, update } from "./dom.js";
import { groupPage, letterPage } from "./letters.js";
import { showLatestRun } from "./runs.js";
import { searchPage } from "./search.js";
import { streamPage } from "./stream.js";
import { streamsPage } from "./streams.js";
/** @import { Page, Place, Status } from "./types" */

/** In milliseconds: between looks at the tables, until a slow first look is named, and until a range has moved on. */
const [lookEvery, patience, redrawEvery] = [2000, 1500, 30000];

/** @returns {Place} */
function placeOf() {
  const { pathname, searchParams } = new URL(location.hash.slice(1) || "/", location.origin);
  const [stream = "", kind = "", key = ""] = pathname.split("/").slice(2).map(decodeURIComponent);
  return { stream, kind, key, options: searchParams };
}

/** @param {Place} place */
function drawTrail(place) {
  document.title = [place.key, place.stream, "sluice"].filter(Boolean).join(" · ");
  put(byID("trail"), h("a", { class: "home", href: "#/" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "sluice"),
    ...(place.stream ? [h("span", {}, "/"), h("a", { href: link(place) }, place.stream)] : []),
    ...(place.key ? [h("span", {}, "/"), h("span", { class: "mono" }, place.key)] : []));
}

/** @param {string} message */
function lock(message) {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  /** @type {EventListener} */
  const submit = (event) => {
    event.preventDefault();
    useToken(token.value.trim());
    show();
  };
  put(byID("page"), h("form", { class: "card lock", submit },
    h("h1", {}, "This console needs its token"), h("label", {}, "Token", token), h("p", { class: "alert", role: "alert" }, message), h("button", { class: "primary" }, "Open")));
  token.focus();
}

/** Ends early on a call of refresh, or when the tab is looked at again. A hidden tab waits for that. @param {AbortSignal} signal */
function pause(signal) {
  const waking = new AbortController();
  return new Promise((resolve) => {
    const options = { signal: waking.signal };
    addEventListener("refresh", resolve, options);
    document.addEventListener("visibilitychange", resolve, options);
    signal.addEventListener("abort", resolve, options);
    if (!document.hidden) setTimeout(resolve, lookEvery);
  }).finally(() => waking.abort());
}

/** @param {Place} place @param {unknown} error */
function failure(place, error) {
  const wayOut = error instanceof Refusal && rangeIn(place) && h("a", { href: location.hash.split("?")[0] }, "Show all time");
  return h("div", { class: "stack" }, h("p", { class: "alert", role: "alert" }, messageOf(error)), h("div", { class: "row" }, h("button", { id: "again", click: refresh }, "Try again"), wayOut));
}

let drawnPath = "";

/** Puts a new page where it was left, or else at its top. */
function arrive() {
  const [path] = location.hash.split("?");
  if (history.state?.y !== undefined || path !== drawnPath) scrollTo(0, history.state?.y ?? 0);
  drawnPath = path;
  const isTyping = document.activeElement === query && query.value !== (placeOf().options.get("find") ?? "");
  if (!isTyping) byID("page").focus({ preventScroll: true });
}

/** A scroll may end after a link was followed, and must not count for the new page. */
function rememberScroll() {
  if (location.hash.split("?")[0] === drawnPath && !byID("page").hasAttribute("aria-busy")) remember({ y: scrollY });
}

/** Keeps a page up to date until the signal. @param {Place} place @param {Page} page @param {AbortSignal} signal */
async function follow(place, page, signal) {
  const main = byID("page");
  let [version, drawnAt, isNew] = ["", 0, true];
  while (!signal.aborted) {
    let slow = 0;
    try {
      /** @type {Status} */
      const status = await ask("console", undefined, signal);
      put(byID("mode"), status.read_only && tag("", "read-only"));
      showLatestRun(status.run);
      const waiting = h("p", { class: "soft", role: "status" }, `Waiting for ${status.place}…`);
      if (isNew) slow = setTimeout(() => put(main, waiting).removeAttribute("aria-busy"), patience);
      const began = new Date().toISOString();
      let isWhole = true;
      const isDue = !version || Date.now() - drawnAt > redrawEvery;
      if (isDue || version !== (await ask(route(place.stream, "version"), undefined, signal)).version) {
        const drawn = await page(signal);
        if (signal.aborted) return;
        if (!drawnAt) put(main); // like parts of the page before would act on that
        isWhole = update(main, drawn.sections.flatMap((section) => section || []));
        [version, drawnAt] = [(isWhole && drawn.version) || "", Date.now()];
      }
      if (isWhole) put(byID("age"), "Figures from ", ago(began));
      put(byID("trouble"));
      main.classList.remove("stale");
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Locked) return lock(error.message);
      version = "";
      if (!drawnAt) update(main, [failure(place, error)]);
      else put(byID("trouble"), `These figures are not up to date. ${messageOf(error)}`);
      main.classList.toggle("stale", drawnAt > 0);
    } finally {
      clearTimeout(slow);
      if (!signal.aborted) main.removeAttribute("aria-busy");
    }
    if (isNew) arrive();
    isNew = false;
    await pause(signal);
  }
}

let showing = new AbortController();
const query = /** @type {HTMLInputElement} */ (byID("query"));

function show() {
  showing.abort();
  showing = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const id of ["age", "trouble"]) put(byID(id));
  let place;
  try {
    place = placeOf();
  } catch {
    put(byID("page"), h("p", { class: "alert", role: "alert" }, "This link is broken."), h("a", { href: "#/" }, "All streams"));
    return;
  }
  drawTrail(place);
  byID("page").setAttribute("aria-busy", "true");
  query.value = place.options.get("find") ?? "";
  const ofStream = !place.key ? streamPage : place.kind === "letters" ? letterPage : groupPage;
  follow(place, (place.stream ? ofStream : query.value ? searchPage : streamsPage)(place), showing.signal);
}

const themes = ["system", "light", "dark"];

/** @param {string} theme */
function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  put(byID("theme"), `Theme: ${theme}`);
}

byID("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const hash = `#/?${new URLSearchParams({ find: query.value })}`;
  if (location.hash === hash) show();
  location.hash = hash;
});
byID("theme").addEventListener("click", () => useTheme(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length]));
useTheme(localStorage.getItem("theme") ?? themes[0]);
history.scrollRestoration = "manual"; // the browser would restore it before the page is there
for (const name of ["click", "scrollend"]) addEventListener(name, rememberScroll, true);
addEventListener("hashchange", show);
setInterval(renewAges, 1000);
show();
