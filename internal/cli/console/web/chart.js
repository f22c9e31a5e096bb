import { counted, h, moment, number, put, svg } from "./dom.js";
/** @import { Chart } from "./types" */

/** @param {number[]} counts */
export const sum = (counts) => counts.reduce((a, b) => a + b, 0);

/** A count above 0 is always seen. @param {number} count @param {number} most */
const heightOf = (count, most) => (count ? Math.max(2, (100 * count) / most) : 0);

/** @param {string} kind @param {number} i @param {number} below @param {number} height */
const bar = (kind, i, below, height) => height > 0 && svg("rect", { class: kind, x: i + 0.1, width: 0.8, y: 100 - below - height, height });

/** @param {string} kind @param {number} steps @param {string} label @param {import("./types").Child[]} bars */
const frame = (kind, steps, label, bars) => svg("svg", { class: kind, viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...bars);

/** @param {number[]} counts */
export const sparkline = (counts) =>
  frame("spark", counts.length, `Over time: ${counts.join(", ")}`, counts.map((count, i) => bar("failures", i, 0, heightOf(count, Math.max(...counts)))));

const kinds = /** @type {const} */ (["failures", "facts", "skipped"]);

/** @param {Chart} chart */
const highest = (chart) => Math.max(...chart.facts.map((_, i) => sum(kinds.map((kind) => chart[kind][i]))));

/** Failures stand on the axis, where their heights can be compared. @param {Chart} chart @param {string} size */
export function bars(chart, size) {
  const most = highest(chart);
  return frame(size, chart.facts.length, `${kinds.map((kind) => `${number(sum(chart[kind]))} ${kind}`).join(", ")} over time`,
    chart.facts.flatMap((_, i) => {
      const heights = kinds.map((kind) => heightOf(chart[kind][i], most));
      const fit = Math.min(1, 100 / sum(heights));
      return kinds.map((kind, k) => bar(kind, i, fit * sum(heights.slice(0, k)), fit * heights[k]));
    }));
}

/** @param {number} seconds */
function span(seconds) {
  const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "days"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

/** The second that is being read. It outlasts a chart that newer figures replace. @type {number | undefined} */
let readAt;
addEventListener("hashchange", () => { readAt = undefined; });

/** The bars with their axis, and a reading of the one that a pointer, a finger or the arrow keys are on. @param {Chart} chart */
export function traffic(chart) {
  const steps = chart.facts.length;
  const picture = bars(chart, "chart");
  const cursor = svg("rect", { class: "cursor", x: -1, y: 0, width: 1, height: 100 });
  const reading = h("div", { class: "row soft reading", role: "status" });
  const scale = highest(chart) ? `The highest bar is ${counted(highest(chart), "event")} in ${span(chart.step)}.` : "No event came in this range.";
  let at = -1;
  /** @param {number} i A step, or -1 for all. */
  const read = (i) => {
    at = i;
    readAt = i < 0 ? undefined : chart.from + i * chart.step;
    cursor.setAttribute("x", String(i));
    const [start, end] = [Math.max(chart.since, readAt ?? 0), Math.min(chart.until, (readAt ?? 0) + chart.step)];
    put(reading,
      ...kinds.map((kind) => (kind !== "skipped" || sum(chart.skipped) > 0) && h("span", { class: `key ${kind}` }, `${number(i < 0 ? sum(chart[kind]) : chart[kind][i])} ${kind}`)),
      i < 0 ? scale : `in ${span(end - start)} from ${moment(1000 * start)}`);
  };
  /** @param {number} i */
  const moveTo = (i) => read(Math.min(Math.max(i, 0), steps - 1));
  /** @param {PointerEvent} event */
  const point = (event) => {
    const box = picture.getBoundingClientRect();
    moveTo(Math.floor((steps * (event.clientX - box.left)) / box.width));
  };
  picture.prepend(cursor);
  picture.id = "chart";
  picture.setAttribute("tabindex", "0");
  picture.addEventListener("pointerdown", point);
  picture.addEventListener("pointermove", point);
  picture.addEventListener("keydown", (event) => {
    if (event.key === "ArrowLeft") moveTo(at < 0 ? steps : at - 1);
    if (event.key === "ArrowRight") moveTo(at + 1);
    if (event.key === "Tab" || event.key === "Escape") read(-1);
  });
  picture.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && read(-1)); // a finger leaves as it is lifted
  if (readAt === undefined) read(-1);
  else moveTo(Math.floor((readAt - chart.from) / chart.step));
  return h("div", { class: "stack" }, reading, picture,
    h("div", { class: "row spread soft" }, h("span", {}, moment(1000 * chart.since)), h("span", {}, moment(1000 * chart.until))));
}
