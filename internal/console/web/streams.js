// The pages of all streams, and of one.
import { ask, link, rangeOf, reload, route } from "./api.js";
import { bars, sparkline, traffic } from "./chart.js";
import { ago, card, counted, figures, h, number, percent, table, words } from "./dom.js";
import { banner, confirmReplay } from "./runs.js";
/** @import { Action, Child, Glance, Place, StreamPage } from "./types" */

/** @param {Glance} stream */
function tile(stream) {
  const title = h("div", { class: "row spread" }, h("h2", {}, stream.name),
    !stream.error && h("span", { class: `tag ${stream.open ? "bad" : "good"}` }, stream.open ? `${number(stream.open)} open` : "none open"));
  const attributes = { class: "card", href: `#/${route(stream.name)}` };
  if (stream.error) return h("a", attributes, title, h("p", { class: "alert" }, stream.error));
  const { events, facts, dead_letters: failed } = stream.totals;
  return h("a", attributes, title,
    figures([["Facts", number(facts)], ["Failed at first", percent(events ? (failed ?? 0) / events : null)]]),
    bars(stream.chart, "chart small"),
    h("p", { class: "soft" }, "Last commit: ", ago(stream.last_commit)));
}

/** @returns {Promise<Child[]>} */
export async function streamsPage() {
  /** @type {{streams: Glance[]}} */
  const { streams } = await ask(route());
  return [h("h1", {}, "Streams"), h("div", { class: "cards" }, ...streams.map(tile))];
}

/** @param {Place} place */
function ranges(place) {
  const all = [["1h", "1h"], ["6h", "6h"], ["24h", "24h"], ["7d", "168h"], ["30d", "720h"], ["All", ""]];
  return h("nav", { class: "ranges", "aria-label": "Range of time" }, ...all.map(([label, range]) =>
    h("a", { href: `#/${route(place.stream)}${range && `?range=${range}`}`, "aria-current": range === (place.options.get("range") ?? "") && "true" }, label)));
}

/** @param {Place} place @param {StreamPage} page */
function groups(place, { summary, group_count: count, actions }) {
  if (!summary.open) return card("Groups of failures", null, h("p", { class: "soft" }, "No dead letter is open in this range."));
  const replayAll = () => confirmReplay(place.stream, actions, summary.open, {}, h("p", {}, "They are parsed with the contract as it is now, and with no repair."));
  return card("Groups of failures", !actions.read_only && h("button", { click: replayAll }, `Replay all ${number(summary.open)}…`),
    table([["What is wrong", "wide"], ["Open", "number"], ["Of traffic", "number"], ["Over time", ""], ["First seen", ""], ["Last seen", ""]],
      summary.groups.map((group) => [
        h("div", {}, h("a", { href: link(place, "groups", group.fingerprint) }, group.error_message.slice(0, 300) || "No message"),
          h("div", { class: "soft" }, `${group.error_type} · ${group.fingerprint}`)),
        number(group.count), percent(group.share), sparkline(group.sparkline), ago(group.first_seen), ago(group.last_seen),
      ])),
    count > summary.groups.length && h("p", { class: "soft" }, `And ${counted(count - summary.groups.length, "smaller group")}.`));
}

/** @param {Action[]} actions */
function history(actions) {
  if (!actions.length) return card("Replays and discards", null, h("p", { class: "soft" }, "There has been none."));
  return card("Replays and discards", null,
    table([["When", ""], ["What", "wide"], ["Recovered", "number"], ["Failed", "number"], ["Held", "number"], ["Discarded", "number"]],
      actions.map((a) => [ago(a.time), h("code", {}, ...words(a.text)), number(a.recovered), number(a.failed), number(a.held), number(a.discarded)])));
}

/** @param {Place} place @returns {Promise<Child[]>} */
export async function streamPage(place) {
  /** @type {StreamPage} */
  const page = await ask(route(place.stream) + rangeOf(place));
  const { stream } = page;
  return [
    h("div", { class: "row spread" },
      h("div", {}, h("h1", {}, stream.name), h("p", { class: "soft" }, `${stream.facts_table} and ${stream.dead_letters_table}. Last commit: `, ago(stream.last_commit))),
      h("div", { class: "row" }, ranges(place), h("button", { click: reload }, "Refresh"))),
    banner(page.actions),
    h("section", { class: "card", "aria-label": "Traffic" },
      figures([
        ["Events, in all", number(stream.totals.events)], ["Facts", number(stream.totals.facts)], ["Open dead letters", number(stream.open), stream.open ? "bad" : "good"],
        ["Recovered", number(stream.totals.recovered)], ["Discarded", number(stream.totals.discarded)], ["Skipped", number(stream.totals.skipped)],
      ]),
      traffic(stream.chart)),
    groups(place, page),
    history(page.history),
  ];
}
