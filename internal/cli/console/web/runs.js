// The dialog in which a replay or a discard is confirmed, watched and cancelled.
import { ask, refresh, Refusal, route } from "./api.js";
import { byID, counted, figures, h, messageOf, number, put, update } from "./dom.js";
/** @import { Child, Repair, Run, Target } from "./types" */

/** The run that this page has seen under way, and whose end it has yet to show. */
let awaited = "";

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
  const { duplicates = 0, skipped = 0 } = run;
  /** @type {[string, number | undefined][]} */
  const others = [["Of those, duplicates", duplicates], ["Of those, skipped", skipped - duplicates], ["Failed again", run.failed], ["Held, as overtaken", run.held]];
  return figures([
    run.action === "discard" ? ["Discarded", number(run.discarded)] : ["Recovered", number(run.recovered), run.recovered ? "good" : ""],
    ...others.filter(([, count]) => (count ?? 0) > 0).map(([name, count]) => /** @type {[string, string]} */ ([name, number(count)])),
    ["Still open", run.open === null ? "not known" : number(run.open), run.open === 0 ? "" : "bad"],
  ]);
}

const endings = { running: "is under way", done: "is done", cancelled: "was cancelled; what was committed stays", failed: "could not finish; what was committed stays" };

/** @param {Run} run */
const headline = (run) => `The ${run.action} in ${run.stream} ${endings[run.state]}`;

/** Shows a run until it ends. It goes on if the dialog is closed. @param {string} id @param {ReturnType<typeof openDialog>} [opened] */
async function watch(id, opened) {
  const { dialog, form, show } = opened ?? openDialog();
  const bar = h("progress", { "aria-label": "Progress" });
  const words = h("p", { class: "soft" }, "Planning…");
  const cancel = h("button", { type: "button", class: "danger" }, "Cancel the rest");
  cancel.addEventListener("click", () => {
    put(cancel, "Committing what was read…").disabled = true;
    ask(`runs/${id}/cancel`, {}).catch(() => { put(cancel, "Cancel the rest").disabled = false; });
  });
  awaited = id;
  dialog.addEventListener("close", refresh);
  show("Working", bar, words, h("div", { class: "row" }, h("button", { value: "close" }, "Hide"), cancel));
  const close = h("div", { class: "row" }, h("button", { class: "primary", value: "close" }, "Close"));
  while (dialog.open) {
    try {
      /** @type {Run} */
      const run = await ask(`runs/${id}`);
      if (!dialog.open) return;
      if (run.state !== "running") {
        awaited = "";
        return show(headline(run), outcome(run), h("p", { class: "alert" }, run.error), close);
      }
      bar.value = run.progress;
      form.firstElementChild?.replaceChildren(headline(run));
      put(words, `${number(run.read)} of ${counted(run.selected, "dead letter")} read`);
    } catch (error) {
      if (error instanceof Refusal && dialog.open) return show("The run is not known", h("p", { class: "alert" }, error.message), close);
      put(words, messageOf(error));
    }
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

/** Keeps a way back to a run that is under way, or has ended unseen. @param {Run | null} run */
export function showLatestRun(run) {
  if (run?.state === "running") awaited = run.id;
  const row = run?.id === awaited && h("div", { class: "row spread", "data-run": run.id }, `${headline(run)}.`, h("button", { id: "show-run", click: () => watch(run.id) }, "Show it"));
  update(byID("run"), row ? [row] : []);
}

/** @param {Target} target @param {"Replay" | "Discard"} verb @param {Child[]} children @param {() => object} request */
function confirm({ stream, actions, count, scope }, verb, children, request) {
  const opened = openDialog();
  const trouble = h("p", { class: "alert", role: "alert" });
  const submit = h("button", { class: verb === "Replay" ? "primary" : "danger" }, verb);
  const back = h("button", { type: "button", click: () => opened.dialog.close() }, "Back");
  let isSent = false;
  opened.form.addEventListener("submit", async (event) => {
    if (event.submitter?.getAttribute("value") === "close") return;
    event.preventDefault();
    if (isSent) return;
    isSent = true;
    try {
      const { id } = await ask(route(stream, "runs"), { action: verb.toLowerCase(), pick: actions.pick, ...request() });
      awaited = id;
      if (opened.dialog.open) await watch(id, opened);
    } catch (error) {
      put(trouble, messageOf(error));
      isSent = submit.disabled = error instanceof Refusal && error.status === 412; // what was shown no longer holds
      if (isSent) put(back, "Look again").focus();
      refresh();
    }
  });
  opened.show(`${verb} ${counted(count, "dead letter")} of ${stream}?`, scope && h("p", {}, scope), ...children, trouble, h("div", { class: "row" }, back, submit));
}

/** @param {Target} target @param {Repair} repair @param {Child[]} details */
export function confirmReplay(target, repair, ...details) {
  const { why_held: whyHeld, has_dedupe: hasDedupe, contract } = target.actions;
  const reorder = h("input", { type: "checkbox" });
  confirm(target, "Replay", [
    h("p", {}, "Those that pass become facts, once, and cannot be taken back. The rest stay open.", hasDedupe && " A duplicate is closed, and gives no fact."),
    ...details,
    whyHeld && h("label", {}, reorder, ` Land an event even if ${whyHeld}`),
  ], () => ({ repair, contract, allow_reorder: reorder.checked }));
}

/** @param {Target} target */
export function confirmDiscard(target) {
  const reason = h("input", { required: true, autofocus: true });
  confirm(target, "Discard", [
    h("p", {}, "Their rows and payloads stay, but no replay will take them. This cannot be undone."),
    h("label", {}, "Reason", reason),
  ], () => ({ reason: reason.value }));
}
