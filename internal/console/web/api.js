/** @import { Place } from "./types" */

/** The console wants its token, or another one. */
export class Locked extends Error {}

/** @param {string} token */
export const useToken = (token) => sessionStorage.setItem("token", token);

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
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal });
  // A proxy's errors are not JSON.
  const answer = await response.json().catch(() => Promise.reject(new Error(`The console does not answer (HTTP ${response.status}).`)));
  if (response.status === 401) throw new Locked(token ? "That is not the console's token." : "");
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @param {string[]} parts */
export const route = (...parts) => ["streams", ...parts].map(encodeURIComponent).join("/");

/** The part of a link, or of a route, that keeps a place's range. @param {Place} place */
export const rangeOf = (place) => (place.options.get("range") ? `?range=${encodeURIComponent(place.options.get("range") ?? "")}` : "");

/** @param {Place} place @param {string[]} parts Those after the stream. */
export const link = (place, ...parts) => `#/${route(place.stream, ...parts)}${rangeOf(place)}`;

/** Has the page drawn again. */
export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));
