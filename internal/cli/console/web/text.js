// Payloads and commands, which must read exactly as they are.
import { announce, h, number, put } from "./dom.js";
/** @import { View } from "./types" */

const rightToLeft = "[\\p{sc=Hebrew}\\p{sc=Arabic}\\p{sc=Syriac}\\p{sc=Thaana}\\p{sc=Nko}\\p{sc=Adlam}]";
const rightToLeftRun = new RegExp(`(${rightToLeft}(?:[\\p{M} ]*${rightToLeft})*\\p{M}*)`, "u");

/** Words of a right-to-left script would swap with the quotes and numbers beside them. @param {string} text */
const isolated = (text) => text.split(rightToLeftRun).map((part, i) => (i % 2 ? h("bdi", {}, part) : part));

/** @param {View["lines"][number]} line */
const textOf = (line) => line.parts.join("").replace(/,$/, "");

/** Scrolls to the first fault once the text is laid out. @param {HTMLElement} pre */
function revealMark(pre) {
  const mark = pre.querySelector("mark");
  if (!mark) return;
  const observer = new ResizeObserver(() => {
    if (!pre.clientHeight) return;
    observer.disconnect();
    pre.scrollTop += mark.getBoundingClientRect().top - pre.getBoundingClientRect().top - pre.clientHeight / 2;
  });
  observer.observe(pre);
}

/** @param {string} label @param {View} view @param {View} [earlier] Lines that it lacks are shown as changed. */
export function payload(label, view, earlier) {
  const known = earlier && !view.is_cut && new Set(earlier.lines.map(textOf));
  /** @param {string} text */
  const note = (text) => h("span", { class: "note" }, text);
  const pre = h("pre", { class: "payload", tabindex: 0, role: "group", "aria-label": label }, ...view.problems.map(note));
  for (const line of view.lines) {
    const parts = line.parts.flatMap((part, i) => (i % 2 ? h("mark", {}, ...isolated(part || " ")) : isolated(part)));
    const text = h("span", { class: !!known && !known.has(textOf(line)) && "changed" });
    for (const part of parts) text.append(part); // there may be more than a call takes
    pre.append(text, ...(line.notes ?? []).map(note));
    if (line.gap) pre.append(h("span", { class: "soft" }, `… ${number(line.gap)} bytes are left out; sluice dlq show prints them`));
  }
  revealMark(pre);
  return pre;
}

/** A command that wraps between its words, and never inside the dashes of a flag. @param {string} text */
export const words = (text) => text.split(/(\s+)/).map((word, i) => (i % 2 ? word : h("span", { class: "word" }, ...isolated(word))));

/** @param {string} text */
export function command(text) {
  const code = h("pre", {}, ...words(text));
  const copy = h("button", { type: "button" }, "Copy");
  copy.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(code);
    // Over plain HTTP there is no clipboard, and the selection must do.
    await navigator.clipboard?.writeText(text).then(() => {
      announce(put(copy, "Copied").textContent);
      getSelection()?.removeAllRanges();
    }, () => undefined);
  });
  return h("div", { class: "command" }, code, copy);
}
