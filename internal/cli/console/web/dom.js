// Elements are only ever built from text nodes, so a payload cannot become markup.
/** @import { Child } from "./types" */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number | boolean | undefined | EventListener>} attributes A function listens for the event of its name.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return put(element, ...children);
}

/** Such a mark would reorder the text around it. @param {string} text */
const spelledOut = (text) => text.replace(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {Child[]} children */
const present = (children) => children.flatMap((child) => (!child ? [] : typeof child === "string" ? spelledOut(child) : child));

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function put(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** @param {Element} element */
const identityOf = (element) => element.id || element.getAttribute("href") || element.getAttribute("aria-label");

/**
 * Is put for a page that is in use: it leaves what has not changed or is selected, and keeps the focus.
 * @param {Element} element
 * @param {Element[]} sections
 * @returns {boolean} Whether all is up to date.
 */
export function update(element, sections) {
  const focused = document.activeElement;
  const selection = getSelection();
  const old = [...element.children];
  const kept = sections.map((section, i) => {
    const isSelected = old.length === sections.length && !!selection?.toString() && selection.containsNode(old[i], true);
    return (!old.includes(section) && (old.find((each) => each.isEqualNode(section)) ?? (isSelected && old[i]))) || section;
  });
  for (const section of old) if (!kept.includes(section)) section.remove();
  for (const [i, section] of kept.entries()) if (element.children[i] !== section) element.insertBefore(section, element.children[i] ?? null);
  if (focused && !focused.isConnected && identityOf(focused)) {
    const heir = [...element.querySelectorAll(focused.tagName)].find((each) => identityOf(each) === identityOf(focused));
    /** @type {HTMLElement | undefined} */ (heir)?.focus({ preventScroll: true });
  }
  return kept.every((section, i) => section.isEqualNode(sections[i]));
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Parameters<typeof fill>[1]} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Parameters<typeof fill>[1]} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Tells a screen reader. @param {string} text */
export const announce = (text) => put(byID("announcer"), text);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number | undefined} n */
export const number = (n) => (n ?? 0).toLocaleString("en-US");

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Never rounds to none or all. @param {number | null} share */
export function percent(share) {
  if (share === null) return "–";
  if (share > 0 && share < 0.001) return "<0.1%";
  return share > 0.999 && share < 1 ? ">99.9%" : `${Number((100 * share).toFixed(1))}%`;
}

/** @param {number | string} at Milliseconds, or RFC 3339. */
export const moment = (at) => `${new Date(at).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** @param {string} at */
function age(at) {
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  /** @type {[number, string][]} */
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"], [10, ""]];
  const unit = units.find(([size]) => seconds >= size);
  if (!unit) return "just now";
  return `${unit[1] ? counted(Math.floor(seconds / unit[0]), unit[1]) : counted(Math.floor(seconds), "second")} ago`;
}

/** @param {string | undefined} at */
export const ago = (at) => (at ? h("time", { datetime: at, title: moment(at) }, age(at)) : "never");

/** Lets time pass for all that ago has made. */
export function renewAges() {
  for (const time of document.querySelectorAll("time")) if (time.textContent !== age(time.dateTime)) put(time, age(time.dateTime));
}

/** @param {string} tone @param {string} text */
export const tag = (tone, text) => h("span", { class: `tag ${tone}` }, text);

/** @param {[string, Child, string?][]} all Each a name, a value, and perhaps a class. */
export const figures = (all, size = "") =>
  h("dl", { class: `figures ${size}`.trim() }, ...all.map(([name, value, tone]) => h("div", {}, h("dt", {}, name), h("dd", { class: tone }, value))));

/** @param {Child[][]} pairs */
export const details = (pairs) => h("dl", { class: "details" }, ...pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", { class: "mono" }, value)]));

/** @param {string} title @param {Child} beside @param {Child[]} children */
export const card = (title, beside, ...children) =>
  h("section", { class: "card" }, h("div", { class: "row spread" }, h("h2", {}, title), beside), ...children);

/** @param {[string, string][]} columns Each a heading and a class. @param {Child[][]} rows */
export const table = (columns, rows) =>
  h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, ...columns.map(([name, kind]) => h("th", { scope: "col", class: kind }, name)))),
    h("tbody", {}, ...rows.map((cells) => h("tr", {}, ...cells.map((cell, i) => h("td", { class: columns[i][1], "data-name": columns[i][0] }, cell)))))));
