// Elements are only ever built from text nodes, so a payload cannot become markup.
/** @import { Child, View } from "./types" */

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

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function put(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child !== null && child !== undefined));
  return element;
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

/** @param {string | undefined} at */
export function ago(at) {
  if (!at) return "never";
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  /** @type {[number, string][]} */
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"]];
  const unit = units.find(([size]) => seconds >= size);
  return h("time", { datetime: at, title: moment(at) }, unit ? `${counted(Math.floor(seconds / unit[0]), unit[1])} ago` : "just now");
}

/** @param {[string, Child, string?][]} all Each a name, a value, and perhaps a class. */
export const figures = (all) =>
  h("dl", { class: "figures" }, ...all.map(([name, value, tone]) => h("div", {}, h("dt", {}, name), h("dd", { class: tone }, value))));

/** @param {string} title @param {Child} beside @param {Child[]} children */
export const card = (title, beside, ...children) =>
  h("section", { class: "card" }, h("div", { class: "row spread" }, h("h2", {}, title), beside), ...children);

/** @param {[string, string][]} columns Each a heading and a class. @param {Child[][]} rows */
export const table = (columns, rows) =>
  h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, ...columns.map(([name, kind]) => h("th", { scope: "col", class: kind }, name)))),
    h("tbody", {}, ...rows.map((cells) => h("tr", {}, ...cells.map((cell, i) => h("td", { class: columns[i][1] }, cell)))))));

/** @param {View["lines"][number]} line */
const textOf = (line) => line.parts.join("").replace(/,$/, "");

/** @param {string} label @param {View} view @param {View} [earlier] Lines that it lacks are shown as changed. */
export function payload(label, view, earlier) {
  const known = earlier && new Set(earlier.lines.map(textOf));
  /** @param {string} text */
  const note = (text) => h("span", { class: "note" }, text);
  return h("pre", { class: "payload", tabindex: 0, role: "group", "aria-label": label },
    ...view.problems.map(note),
    ...view.lines.flatMap((line) => [
      h("span", { class: known && !known.has(textOf(line)) && "changed" }, ...line.parts.map((part, i) => (i % 2 ? h("mark", {}, part || " ") : part))),
      ...(line.notes ?? []).map(note),
    ]),
    view.is_cut && h("span", { class: "soft" }, "… sluice dlq show prints the rest"));
}

/** A command that wraps between its words, and never inside the dashes of a flag. @param {string} text */
export const words = (text) => text.split(/( +)/).map((word, i) => (i % 2 ? word : h("span", { class: "word" }, word)));

/** @param {string} text */
export function command(text) {
  const code = h("pre", {}, ...words(text));
  const copy = h("button", { type: "button" }, "Copy");
  copy.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(code);
    // Over plain HTTP there is no clipboard, and the selection must do.
    await navigator.clipboard?.writeText(text).then(() => announce(put(copy, "Copied").textContent), () => undefined);
  });
  return h("div", { class: "command" }, code, copy);
}
