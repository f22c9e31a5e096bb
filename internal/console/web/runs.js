// The dialog in which a replay or a discard is confirmed, watched and cancelled.
import { ask, reload, route } from "./api.js";
import { counted, figures, h, messageOf, number, put } from "./dom.js";
/** @import { Actions, Child, Repair, Run } from "./types" */

function openDialog() {
  const form = h("form", { method: "dialog" });
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", close: () => dialog.remove() }, form);
  document.body.append(dialog);
  /** @param {string} title @param {Child[]} children */
  const show = (title, ...children) => {
    put(form, h("h2", { id: "dialog-title" }, title), ...children);
    if (dialog.open) form.querySelector("button")?.focus();
    else dialog.showModal();
  };
  return { dialog, form, show };
}

/** @param {Run} run */
function outcome(run) {
  if (run.action === "discard") return figures([["Discarded", number(run.discarded)]]);
  /** @type {[string, string][]} */
  const held = run.held ? [["Held, as overtaken", number(run.held)]] : [];
  return figures([["Recovered", number(run.recovered), "good"], ["Still open", number(run.failed)], ...held]);
}

/** Shows a run until it ends. It goes on if the dialog is closed. @param {string} id @param {ReturnType<typeof openDialog>} [opened] */
export async function watch(id, opened) {
  const { dialog, show } = opened ?? openDialog();
  const bar = h("progress", { "aria-label": "Progress" });
  const words = h("p", { class: "soft" }, "Planning…");
  const cancel = h("button", { type: "button", class: "danger" }, "Cancel the rest");
  cancel.addEventListener("click", () => {
    put(cancel, "Committing what was read…").disabled = true;
    ask(`runs/${id}/cancel`, {}).catch((error) => put(words, messageOf(error)));
  });
  dialog.addEventListener("close", reload);
  show("Working", bar, words, h("div", { class: "row" }, h("button", { value: "close" }, "Hide"), cancel));
  const close = h("div", { class: "row" }, h("button", { class: "primary", value: "close" }, "Close"));
  try {
    while (dialog.open) {
      /** @type {Run} */
      const run = await ask(`runs/${id}`);
      if (run.state !== "running") {
        const title = { done: "Done", cancelled: "Cancelled; what was committed stays", failed: "It could not finish; what was committed stays" }[run.state];
        if (dialog.open) show(title, outcome(run), h("p", { class: "alert" }, run.error), close);
        return;
      }
      bar.value = run.progress;
      put(words, `${counted(run.read, "dead letter")} read`);
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
  } catch (error) {
    show("The console does not answer", h("p", { class: "alert" }, messageOf(error)), close);
  }
}

/** @param {string} stream @param {string} title @param {Child[]} children @param {Node} submit @param {() => object} request */
function confirm(stream, title, children, submit, request) {
  const opened = openDialog();
  const trouble = h("p", { class: "alert", role: "alert" });
  let isSent = false;
  opened.form.addEventListener("submit", async (event) => {
    if (event.submitter?.getAttribute("value") === "close") return;
    event.preventDefault();
    if (isSent) return;
    isSent = true;
    try {
      await watch((await ask(route(stream, "runs"), request())).id, opened);
    } catch (error) {
      isSent = false;
      put(trouble, messageOf(error));
    }
  });
  opened.show(title, ...children, trouble, h("div", { class: "row" }, h("button", { type: "button", click: () => opened.dialog.close() }, "Back"), submit));
}

/** @param {string} stream @param {Actions} actions @param {number} count @param {Repair} repair @param {Child[]} details */
export function confirmReplay(stream, actions, count, repair, ...details) {
  const reorder = h("input", { type: "checkbox" });
  confirm(stream, `Replay ${counted(count, "dead letter")}?`, [
    h("p", {}, "Those that pass become facts, once, and cannot be taken back. The rest stay open."),
    ...details,
    actions.why_held && h("label", {}, reorder, ` Land an event even if ${actions.why_held}`),
  ], h("button", { class: "primary" }, "Replay"), () => ({ action: "replay", pick: actions.pick, repair, allow_reorder: reorder.checked }));
}

/** @param {string} stream @param {Actions} actions @param {number} count */
export function confirmDiscard(stream, actions, count) {
  const reason = h("input", { required: true, autofocus: true });
  confirm(stream, `Discard ${counted(count, "dead letter")}?`, [
    h("p", {}, "Their rows and payloads stay, but no replay will take them. This cannot be undone."),
    h("label", {}, "Reason", reason),
  ], h("button", { class: "danger" }, "Discard"), () => ({ action: "discard", pick: actions.pick, reason: reason.value }));
}

/** A way back to a run that is under way. @param {Actions} actions */
export function banner({ running }) {
  if (!running) return null;
  return h("div", { class: "card" }, h("div", { class: "row spread" }, "A replay or a discard is under way.", h("button", { click: () => watch(running) }, "Show it")));
}
