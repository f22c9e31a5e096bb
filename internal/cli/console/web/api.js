/** @import { Place, View } from "./types" */

/** The console wants its token, or another one. */
export class Locked extends Error {}

/** The console has answered, with an error. */
export class Refusal extends Error {
  /** @param {number} status @param {{error: string, place?: View}} answer */
  constructor(status, answer) {
    super(answer.error);
    this.status = status;
    /** The text at fault, marked. */
    this.place = answer.place;
  }
}

/** @param {string} token */
export const useToken = (token) => sessionStorage.setItem("token", token);

/** A header holds bytes, not characters. @param {string} text */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/** @param {string} why */
const silence = (why) => new Error(`The console does not answer${why}. Check that sluice is running, and can be reached.`);

/**
 * Asks the console. With a body, it is a POST.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function ask(path, body, signal) {
  const headers = new Headers({ "Content-Type": "application/json" });
  const token = sessionStorage.getItem("token");
  if (token) headers.set("Authorization", `Bearer ${asBytes(token)}`);
  const request = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal };
  const response = await fetch(`api/${path}`, request).catch(() => Promise.reject(silence("")));
  // A proxy's errors are not JSON.
  const answer = await response.json().catch(() => Promise.reject(silence(` (HTTP ${response.status})`)));
  if (response.status === 401) throw new Locked(token ? "That is not the console's token." : "");
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

/** @param {string[]} parts */
export const route = (...parts) => ["streams", ...parts].map(encodeURIComponent).join("/");

/** @param {Place} place */
export const rangeIn = (place) => place.options.get("range") ?? "";

/** The part of a link, or of a route, that keeps a place's range. @param {Place} place */
export const rangeOf = (place) => (rangeIn(place) ? `?range=${encodeURIComponent(rangeIn(place))}` : "");

/** @param {Place} place @param {string[]} parts Those after the stream. */
export const link = (place, ...parts) => `#/${route(place.stream, ...parts)}${rangeOf(place)}`;

/** Has the page brought up to date at once. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Keeps something with this entry of the tab's history, for the way back. @param {object} state @param {string} [url] */
export const remember = (state, url) => history.replaceState({ ...history.state, ...state }, "", url);
