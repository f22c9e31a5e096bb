// The repair editor, with its before and after.
import { ask, link, Refusal, remember, route } from "./api.js";
import { card, counted, h, messageOf, number, put, tag, update } from "./dom.js";
import { confirmDiscard, confirmReplay } from "./runs.js";
import { command, payload, words } from "./text.js";
/** @import { Place, Preview, Repair, Target } from "./types" */

const typingPause = 200;
const parts = /** @type {const} */ (["jq", "replace", "with"]);

/** @param {Preview} preview */
function sides({ before, after, row, why, skip, letters, index }) {
  const passes = letters[index].recovered;
  /** @param {string} title @param {import("./types").Child[]} children */
  const side = (title, ...children) => h("div", { class: "stack" }, h("h3", {}, title), ...children);
  return [
    side("Before", payload("Before", before)),
    side(passes ? "After: it passes" : "After: it still fails", after ? payload("After", after, before) : why ? h("p", { class: "alert" }, why) : h("p", { class: "soft" }, "It is not shown, since a repair could move a private value.")),
    row && side("The fact", payload("The fact", row)),
    !!skip && side("No fact", h("p", {}, `It is skipped as ${skip}.`)),
  ].flatMap((each) => each || []);
}

/**
 * @param {Place} place Its options hold the repair, so that a link to the page has it too.
 * @param {Target} target
 * @param {Repair} [suggested]
 */
export function editor(place, target, suggested) {
  const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const inputs = {
    jq: h("textarea", { ...plain, id: "jq", rows: 2, placeholder: "With no repair, they are parsed again as they are" }),
    replace: h("input", plain),
    with: h("input", plain),
  };
  const more = h("details", {}, h("summary", { class: "soft" }, "First replace text, as for a payload that is not JSON"),
    h("div", { class: "columns" }, h("label", { class: "soft" }, "Regular expression", inputs.replace), h("label", { class: "soft" }, "With ($1 is its first group)", inputs.with)));
  const verdict = h("span", { id: "verdict", role: "status" });
  const trouble = h("p", { class: "alert", role: "alert" });
  const mistake = h("div", {});
  const shown = h("div", { class: "columns" });
  const position = h("span", { class: "soft" });
  const line = h("div", {});
  /** The repair that was last seen to work, what it did, and to which letters. @type {{repair: Repair, preview: Preview, target: Target} | undefined} */
  let tried;
  let index = 0;
  let timer = 0;
  let isTrusted = true;
  let asking = new AbortController();

  const replay = h("button", { id: "replay", class: "primary", disabled: true }, `Replay ${number(target.count)}…`);
  replay.addEventListener("click", () => {
    if (!tried) return;
    const { recovers, letters, command: text, contract } = tried.preview;
    confirmReplay({ ...tried.target, actions: { ...tried.target.actions, contract } }, tried.repair,
      h("p", {}, `${recovers} of ${letters.length} passed in the trial.`), h("pre", {}, ...words(text)));
  });
  const discard = h("button", { id: "discard", class: "danger", click: () => confirmDiscard(target) }, `Discard ${number(target.count)}…`);
  /** @param {string} label @param {(letters: Preview["letters"]) => number} next */
  const stepper = (label, next) => h("button", { type: "button", click: () => tried && look(next(tried.preview.letters)) }, label);
  const nextFailing = stepper("Next that fails", (letters) => {
    const failing = letters.flatMap((letter, i) => (letter.recovered ? [] : [i]));
    return failing.find((i) => i > index) ?? failing[0] ?? index;
  });
  const steppers = h("div", { class: "row", hidden: true },
    stepper("Previous", (letters) => (index + letters.length - 1) % letters.length), stepper("Next", (letters) => (index + 1) % letters.length), nextFailing);

  /** @param {number} at @param {string} [id] The letter to stay on, wherever it is now. */
  async function look(at, id) {
    [index, isTrusted] = [at, true];
    asking.abort();
    asking = new AbortController();
    const { signal } = asking;
    const aimed = target;
    const repair = { jq: inputs.jq.value.trim(), replace: inputs.replace.value, with: inputs.with.value };
    try {
      /** @type {Preview} */
      const preview = await ask(route(place.stream, "preview"), { pick: aimed.actions.pick, repair, index, id }, signal);
      const { recovers, letters } = preview;
      tried = { repair, preview, target: aimed };
      index = preview.index;
      put(trouble);
      put(mistake);
      update(verdict, [tag(recovers === letters.length ? "good" : recovers ? "warn" : "bad", `Recovers ${recovers} of ${letters.length} tried`)]);
      if (id) update(shown, sides(preview));
      else put(shown, ...sides(preview));
      shown.classList.remove("stale");
      update(position, [h("span", {}, `${index + 1} of ${counted(letters.length, "example")}: `), h("a", { class: "mono", href: link(place, "letters", letters[index].id) }, letters[index].id)]);
      if (line.querySelector("pre")?.textContent !== preview.command) put(line, command(preview.command));
      steppers.hidden = letters.length === 1;
      nextFailing.hidden = recovers === 0 || recovers === letters.length;
      put(replay, `Replay ${number(aimed.count)}…`).disabled = false;
    } catch (error) {
      if (signal.aborted) return;
      shown.classList.add("stale"); // it stays, so that the page does not jump at each unfinished expression
      replay.disabled = true;
      put(verdict);
      put(line);
      put(trouble, messageOf(error));
      put(mistake, error instanceof Refusal && error.place && payload("The mistake", error.place));
    }
  }

  function changed() {
    asking.abort();
    replay.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (!shown.isConnected) return;
      for (const part of parts) place.options.delete(part);
      for (const part of parts) if (inputs[part].value || part === "jq") place.options.set(part, inputs[part].value);
      remember({ typed: String(place.options) }, `${location.hash.split("?")[0]}?${place.options}`);
      look(index);
    }, typingPause);
  }

  /** @param {Repair} repair */
  function load(repair) {
    for (const part of parts) inputs[part].value = repair[part] ?? "";
    more.open = !!repair.replace;
  }

  for (const part of parts) inputs[part].addEventListener("input", changed);
  const isLinked = parts.some((part) => place.options.has(part));
  load(isLinked ? Object.fromEntries(place.options) : suggested ?? {});
  if (isLinked && history.state?.typed !== String(place.options)) {
    // Anyone can write a link, so its repair runs only once a person has seen it.
    isTrusted = false;
    put(verdict, h("button", { type: "button", click: () => { inputs.jq.focus(); look(0); } }, "Try the repair of this link"));
  } else {
    look(0);
  }
  const element = card("Repair", verdict,
    h("label", { class: "soft" }, "jq, applied to a copy of each payload", inputs.jq), more, trouble, mistake, shown,
    h("div", { class: "row spread" }, position, steppers),
    line,
    !target.actions.read_only && h("div", { class: "row" }, replay, discard));
  /** @param {Repair} repair */
  const use = (repair) => {
    load(repair);
    inputs.jq.focus();
    changed();
  };
  /** Follows the table and the contract. An unchanged target is not tried again, since a trial may call lookups. @param {Target} next */
  const aim = (next) => {
    const isSame = JSON.stringify([next.count, next.actions.pick, next.actions.contract]) === JSON.stringify([target.count, target.actions.pick, target.actions.contract]);
    target = next;
    put(discard, `Discard ${number(target.count)}…`);
    if (isTrusted && !(isSame && !replay.disabled)) look(index, tried?.preview.letters[index]?.id);
  };
  return { element, use, aim };
}
