// Retrying, cancelling and deleting: one job, or all that match.

import { count, send, withQuery } from "./api.js";
import { open } from "./dialog.js";
import { number, plural } from "./format.js";
import { change, live, toast } from "./live.js";
import { bar, button } from "./parts.js";
import { h } from "./view.js";

/** @typedef {{verb: string, done: string, takes: State[], note: string}} Action */

/** @type {Record<"retry" | "cancel" | "delete", Action>} */
export const actions = {
  retry: {
    verb: "Retry", done: "Retried", takes: ["scheduled", "succeeded", "failed", "cancelled", "expired"],
    note: "Jobs that have failed, been cancelled or expired run again, with all their attempts. Others count only if you pick their state.",
  },
  cancel: {
    verb: "Cancel", done: "Cancelled", takes: ["scheduled", "ready", "running"],
    note: "Waiting jobs end now, and running ones are told to stop. They can be retried later.",
  },
  delete: {
    verb: "Delete", done: "Deleted", takes: ["scheduled", "ready", "running", "succeeded", "failed", "cancelled", "expired"],
    note: "A job goes with its payload and its history. This cannot be undone.",
  },
};

/**
 * The button that retries or cancels a job at once, if that applies.
 * @param {"retry" | "cancel"} name
 * @param {Job} job
 * @param {string} [look]
 */
export function actOnOne(name, job, look) {
  const { verb, done, takes } = actions[name];
  const label = name === "retry" && job.state === "scheduled" ? "Run now" : verb;
  return live.session?.admin && takes.includes(job.state) && !(name === "retry" && job.held) && button(label, () => change(`${done} job ${job.id}.`, "POST", `v1/jobs/${job.id}/${name}`), look);
}

/**
 * Counts the jobs, asks, and then acts on no more than it has counted, and on none that has been added since.
 * @param {keyof actions} name
 * @param {object} selection
 * @param {import("./view.js").Child} which says what that selects
 * @param {() => void} [after]
 */
export async function actOnAll(name, selection, which, after) {
  const { verb, done, note } = actions[name];
  const { show, close, changing, signal } = open([verb, " ", which]);
  /** @type {(status: import("./view.js").Child, leave: string, go?: import("./view.js").Child) => void} */
  const step = (status, leave, go) => show(h("p.hint", null, note), h("div.status", { role: "status" }, status), h("div.actions", null, button(leave, close), go));

  let soFar = -1;
  try {
    step("Counting…", "Close");
    const url = withQuery(`ui/jobs/${name}`, { horizon: (await (await send("GET", "ui/horizon")).json()).join() });
    const limit = await count(url, { ...selection, all: true, dry_run: true }, (n) => step(`Counting… ${number(n)}`, "Close"), signal);
    if (limit === 0) return step("There is no such job.", "Close");
    await new Promise((resolve) => step(`This applies to ${plural(limit, "job")}.`, "Close",
      button(`${verb} ${plural(limit, "job")}`, () => resolve(null), name === "retry" ? "primary" : "danger")));
    const progress = (/** @type {number} */ n) => step([`${number((soFar = n))} of ${number(limit)}`, bar(n / limit)], "Stop");
    changing();
    progress(0);
    const n = await count(url, { ...selection, all: true, limit }, progress, signal);
    step([`${done} ${plural(n, "job")}.`, bar(1)], "Close");
    after?.();
  } catch (error) {
    if (soFar >= 0) toast(`Stopped. ${done} at least ${plural(soFar, "job")}.`);
    step(h("p.problem", null, error instanceof Error ? error.message : String(error)), "Close");
  }
}
