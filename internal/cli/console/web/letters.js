// The pages of a group of dead letters, and of one.
import { ask, link, rangeIn, rangeOf, route } from "./api.js";
import { sparkline } from "./chart.js";
import { ago, card, counted, details, figures, h, moment, number, percent, tag } from "./dom.js";
import { editor } from "./editor.js";
import { during, openOf, ranges, scopeOf } from "./ranges.js";
import { payload } from "./text.js";
/** @import { Cure, GroupPage, LetterPage, Page, Place, Repair } from "./types" */

/** @param {GroupPage} page @param {(repair: Repair) => void} use */
function cures({ summary, trouble, contract }, use) {
  const { suggestion, choices, contract_change: change } = summary.groups[0];
  /** @param {string} label @param {string} tone @param {Cure} cure */
  const row = (label, tone, cure) => h("div", { class: "cure" },
    h("div", { class: "stack" },
      h("p", {}, tag(tone, label), ` ${cure.reading ?? cure.causes.join("; ")}. `,
        h("span", { class: "soft" }, `That recovered ${cure.recovers} of ${cure.tried} tried.`)),
      ...(cure.edits ?? []).map((edit) => h("pre", {}, h("span", { class: "soft" }, `${contract}${edit.line ? `:${edit.line}` : ""}${edit.under ? `, under ${edit.under}` : ""}  `), edit.yaml)),
      cure.edits && h("p", { class: "soft" }, "Save that, and this page follows.")),
    (!cure.edits || Object.keys(cure.repair).length > 0) && h("button", { click: () => use(cure.repair) }, "Try it"));
  const rows = [
    suggestion && row("Cure", "good", suggestion),
    ...(choices ?? []).map((cure) => row("Only if", "warn", cure)),
    change && row("If the data is right", "", change),
  ].filter(Boolean);
  return card("Cures", null, h("p", { class: "alert" }, trouble), ...(rows.length ? rows : [h("p", { class: "soft" }, "None was found. Write a repair below, or discard them.")]));
}

/** @param {Place} place @param {GroupPage} page */
function noneOpen(place, { all_time: all }) {
  const back = h("a", { href: link(place) }, `Back to ${place.stream}`);
  if (!all.dead_letters) return [h("h1", {}, "No dead letter has this fingerprint"), h("p", {}, back)];
  if (!openOf(all)) return [h("h1", {}, "No dead letter of this group is open"), h("p", {}, back, ", whose history says what became of them.")];
  return [
    h("h1", {}, `This group has ${counted(openOf(all), "open dead letter")}, and none of them failed ${during(place)}`),
    h("p", {}, h("a", { href: location.hash.split("?")[0] }, "Show all time")),
  ];
}

/** @param {Place} place @param {GroupPage} page */
function groupHead(place, { summary: { groups: [group] }, all_time: all }) {
  /** @type {Parameters<typeof figures>[0]} */
  const open = rangeIn(place) ? [[`Open, failed ${during(place)}`, number(group.count), "bad"], ["Open, all time", number(openOf(all))]] : [["Open", number(group.count), "bad"]];
  return h("section", { class: "card" },
    h("div", { class: "row spread" }, h("p", { class: "soft" }, `${group.error_type} · ${group.fingerprint}`), ranges(place)),
    h("h1", {}, (group.route ? `Route ${group.route}: ` : "") + (group.error_message.slice(0, 500) || "No message")),
    figures([...open, ["Of traffic", percent(group.share)], ["First seen", ago(group.first_seen)], ["Last seen", ago(group.last_seen)], ["Over time", sparkline(group.sparkline)]]));
}

/** @param {Place} place @returns {Page} */
export function groupPage(place) {
  /** @type {ReturnType<typeof editor> | undefined} */
  let repairs;
  /** The cures, and the version of the contract that they were tried with. @type {{contract: string, element: Element} | undefined} */
  let cured;
  return async (signal) => {
    const query = `${rangeOf(place) || "?"}&cured=${cured?.contract ?? ""}`;
    /** @type {GroupPage} */
    const page = await ask(route(place.stream, "groups", place.key) + query, undefined, signal);
    const { version, actions, summary: { groups: [group] } } = page;
    if (!group) return { version, sections: noneOpen(place, page) };
    const target = { stream: place.stream, actions, count: group.count, scope: scopeOf(place) };
    repairs?.aim(target);
    repairs ??= editor(place, target, group.suggestion?.repair);
    if (cured?.contract !== actions.contract) cured = { contract: actions.contract, element: cures(page, repairs.use) };
    return { version, sections: [groupHead(place, page), cured.element, repairs.element] };
  };
}

/** @param {Place} place @returns {Page} */
export function letterPage(place) {
  /** @type {ReturnType<typeof editor> | undefined} */
  let repairs;
  return async (signal) => {
    /** @type {LetterPage} */
    const page = await ask(route(place.stream, "letters", place.key) + rangeOf(place), undefined, signal);
    const target = { stream: place.stream, actions: page.actions, count: 1, scope: "" };
    const isOpen = page.status === "open";
    if (isOpen) {
      repairs?.aim(target);
      repairs ??= editor(place, target);
    }
    const head = h("div", { class: "row" }, h("h1", {}, "Dead letter"), tag(isOpen ? "bad" : "good", page.status), h("a", { href: link(place, "groups", page.fingerprint) }, "Its group"));
    const history = details(page.history.map((item) => [moment(item.time), item.text]));
    const body = h("div", { class: "columns" },
      card("Payload", null, payload("Payload", page.payload)), h("div", { class: "stack" }, card("Source", null, details(page.facts)), card("History", null, history)));
    return { version: page.version, sections: [head, body, isOpen && repairs?.element] };
  };
}
