// The range of time that a page covers.
import { rangeIn } from "./api.js";
import { h } from "./dom.js";
/** @import { Counts, Place } from "./types" */

const offered = new Map([["1h", "1h"], ["6h", "6h"], ["24h", "24h"], ["168h", "7d"], ["720h", "30d"], ["", "All"]]);

/** @param {Place} place */
export const ranges = (place) => h("nav", { class: "ranges", "aria-label": "Range of time" }, ...[...offered].map(([range, label]) =>
  h("a", { href: `${location.hash.split("?")[0]}${range && `?range=${range}`}`, "aria-current": range === rangeIn(place) && "true" }, label)));

/** Words for the range, such as "in the last 6h". @param {Place} place */
export const during = (place) => (rangeIn(place) ? `in the last ${offered.get(rangeIn(place)) ?? rangeIn(place)}` : "over all time");

/** What a run takes, beside its count. @param {Place} place */
export const scopeOf = (place) => (rangeIn(place) ? `Only those that failed ${during(place)} are taken.` : "");

/** @param {Counts} counts */
export const openOf = (counts) => (counts.dead_letters ?? 0) - (counts.recovered ?? 0) - (counts.discarded ?? 0);
