// The page of one stream.
import { ask, link, rangeIn, rangeOf, route } from "./api.js";
import { sparkline, sum, traffic } from "./chart.js";
import { ago, card, counted, figures, h, moment, number, percent, table } from "./dom.js";
import { during, openOf, ranges, scopeOf } from "./ranges.js";
import { confirmReplay } from "./runs.js";
import { standingSection } from "./standing.js";
import { lastLanding, states } from "./streams.js";
import { command } from "./text.js";
/** @import { Action, Page, Place, StreamPage } from "./types" */

/** Says why the tables have other numbers of rows than the totals. @param {StreamPage} page */
function differences({ stream, tables, other_facts: others, erased_facts: erased, removed_dead_letters: removed }) {
  const rows = `${tables.length > 1 ? "The fact tables have" : `${tables[0]?.name ?? stream.facts_table} has`} ${counted((stream.totals.facts ?? 0) - erased + others, "row")}:`;
  const causes = [erased > 0 && `${number(erased)} were erased`, others > 0 && `${number(others)} are of other streams or programs`, others < 0 && `${number(-others)} were deleted by others`];
  return [causes.some(Boolean) && `${rows} ${causes.filter(Boolean).join(", and ")}.`, removed > 0 && `Retention and erasures have removed ${counted(removed, "dead letter")}.`].filter(Boolean).join(" ");
}

/** @param {Place} place @param {StreamPage} page */
function totals(place, page) {
  const { stream, in_range: letters, since } = page;
  const { chart, totals: all } = stream;
  /** @param {number[]} counts */
  const charted = (counts) => `${chart.is_estimate && sum(counts) ? "about " : ""}${number(sum(counts))}`;
  const open = openOf(letters);
  /** @type {Parameters<typeof figures>[0]} */
  const first = since ? [["Facts at first try", charted(chart.facts)], ["Skipped", charted(chart.skipped)], ["Failed", number(letters.dead_letters)]]
    : [["Events", number(all.events)], ["Facts", number(all.facts)], ["Skipped", number(all.skipped)]];
  return card(since ? `Events ${during(place)}, since ${moment(since)}` : "Events over all time", null,
    figures([...first, ["Open dead letters", number(open), open ? "bad" : ""], ["Recovered", number(letters.recovered)], ["Discarded", number(letters.discarded)]]),
    h("p", { class: "soft" }, since ? `Over all time: ${counted(all.events ?? 0, "event")}, ${counted(all.facts ?? 0, "fact")}, ${counted(stream.open, "open dead letter")}.` : differences(page)),
    traffic(chart));
}

/** @param {Place} place @param {StreamPage} page @param {() => void} replayAll */
function groups(place, { summary, group_count: count, actions, stream, open_by_group: everOpen }, replayAll) {
  const title = `Groups of failures ${during(place)}`;
  const earlier = stream.open > summary.open && h("p", { class: "soft" }, h("a", { href: `#/${route(place.stream)}` }, `${number(stream.open - summary.open)} more are open`), ", which failed before this range.");
  if (!summary.open) return card(title, null, h("p", { class: "soft" }, rangeIn(place) ? "None that failed in this range is open." : "No dead letter is open."), earlier);
  const label = rangeIn(place) ? `Replay the ${number(summary.open)} of this range…` : `Replay all ${number(summary.open)}…`;
  return card(title, !actions.read_only && h("button", { id: "replay-all", click: replayAll }, label),
    table([["What is wrong", "wide"], ["Open", "number"], ["Of traffic", "number"], ["Over time", ""], ["First seen", ""], ["Last seen", ""]],
      summary.groups.map((group) => [
        h("div", {}, h("a", { href: link(place, "groups", group.fingerprint) }, group.error_message.slice(0, 300) || "No message"),
          h("div", { class: "soft" }, [group.error_type, group.route && `route ${group.route}`, group.fingerprint].filter(Boolean).join(" · "))),
        `${number(group.count)}${everOpen[group.fingerprint] > group.count ? ` of ${number(everOpen[group.fingerprint])}` : ""}`,
        percent(group.share), sparkline(group.sparkline), ago(group.first_seen), ago(group.last_seen),
      ])),
    count > summary.groups.length && h("p", { class: "soft" }, `And ${counted(count - summary.groups.length, "smaller group")}.`),
    earlier);
}

/** @param {StreamPage["tables"]} tables */
function factTables(tables) {
  return card("Tables", null,
    table([["Table", "wide"], ["Routes", "wide"], ["Facts", "number"], ["Added columns", "number"]],
      tables.map((each) => [
        h("div", {}, each.name, each.on_demand && h("div", { class: "soft" }, "made on demand"),
          each.overflows && h("div", { class: "alert" }, "Some keys got no column, and are in _unknown.")),
        each.routes.join(", "), number(each.facts), number(each.added_columns),
      ])));
}

/** @param {StreamPage["drift"]} keys */
function drift(keys) {
  return card("Keys that no field reads, over all time", null,
    keys.some((key) => key.field) && h("p", { class: "soft" }, "To read a key, put its line under the contract's fields, or under those of its route."),
    table([["Key", "wide"], ["Facts, about", "number"], ["First seen", ""], ["Last seen", ""]],
      keys.map((key) => [
        h("div", {}, key.path, !!key.looks_like && h("div", { class: "alert" }, `Looks renamed: these events lack the key of the field ${key.looks_like}.`),
          key.field && command(key.field)),
        number(key.count), ago(key.first_seen), ago(key.last_seen),
      ])));
}

/** @param {Action[]} actions */
function history(actions) {
  const title = "Replays, discards and backfills over all time";
  if (!actions.length) return card(title, null, h("p", { class: "soft" }, "There has been none."));
  return card(title, null,
    table([["When", ""], ["What", "wide"], ["Recovered", "number"], ["Failed", "number"], ["Held", "number"], ["Discarded", "number"]],
      actions.map((a) => [ago(a.time), command(a.command_line), number(a.recovered), number(a.failed), number(a.held), number(a.discarded)])));
}

/** @param {Place} place @returns {Page} */
export function streamPage(place) {
  /** What the button was last drawn for. @type {StreamPage} */
  let page;
  /** @type {Element | undefined} */
  let standing;
  const replayAll = () => confirmReplay({ stream: place.stream, actions: page.actions, count: page.summary.open, scope: scopeOf(place) }, {},
    h("p", {}, "They are parsed with the contract as it is now, and with no repair."));
  return async (signal) => {
    page = await ask(route(place.stream) + rangeOf(place), undefined, signal);
    const { stream } = page;
    const head = h("div", { class: "row spread" },
      h("div", { class: "stack" }, h("div", { class: "row" }, h("h1", {}, stream.name), states(stream)),
        h("p", { class: "soft" }, `${stream.facts_table} and ${stream.dead_letters_table}`), lastLanding(stream, page.place)),
      ranges(place));
    standing ??= standingSection(place.stream, signal);
    const extras = [...(page.tables.length ? [factTables(page.tables)] : []), ...(page.drift.length ? [drift(page.drift)] : [])];
    return { version: page.version, sections: [head, standing, totals(place, page), groups(place, page, replayAll), ...extras, history(page.history)] };
  };
}
