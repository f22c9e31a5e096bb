// The page of a search: each match with its story.
import { ask, route } from "./api.js";
import { card, counted, details, h, moment, tag } from "./dom.js";
import { payload } from "./text.js";
/** @import { Findings, Page, Place } from "./types" */

/** @param {string} stream @param {Findings["dead_letters"][number]} letter */
const story = (stream, letter) => card(`Dead letter of ${stream}`,
  h("div", { class: "row" }, tag(letter.status === "open" ? "bad" : "good", letter.status), h("a", { href: `#/${route(stream, "letters", letter.id)}` }, "Its page")),
  h("div", { class: "columns" }, payload("Payload", letter.payload),
    h("div", { class: "stack" }, h("h3", {}, "Source"), details(letter.facts), h("h3", {}, "History"), details(letter.history.map((item) => [moment(item.time), item.text])))));

/** @param {Findings} found */
const matches = (found) => [
  ...found.facts.map((fact) => card(`Fact in ${fact.table}`, h("a", { href: `#/${route(found.stream)}` }, found.stream), payload("The fact", fact.row))),
  ...found.dead_letters.map((letter) => story(found.stream, letter)),
  found.more && h("p", { class: "soft" }, `These are the latest of ${found.stream}; sluice find prints all.`),
];

/** @param {Findings[]} streams */
function results(streams) {
  const [facts, letters] = [streams.flatMap((found) => found.facts).length, streams.flatMap((found) => found.dead_letters).length];
  // A column that only some streams have is no mistake.
  const fitsNone = streams.every((found) => found.refused);
  const failed = streams.filter((found) => found.error && (fitsNone || !found.refused));
  return [
    h("h1", {}, facts + letters ? `${counted(facts, "fact")} and ${counted(letters, "dead letter")}` : "Nothing matches"),
    ...failed.map((found) => h("p", { class: "alert", role: "alert" }, `${found.stream}: ${found.error}`)),
    !(facts + letters) && h("p", { class: "soft" }, "Search for column=value, or for a text. An event that has yet to land shows as a lag of its stream."),
    ...streams.flatMap(matches),
  ];
}

/** Searches once, since that may read every file. @param {Place} place @returns {Page} */
export function searchPage(place) {
  /** @type {ReturnType<typeof results> | undefined} */
  let sections;
  return async (signal) => {
    sections ??= results((await ask("find", { query: place.options.get("find") }, signal)).streams);
    return { sections };
  };
}
