// How far a stream has come: its rate, lag, completeness and last audit.
import { ask, route } from "./api.js";
import { ago, card, counted, figures, h, moment, number, table, update } from "./dom.js";
/** @import { Standing } from "./types" */

/** @param {number} rate */
const perSecond = (rate) => `${rate >= 10 ? number(Math.round(rate)) : rate > 0 && rate < 0.1 ? "<0.1" : Number(rate.toFixed(1))}/s`;

/** @param {Standing} standing */
function lag({ lag: lags, error, knows_sources: isKnown }) {
  /** @type {Map<string, number>} */
  const byUnit = new Map();
  for (const { unit, amount } of lags) byUnit.set(unit, (byUnit.get(unit) ?? 0) + amount);
  return [...byUnit].map(([unit, amount]) => counted(amount, unit.replace(/s$/, ""))).join(", ") || (error || !isKnown ? "unknown" : "none");
}

/** @param {Standing} standing */
export function standingFigures(standing) {
  const { audit, complete_through: through } = standing;
  const hasFailed = !!audit?.problems?.length;
  return figures([
    ["Rate", perSecond(standing.rate)], ["Lag", lag(standing)], ["Complete through", through ? ago(through) : "unknown"],
    ["Last audit", audit ? h("span", {}, hasFailed ? "failed " : "passed ", ago(audit.time)) : "none", hasFailed ? "bad" : ""],
  ], "lesser");
}

/** @param {Standing} standing */
const drawn = (standing) => [
  card("Now", h("span", { class: "soft" }, "From ", ago(standing.as_of)), standingFigures(standing),
    standing.complete_through && h("p", { class: "soft" }, `All that had reached the sources by ${moment(standing.complete_through)} has landed, as a fact or a dead letter.`),
    !standing.knows_sources && !standing.error && h("p", { class: "soft" }, "The lag is known only of the files, topics and address that the contract names."),
    ...standing.lag.map((each) => h("p", { class: "soft" }, `${number(each.amount)} ${each.unit} of ${each.source} have yet to land.`)),
    ...[standing.error, ...(standing.audit?.problems ?? [])].map((problem) => problem && h("p", { class: "alert" }, problem)),
    standing.tables.length > 0 && h("details", { id: "all-tables" }, h("summary", {}, counted(standing.tables.length, "table")),
      table([["Table", "wide"], ["Rows", "number"]], standing.tables.map((each) => [each.incomplete ? `${each.name} (incomplete)` : each.name, number(each.rows)])))),
];

/** Returns a section that renews itself until the signal, since the sources change while the tables do not. @param {string} stream @param {AbortSignal} signal */
export function standingSection(stream, signal) {
  const section = h("div", { class: "stack" });
  async function renew() {
    /** @type {Standing | null} */
    const standing = document.hidden ? null : await ask(route(stream, "standing"), undefined, signal).catch(() => null); // the page tells of an outage
    const isRead = section.querySelector("details")?.open || section.contains(document.activeElement);
    if (standing && !isRead) update(section, drawn(standing));
    if (!signal.aborted) setTimeout(renew, 2000);
  }
  renew();
  return section;
}
