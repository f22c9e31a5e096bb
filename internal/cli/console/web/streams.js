// The page of all streams.
import { ask, route } from "./api.js";
import { bars } from "./chart.js";
import { ago, figures, h, number, percent, tag } from "./dom.js";
import { standingFigures } from "./standing.js";
/** @import { Glance, Page } from "./types" */

/** In milliseconds. A stream whose contract does not say when it has stalled is no longer green after that. */
const quietAfter = 3600e3;

/** A stream is green only if events land, and none is open. @param {Glance} stream */
export function states(stream) {
  const isQuiet = !stream.last_landing || Date.now() - Date.parse(stream.last_landing) > quietAfter;
  const doubt = stream.is_unfinished ? tag("warn", "unfinished commit")
    : stream.is_silent ? tag("warn", "stalled")
    : !stream.has_run ? tag("", "never ran")
    : isQuiet && tag("", "quiet");
  return h("div", { class: "row" }, doubt, stream.open ? tag("bad", `${number(stream.open)} open`) : stream.has_run && tag(doubt ? "" : "good", "none open"));
}

/** @param {Glance} stream @param {string} place */
export const lastLanding = (stream, place) =>
  (stream.has_run ? h("p", { class: "soft" }, "Last landing: ", ago(stream.last_landing)) : h("p", { class: "soft" }, `There is no ledger ${stream.ledger_table} in ${place}.`));

/** @param {Glance} stream @param {string} place */
function tile(stream, place) {
  if (stream.is_broken) return h("section", { class: "card" }, h("h2", {}, stream.name), h("p", { class: "alert" }, stream.error));
  const attributes = { class: "card", href: `#/${route(stream.name)}` };
  const title = h("div", { class: "row spread" }, h("h2", {}, stream.name), stream.error ? stream.is_pending && tag("", "waiting") : states(stream));
  if (stream.error) return h("a", attributes, title, h("p", { class: stream.is_pending ? "soft" : "alert" }, stream.error));
  const { events, facts, dead_letters: failed } = stream.totals;
  return h("a", attributes, title,
    figures([["Facts, all time", number(facts)], ["Failed at first", percent(events ? (failed ?? 0) / events : null)]]),
    stream.standing && standingFigures(stream.standing),
    bars(stream.chart, "chart small"),
    lastLanding(stream, place),
    stream.standing?.error && h("p", { class: "alert" }, stream.standing.error),
    (stream.waiting ?? 0) > 5 && h("p", { class: "alert" }, `No answer from ${place}. These figures are from `, ago(stream.as_of), "."));
}

/** @returns {Page} */
export const streamsPage = () => async (signal) => {
  /** @type {{streams: Glance[], place: string}} */
  const { streams, place } = await ask(`${route()}?wait=700ms`, undefined, signal);
  return { sections: [h("h1", {}, "Streams"), h("div", { class: "cards" }, ...streams.map((stream) => tile(stream, place)))] };
};
