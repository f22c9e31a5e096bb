// Draws the page that the link names: #/streams/NAME, then /groups/FINGERPRINT or /letters/ID.
import { link, Locked, reload, useToken } from "./api.js";
import { byID, h, messageOf, put } from "./dom.js";
import { groupPage, letterPage } from "./letters.js";
import { streamPage, streamsPage } from "./streams.js";
/** @import { Child, Place } from "./types" */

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
  // A header cannot carry other characters, and one that was kept would fail every request.
  const token = h("input", { id: "token", type: "password", pattern: "[ -~]+", required: true, autocomplete: "current-password" });
  /** @type {EventListener} */
  const submit = (event) => {
    event.preventDefault();
    useToken(token.value.trim());
    reload();
  };
  return h("form", { class: "card lock", submit },
    h("h1", {}, "This console needs its token"), h("label", {}, "Token", token), h("p", { class: "alert", role: "alert" }, message || null), h("button", { class: "primary" }, "Open"));
}

let draws = 0;
let drawnPath = "";

async function draw() {
  const page = byID("page");
  const mine = ++draws;
  page.setAttribute("aria-busy", "true");
  /** @type {Child[]} */
  let children;
  try {
    const place = placeOf();
    drawTrail(place);
    children = await (!place.stream ? streamsPage : !place.key ? streamPage : place.kind === "letters" ? letterPage : groupPage)(place);
  } catch (error) {
    children = error instanceof Locked ? [lock(error.message)] : [h("p", { class: "alert", role: "alert" }, messageOf(error)), h("p", {}, h("button", { click: reload }, "Try again"))];
  }
  if (mine !== draws) return;
  put(page, ...children).removeAttribute("aria-busy");
  const [path] = location.hash.split("?");
  if (path !== drawnPath) scrollTo(0, 0);
  drawnPath = path;
  (document.getElementById("token") ?? page).focus({ preventScroll: true });
}

const themes = ["system", "light", "dark"];

/** @param {string} theme */
function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  put(byID("theme"), `Theme: ${theme}`);
}

byID("theme").addEventListener("click", () => useTheme(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length]));
useTheme(localStorage.getItem("theme") ?? themes[0]);
addEventListener("hashchange", draw);
draw();
