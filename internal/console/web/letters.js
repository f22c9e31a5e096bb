// The pages of a group of dead letters, and of one.
import { ask, link, rangeOf, route } from "./api.js";
import { sparkline } from "./chart.js";
import { ago, card, figures, h, moment, number, payload, percent } from "./dom.js";
import { editor } from "./editor.js";
import { banner } from "./runs.js";
/** @import { Child, Cure, GroupPage, LetterPage, Place, Repair } from "./types" */

/** @param {GroupPage} page @param {(repair: Repair) => void} use */
function cures({ summary, trouble, contract }, use) {
  const { suggestion, choices, contract_change: change } = summary.groups[0];
  /** @param {string} label @param {string} tone @param {Cure} cure */
  const row = (label, tone, cure) => h("div", { class: "cure" },
    h("div", { class: "stack" },
      h("p", {}, h("span", { class: `tag ${tone}` }, label), ` ${cure.reading ?? cure.causes.join("; ")}. `,
        h("span", { class: "soft" }, `That recovered ${cure.recovers} of ${cure.tried} tried.`)),
      ...(cure.edits ?? []).map((edit) => h("pre", {}, h("span", { class: "soft" }, `${contract}${edit.line ? `:${edit.line}` : ""}  `), edit.yaml)),
      cure.edits && h("p", { class: "soft" }, "The console reads the contract anew each time, so save that and load this page again.")),
    (!cure.edits || Object.keys(cure.repair).length > 0) && h("button", { click: () => use(cure.repair) }, "Try it"));
  const rows = [
    suggestion && row("Cure", "good", suggestion),
    ...(choices ?? []).map((cure) => row("Only if", "warn", cure)),
    change && row("If the data is right", "", change),
  ].filter(Boolean);
  return card("Cures", null, h("p", { class: "alert" }, trouble || null), ...(rows.length ? rows : [h("p", { class: "soft" }, "None was found. Write a repair below, or discard them.")]));
}

/** @param {Place} place @returns {Promise<Child[]>} */
export async function groupPage(place) {
  /** @type {GroupPage} */
  const page = await ask(route(place.stream, "groups", place.key) + rangeOf(place));
  const [group] = page.summary.groups;
  if (!group) {
    return [h("h1", {}, "No dead letter of this group is open"), h("p", {}, h("a", { href: link(place) }, `Back to ${place.stream}`), ", whose history says what became of them.")];
  }
  const { element, use } = editor(place, page.actions, group.count, group.suggestion?.repair);
  return [
    banner(page.actions),
    h("section", { class: "card" },
      h("div", {}, h("p", { class: "soft" }, `${group.error_type} · ${group.fingerprint}`), h("h1", {}, group.error_message.slice(0, 500) || "No message")),
      figures([
        ["Open", number(group.count), "bad"], ["Of traffic", percent(group.share)],
        ["First seen", ago(group.first_seen)], ["Last seen", ago(group.last_seen)], ["Over time", sparkline(group.sparkline)],
      ])),
    cures(page, use),
    element,
  ];
}

/** @param {Child[][]} pairs */
const details = (pairs) => h("dl", { class: "details" }, ...pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", { class: "mono" }, value)]));

/** @param {Place} place @returns {Promise<Child[]>} */
export async function letterPage(place) {
  /** @type {LetterPage} */
  const page = await ask(route(place.stream, "letters", place.key));
  const isOpen = page.status === "open";
  return [
    banner(page.actions),
    h("div", { class: "row" }, h("h1", {}, "Dead letter"), h("span", { class: `tag ${isOpen ? "bad" : "good"}` }, page.status),
      h("a", { href: link(place, "groups", page.fingerprint) }, "Its group")),
    h("div", { class: "columns" },
      card("Payload", null, payload("Payload", page.payload)),
      h("div", { class: "stack" }, card("Source", null, details(page.facts)), card("History", null, details(page.history.map((item) => [moment(item.time), item.text]))))),
    isOpen && editor(place, page.actions, 1).element,
  ];
}
