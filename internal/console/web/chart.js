import { counted, h, moment, number, put, svg } from "./dom.js";
/** @import { Chart } from "./types" */

/** @param {number[]} counts */
const sum = (counts) => counts.reduce((a, b) => a + b, 0);

/** A count above 0 is always seen. @param {number} count @param {number} most */
const heightOf = (count, most) => (count ? Math.max(2, (100 * count) / most) : 0);

/** @param {string} kind @param {number} i @param {number} below @param {number} height */
const bar = (kind, i, below, height) => height > 0 && svg("rect", { class: kind, x: i + 0.1, width: 0.8, y: 100 - below - height, height });

/** @param {string} kind @param {number} steps @param {string} label @param {import("./types").Child[]} bars */
const frame = (kind, steps, label, bars) => svg("svg", { class: kind, viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...bars);

/** @param {number[]} counts */
export const sparkline = (counts) =>
  frame("spark", counts.length, `Over time: ${counts.join(", ")}`, counts.map((count, i) => bar("failures", i, 0, heightOf(count, Math.max(...counts)))));

/** @param {Chart} chart */
const highest = (chart) => Math.max(...chart.facts.map((facts, i) => facts + chart.failures[i]));

/** Failures stand on the axis, where their heights can be compared. @param {Chart} chart @param {string} kind */
export function bars(chart, kind) {
  const most = highest(chart);
  return frame(kind, chart.facts.length, `${number(sum(chart.facts))} facts and ${number(sum(chart.failures))} failures over time`,
    chart.facts.flatMap((facts, i) => {
      const failures = heightOf(chart.failures[i], most);
      return [bar("failures", i, 0, failures), bar("facts", i, failures, Math.min(100 - failures, heightOf(facts, most)))];
    }));
}

/** @param {number} seconds */
function span(seconds) {
  const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "days"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

/** The bars with their axis, and a reading of the one that the pointer or the arrow keys are on. @param {Chart} chart */
export function traffic(chart) {
  const steps = chart.facts.length;
  const picture = bars(chart, "chart");
  const cursor = svg("rect", { class: "cursor", x: -1, y: 0, width: 1, height: 100 });
  const reading = h("div", { class: "row soft", role: "status" });
  const scale = highest(chart) ? `The highest bar is ${counted(highest(chart), "event")} in ${span(chart.step)}.` : "No event came in this range.";
  let at = -1;
  /** @param {number} i A step, or -1 for all. */
  const read = (i) => {
    at = i;
    cursor.setAttribute("x", String(i));
    put(reading,
      h("span", { class: "key" }, `${number(i < 0 ? sum(chart.facts) : chart.facts[i])} facts`),
      h("span", { class: "key failures" }, `${number(i < 0 ? sum(chart.failures) : chart.failures[i])} failures`),
      i < 0 ? scale : `in ${span(chart.step)} from ${moment(1000 * (chart.from + i * chart.step))}`);
  };
  /** @param {number} i */
  const moveTo = (i) => read(Math.min(Math.max(i, 0), steps - 1));
  picture.prepend(cursor);
  picture.setAttribute("tabindex", "0");
  picture.addEventListener("pointermove", (event) => {
    const box = picture.getBoundingClientRect();
    moveTo(Math.floor((steps * (event.clientX - box.left)) / box.width));
  });
  picture.addEventListener("keydown", (event) => {
    if (event.key === "ArrowLeft") moveTo(at < 0 ? steps : at - 1);
    if (event.key === "ArrowRight") moveTo(at + 1);
  });
  for (const name of ["pointerleave", "blur"]) picture.addEventListener(name, () => read(-1));
  read(-1);
  return h("div", { class: "stack" }, reading, picture,
    h("div", { class: "row spread soft" }, h("span", {}, moment(1000 * chart.from)), h("span", {}, moment(1000 * (chart.from + steps * chart.step)))));
}
